"""Kafka's failures, typed by how to recover from them."""

from confluent_kafka import KafkaError, KafkaException

from streamwood.errors import StreamwoodError

_DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)


class ClusterError(StreamwoodError):
    """Only an operator can mend this: stop, and say why."""


class Fenced(Exception):
    """Another process may have written this shard: drop the memory and restore."""


class Cancelled(Exception):
    """The work is no longer wanted: unwind, and write nothing."""


def explain(error: KafkaError, doing: str) -> ClusterError:
    if error.code() in _DENIED:
        return ClusterError(
            f"Kafka denied access while {doing}: {error.str()}. `streamwood topics` lists each role's ACLs."
        )
    return ClusterError(f"Kafka failed while {doing}: {error.str()} ({error.name()}).")


def raise_if_denied(error: KafkaError, doing: str) -> None:
    if error.code() in _DENIED:
        raise explain(error, doing)


def raise_if_lasting(error: KafkaError, doing: str) -> None:
    """librdkafka outlasts broken connections and elections by itself, but waiting mends no missing ACL."""
    if error.code() in _DENIED or error.fatal():
        raise explain(error, doing)


def timed_out(what: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, what))
