"""`streamwood why`: an earlier prediction as it was given, what made it, and what came of it."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from streamwood_worker.cli.options import JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import start_time
from streamwood_worker.terminal import printable

_FIELDS_SHOWN = 12
_OUTCOMES = {
    "awaited": "none yet",
    "labelled": "{}",
    "learned": "{}, which it was learned with",
    "not_learned": "{}, but it was not learned",
    "unknown": "unknown, so it was not learned",
}


@setting_flags("name", "brokers", "connect_timeout_seconds")
def why(
    event_id: Annotated[str, typer.Argument(metavar="ID", help="The event's id.")],
    given: Given,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Search back from this time, which is quicker in a long log.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show an event's prediction as it was given, its features as served, the explanation and the outcome."""
    from streamwood.records.wire import encode_json
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.operations import why as search

    before_ms = None if before is None else start_time("--before", before)
    with Cluster(given.cluster()) as cluster:
        found = search.why(cluster, event_id, before_ms)
    print(encode_json(found).decode() if as_json else "\n".join(map(printable, _lines(found))))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    yield f"Event {found['id']}, logged at {found['logged_at']}."
    if found["prediction"] is None and found["probabilities"] is None:
        yield "It got no prediction: it was part of a history, or no model was ready."
    else:
        yield from _prediction_lines(found)
    yield "Outcome: " + _OUTCOMES[found["outcome_is"]].format(_shown(found["outcome"])) + "."


def _prediction_lines(found: dict[str, Any]) -> Iterator[str]:
    by = f", by model version {found['model']['version']}" if found["model"] else ""
    yield f"Prediction: {_shown(found['prediction'])}{by}" + (", and let through." if found.get("let_through") else ".")
    for name in ("probabilities", "interval"):
        if found.get(name):
            yield f"  {name}: " + ", ".join(f"{own[:40]} {_shown(value)}" for own, value in found[name].items())
    if "threshold" in found:
        yield f"  threshold: {_shown(found['threshold'])}"
    yield from (f"  warning: {own['message']}" for own in found.get("warnings", ()))
    if not (explanation := found["explanation"]):
        yield "No explanation was logged. That needs log_explanations with a join, and explain without one."
        return
    yield f"From a baseline of {_shown(explanation['baseline'])}, these moved it most:"
    contributions, features = list(explanation["contributions"].items()), found["features"] or {}
    for name, amount in contributions[:_FIELDS_SHOWN]:
        yield f"  {amount:+10.4g}  {name[:80]} = {_shown(features.get(name))}"
    if rest := contributions[_FIELDS_SHOWN:]:
        yield f"  {sum(amount for _, amount in rest):+10.4g}  {len(rest)} others; --json has them all"


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "missing" if value is None else str(value).lower() if isinstance(value, bool) else str(value)[:60]
