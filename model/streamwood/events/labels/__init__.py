"""The label join: it finds an event by id, and decides its outcome. It knows nothing of features."""
