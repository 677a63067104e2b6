"""The feature store: state by key. It knows nothing of waits or of Kafka.

Its four half-lives are about a 24th, a fifth, one and eight times a scale. That is `label_wait`; or, without a default
label, 24 times the labels' usual delay, but at least a day, if that is under half the wait. The first labels settle it.
In a full table, a new entity takes the place of the one among 32 that tells least: it has been quiet, and its labels
have been like everyone's.
"""
