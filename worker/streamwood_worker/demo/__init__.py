"""The whole pipeline in one process, to be watched."""
