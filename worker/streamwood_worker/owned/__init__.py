"""Run a task whose shards each have one owner, are fenced against former owners, and are checkpointed to Kafka."""
