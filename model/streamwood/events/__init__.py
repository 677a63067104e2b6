"""Events now, labels later: the join, and the features of entities. Files and Kafka both go through it."""
