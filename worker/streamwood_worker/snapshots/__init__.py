"""How a shard is stored on the compacted topics, and read back."""
