"""`streamwood tail`: the answers, as JSON lines."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from streamwood.errors import RecordError
from streamwood_worker.cli.options import setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import warn


@setting_flags("name", "brokers", "create_topics", "connect_timeout_seconds")
def tail(
    given: Given,
    from_beginning: Annotated[bool, typer.Option("--from-beginning", help="Start with the oldest answer.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many answers.")] = None,
) -> None:
    """Print the predictions topic, one JSON line an answer."""
    from streamwood.records.wire import decode, encode_json
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.kafka.tail import TopicTail
    from streamwood_worker.kafka.topics import create_missing

    settings, printed = given.cluster(), 0
    with Cluster(settings) as cluster:
        create_missing(cluster, settings, ["predictions"])
        with closing(
            TopicTail(cluster, cluster.names.predictions, "earliest" if from_beginning else "latest")
        ) as topic:
            while printed != count:
                for message in topic.read(0.2):
                    try:
                        print(encode_json(decode(message.value())).decode())
                    except (RecordError, TypeError) as error:
                        warn(f"Offset {message.offset()} is not an answer: {error}")
                        continue
                    printed += 1
                    if printed == count:
                        break
                sys.stdout.flush()
