"""Every loss in words, with its cause and its remedy. For `evaluate`, `replay`, the log and `status`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from streamwood.events.counts import LABELS_IN_TIME, WORRYING_SHARE, Counts
from streamwood.settings import ModelSettings
from streamwood.source_settings import table_of

_LEAST_EVENTS = 100  # before a field that none of them has is missed
_LEAST_ROWS = 20  # of a stream, before it is odd that none is for an event's key


class Loss(NamedTuple):
    code: str  # for an entity or a source, its name follows after a space
    events: int  # or labels, entities, rows or fields
    message: str


def losses(counts: Counts, settings: ModelSettings) -> Iterator[Loss]:
    """What the user has asked for is no loss: outcomes that are declared unknown, or blocked under `let_through`."""
    found = [*_of_events(counts, settings), *_of_labels(counts, settings), *_of_sources(counts, settings)]
    for code, count, message in found:
        if count:
            yield Loss(code, count, message)


def _of_events(counts: Counts, settings: ModelSettings) -> Iterator[tuple[str, int, str]]:
    events, unknown, time = counts.events, counts.unknown, settings.time_field or "timestamp"
    total = sum(events.values())
    yield _named(
        "backfill",
        events["backfill"],
        "events were more than label_wait behind the others, as in a backfill or a Debezium snapshot, and are neither "
        "learned nor scored. To learn a history, give its files to `streamwood evaluate`, and `import` the model.",
    )
    yield _named(
        "not_as_inserted",
        counts.not_as_inserted,
        "rows are not learned, since they were first seen in a snapshot or with their label, so their other columns "
        "may give it away. To learn a history, give `streamwood evaluate` an export of the table, and `import` the "
        "model. If they are new rows, have them say so: with Debezium's op, or with a time_field.",
    )
    yield _named(
        "misdated",
        unknown["misdated"],
        f"events are not learned, since they were dated far ahead of the others or of their label, or came in no "
        f"order. Check their {time!r}.",
    )
    yield _named(
        "outage",
        unknown["outage"],
        "events are not learned, since no label came for a long part of their wait, so their silence says nothing. "
        "Check that the labels cover the same time as the events.",
    )
    yield _named(
        "blocked",
        unknown["blocked"] if settings.let_through is None else 0,
        "events that the model flagged are not learned, since such events have stopped getting labels, as if they "
        "were blocked. If they are, set let_through, such as 0.02, so that some are learned. If not, set it to 1.",
    )
    yield _named(
        "dropped",
        counts.settled["dropped"],
        f"events were dropped, evenly, since more than max_waiting_events ({settings.max_waiting_events:,}) would "
        "have waited. The rest are learned. Raise it to learn them all.",
    )
    yield _named(
        "lost",
        counts.lost,
        "events are not learned, since their records were gone when their outcome came. A model file holds them only "
        "if it is saved with --keep-records; on Kafka, raise the retention of the waiting topic.",
    )
    yield _named(
        "overdue",
        counts.overdue,
        "events are past their wait, and are held since the labels have stopped or never began. "
        "Check that the labels cover the same time as the events.",
    )
    yield _named(
        "entities_forgotten",
        counts.entities_forgotten,
        f"entities were forgotten for room. Raise entity_memory_mb ({settings.entity_memory_mb:g}) to keep them all.",
    )
    for name, lacking in counts.without_entity.items():
        if lacking >= max(total - events["unusable"], _LEAST_EVENTS):
            yield f"no_entity {name}", lacking, f"No event has a usable {name!r}, which entities names. Check its name."
    yield _share_of(
        "unnamed",
        events["repeated"] + events["no_id"],
        total,
        f"events repeat an earlier {settings.id_field!r} or have none, and are not learned. "
        "Set id_field to a field that names each event, as text if it is a long number.",
    )
    yield _share_of(
        "events_without_time",
        counts.odd_times["missing"],
        total,
        f"events have no usable {time!r}, so time stood still for them. Write times as ISO or epoch, or give "
        "--date-format.",
    )


def _of_labels(counts: Counts, settings: ModelSettings) -> Iterator[tuple[str, int, str]]:
    labels, time = counts.labels, settings.label_time_field or "timestamp"
    total, in_time = sum(labels.values()), sum(labels[case] for case in LABELS_IN_TIME)
    missed = "got the default label" if settings.default_label is not None else "were not learned"
    yield _share_of(
        "late",
        labels["late"],
        total,
        f"labels came after label_wait ({settings.label_wait}), so their events {missed}. A label_wait of "
        f"{counts.ample_wait()} would have held 99% of them. Also check that events and labels are in one time zone.",
    )
    yield _share_of(
        "no_event",
        labels["no_event"],
        total,
        f"labels found no event, and {in_time:,} found theirs in time. Check that events and labels spell "
        f"{settings.id_field!r} alike (007 is not 7) and cover the same time, and that label_wait is long enough.",
    )
    yield _share_of(
        "early",
        labels["early"],
        total,
        f"labels are dated before their event. A label's {time!r} must say when it became known, or the scores "
        "flatter. Check it, and the time zones of both.",
    )
    if settings.default_label is None:
        # Where most labels come with their events, even a few changes are what there was to learn.
        came_at_once = 2 * counts.lateness[0] > counts.lateness.sum()
        yield _named(
            "corrected",
            labels["corrected"] if came_at_once or labels["corrected"] >= WORRYING_SHARE * total else 0,
            "labels changed after their events had been learned with the first. If the column starts at a value that "
            "only means not yet, name that as default_label.",
        )
    yield _share_of(
        "labels_without_time",
        counts.labels_without_time,
        total,
        f"labels have no usable {time!r}. Write times as ISO or epoch, or give --date-format.",
    )


def _of_sources(counts: Counts, settings: ModelSettings) -> Iterator[tuple[str, int, str]]:
    for name in settings.sources:
        if name in counts.sources:
            subject = f"The {'table' if name in settings.tables else 'stream'} {name!r}"
            for code, count, what in (*_of_look_ups(name, counts, settings), *_of_rows(name, counts, settings)):
                yield f"source_{code} {name}", count, f"{subject} {what}"


def _of_look_ups(name: str, counts: Counts, settings: ModelSettings) -> Iterator[tuple[str, int, str]]:
    """Why a source has given the events nothing. One match is enough to show that it is only sparse."""
    own, source, is_table = counts.sources[name], settings.sources[name], name in settings.tables
    field, taken = source.event_field, own.rows["taken"]
    if not own.asked and own.events_without_key >= _LEAST_EVENTS:
        parent = table_of(field, counts.sources.keys() & settings.tables.keys() - {name})
        if parent is None or counts.sources[parent].matched:  # else that table's fault is the one to mend
            remedy = "Set `on` to the events' field that holds its key."
            yield "not_asked", own.events_without_key, f"is looked up by {field!r}, which no event has. {remedy}"
    if own.matched or own.asked < _LEAST_EVENTS:
        return
    if taken >= (1 if is_table else _LEAST_ROWS):
        yield (
            "no_match",
            own.asked,
            f"matches no event: {own.asked:,} look-ups found none of its {taken:,} rows. Check that its {source.key!r} "
            f"and the events' {field!r} are spelled alike (007 is not 7), and that its rows are dated before them.",
        )
    elif own.latest is None and not taken and own.ahead:
        time = settings.source_time_field(name)
        timeless = " A table's row with no time is dated by Kafka's timestamp, on a topic." if is_table else ""
        yield (
            "no_match",
            own.asked,
            "matches no event: its rows are all dated after the events so far, and an event sees only earlier rows. "
            f"Check that its {repr(time) if time else 'time_field'} says when each row became known.{timeless}",
        )
    elif own.latest is None and not any(own.rows.values()):
        yield "no_rows", own.asked, "has had no rows, so it adds nothing. Check its file or its topic."


def _of_rows(name: str, counts: Counts, settings: ModelSettings) -> Iterator[tuple[str, int, str]]:
    own, key, time = counts.sources[name], settings.sources[name].key, settings.source_time_field(name) or "timestamp"
    total = sum(own.rows.values()) + own.ahead
    for case, what in (
        ("no_key", f"have no usable {key!r}. Set `key` to the field that its rows are found by."),
        ("no_time", f"have no usable {time!r}. Set its time_field, and write times as ISO or epoch."),
        ("unusable", "cannot be read. On Kafka, `streamwood errors` gives the causes."),
    ):
        code, count, message = _share_of(case, own.rows[case], total, f"rows were refused, since they {what}")
        yield code, count, f"has lost rows: {message}"
    if name in settings.tables:
        yield (
            "repeated",
            own.rows["repeated"],
            f"has {own.rows['repeated']:,} rows that repeat the {key!r} and the time of another. The last of each is "
            f"kept. If they are versions, give each its time; if they all count, make it [streams.{name}].",
        )
    if own.stopped and own.latest is not None:
        yield (
            "stopped",
            1,
            f"has stopped: it has had no row since {datetime.fromtimestamp(own.latest, UTC):%Y-%m-%dT%H:%M:%SZ}, while "
            "the events went on, so its features are stale. Check that it covers the same time as the events.",
        )
    yield (
        "forgotten",
        own.forgotten,
        f"has lost {own.forgotten:,} entries for room. Raise entity_memory_mb ({settings.entity_memory_mb:g}) to keep "
        "them all.",
    )
    yield (
        "too_wide",
        len(own.fields_left_out),
        f"has too many fields, so some are left out, such as {', '.join(map(repr, own.fields_left_out[:3]))}. "
        "Send only those that may matter, or split it into two sources.",
    )


def _named(code: str, count: int, what: str) -> tuple[str, int, str]:
    return code, count, f"{count:,} {what}"


def _share_of(code: str, count: int, total: int, what: str) -> tuple[str, int, str]:
    """A few such records are in any stream."""
    return code, count if count >= WORRYING_SHARE * total else 0, f"{count:,} of {total:,} {what}"
