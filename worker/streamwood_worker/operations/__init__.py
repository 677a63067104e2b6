"""What is done to a live model: changing, comparing, promoting and rewinding it, and sending dead letters again."""
