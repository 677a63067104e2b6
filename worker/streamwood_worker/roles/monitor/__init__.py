"""The monitor role: how good the served forest is, and whether its inputs have moved."""
