"""A thin layer over confluent-kafka: clients, topics, the training feed, ownership and transactions.

Every question about topics, offsets, configs and groups goes through `Cluster`, which gives a real answer or raises. So
no caller can take silence for an empty topic. A question that times out is repeated with a new client, since the old
one may go on waiting for a dead broker. Where a decision rests on "unknown topic", brokers are asked for 3 s more.

When the coordinator dies, librdkafka can wait for it for ever in the middle of a transaction. After 2 s the shard
confirms its membership and goes on with a new producer. It keeps its memory, since nothing can have been committed.
"""
