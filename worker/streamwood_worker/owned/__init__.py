"""Run a task whose shards each have one owner, are fenced against former owners, and are checkpointed to Kafka.

One thread only polls the group, so that a slow restore evicts nobody. A busy shard writes at its interval, and one that
has been quiet for 0.3 s writes once. A large or costly write puts off the next, so that each kind takes at most 2 MiB/s
and 2% of a core.
"""
