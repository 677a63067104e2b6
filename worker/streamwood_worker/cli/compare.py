"""`streamwood compare`: this model beside another that reads the same events."""

import json
from typing import Annotated, Literal

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import printable


@setting_flags("name", "brokers", "connect_timeout_seconds")
def compare(
    other: Annotated[str, typer.Argument(metavar="NAME", help="The other model's name.")],
    given: Given,
    score: Annotated[
        Literal["accuracy", "pr_auc", "log_loss", "mae"] | None,
        typer.Option(
            metavar="accuracy|pr_auc|log_loss|mae",
            help="What the verdict goes by.  [default: accuracy; pr_auc for a rare class; mae]",
        ),
    ] = None,
    records: Annotated[int, typer.Option(min=1000, max=10**7, metavar="N", help="The most to score.")] = 100_000,
    without: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="A field that requests lack. Repeat for several.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score this model and another on the same records, and say which is better."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.kernels import load_kernels
    from streamwood_worker.operations.compare import score_both
    from streamwood_worker.operations.promote import settings_of_other
    from streamwood_worker.operations.verdict import verdict_lines, verdict_object

    settings = given.cluster()
    if other == settings.name:
        raise SettingsError(f"{other} is this model. Name another, which reads the same events.")
    with Cluster(settings) as cluster, Cluster(settings_of_other(settings, other)) as others:
        load_kernels()
        found = verdict_object(score_both(cluster, others, records, without or ()), settings.name, other, score)
    print(json.dumps(found) if as_json else "\n".join(map(printable, verdict_lines(found))))
