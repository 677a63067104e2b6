"""Events now, labels later. `join` wires four parts: `decoder`, `event_time`, `labels/` and `features/`.

Quix Streams 3.28 was read, and not used. Its interval join needs both topics keyed and partitioned alike, and emits
pairs, where we need each event once, with or without a label. It has its own ownership and recovery, and `evaluate`
must run the same code without Kafka.
"""
