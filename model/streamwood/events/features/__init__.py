"""The feature store: state by key. It knows nothing of waits or of Kafka."""
