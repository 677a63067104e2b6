"""`streamwood tail`: the answers, as JSON lines."""

import sys
import threading
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from streamwood.errors import RecordError
from streamwood_worker.cli.options import setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import warn

if TYPE_CHECKING:
    from confluent_kafka import Message

    from streamwood_worker.roles.intake import Intake


@setting_flags("name", "brokers", "create_topics", "connect_timeout_seconds")
def tail(
    given: Given,
    from_beginning: Annotated[bool, typer.Option("--from-beginning", help="Start with the oldest.")] = False,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")] = None,
) -> None:
    """Print the predictions topic, as JSON lines."""
    from streamwood.records.wire import encode_json
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.kafka.tail import TopicTail
    from streamwood_worker.kafka.topics import create_missing
    from streamwood_worker.registry import open_registry
    from streamwood_worker.roles.intake import Intake

    settings, printed = given.cluster(), 0
    intake = Intake(open_registry(settings.schema_registry, threading.Event()), cancelled=lambda: False)
    with Cluster(settings) as cluster:
        create_missing(cluster, settings, ["predictions"])
        with closing(
            TopicTail(cluster, cluster.names.predictions, "earliest" if from_beginning else "latest")
        ) as topic:
            while printed != count:
                for message in topic.read(0.2):
                    try:
                        print(encode_json(_answer_in(message, intake)).decode())
                    except (RecordError, TypeError) as error:
                        warn(f"Offset {message.offset()} is not an answer: {error}")
                        continue
                    printed += 1
                    if printed == count:
                        break
                sys.stdout.flush()


def _answer_in(message: "Message", intake: "Intake") -> object:
    from streamwood.records.wire import decode, is_framed

    received = intake.take([message], None)
    if not isinstance(received.records, list) or not is_framed(received.values[0]):
        return decode(message.value())
    if isinstance(answer := received.records[0], RecordError):
        raise answer
    return {name: value for name, value in answer.items() if name == "id" or value not in (None, [])}  # as in JSON
