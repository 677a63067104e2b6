"""A thin layer over confluent-kafka: clients, topics, the training feed, ownership and transactions."""
