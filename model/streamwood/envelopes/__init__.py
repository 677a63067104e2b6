"""Kafka Connect's and Debezium's wrappings, taken off before a record is decoded."""
