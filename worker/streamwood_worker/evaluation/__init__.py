"""Test-then-train on a file, without Kafka."""
