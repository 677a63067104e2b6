"""The Kafka roles, their metrics and settings, and the command line."""
