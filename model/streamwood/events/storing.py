"""The join as bytes, or as a checkpoint and segments. The hash indexes are left out, and made again when it is read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.errors import CacheError
from streamwood.events import event_time
from streamwood.events.arrays import LABEL, Records
from streamwood.events.change_state import ChangeState
from streamwood.events.decoder import AMOUNTS, Known
from streamwood.events.erased import Done
from streamwood.events.features import layout as features
from streamwood.events.features import store
from streamwood.events.features.plan import Plan
from streamwood.events.format_2 import from_format_2
from streamwood.events.labels import label_join
from streamwood.events.labels import layout as labels
from streamwood.events.labels.queue import kept_part, queue_of
from streamwood.events.labels.segments import Segments
from streamwood.events.labels.waiting_queue import WaitingQueue
from streamwood.events.stored_arrays import array_of, pieces_of, require, rows_of
from streamwood.events.stored_file import read_body, write_body
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.rules import VERSIONS
from streamwood.settings import ModelSettings
from streamwood.storage.envelope import damaged, seal, unseal
from streamwood.storage.formats import Body

_KIND = "join"


class StoredJoin(NamedTuple):
    known: Known
    time: Records
    labels_ahead: Records
    labels: label_join.StoredLabels
    features: store.StoredFeatures
    without_entity: NDArray[np.int64]
    changes: ChangeState | None = None  # only once a table's changes have come
    finder: Body | None = None  # as `Finder` stores itself. A join of format 2 has none
    budget: ReviewBudget | None = None
    erased: Sequence[Done] = ()

    @classmethod
    def new(cls, settings: ModelSettings, rules: int) -> "StoredJoin":
        fields, time = len(settings.entities), event_time.EventTime(0)
        parts = label_join.StoredLabels.new(fields), store.StoredFeatures.new(Plan.first(settings), fields)
        return cls(Known(rules), time.state, time.ahead, *parts, np.zeros(fields, np.int64), finder={})


def write_join(stored: StoredJoin) -> bytes:
    names = "waiting_span", "waiting_entries", "waiting_keys"
    return seal(_KIND, _body(stored, dict(zip(names, stored.labels.waiting.kept_part(), strict=True))))


def write_checkpoint(file: IO[bytes], stored: StoredJoin) -> None:
    """It touches neither the rows nor the index, which a forked process shares with its parent."""
    waiting, segments = stored.labels.waiting, stored.labels.segments
    if segments is None or segments.uncut:
        raise RuntimeError("The join has changes that are in no segment.")
    where = np.array([waiting.first, segments.needed.start, segments.needed.stop], "<i8")
    write_body(file, _KIND, _body(stored, {"waiting_span": waiting.arrays.span, "waiting_segments": where}))


def _body(stored: StoredJoin, waiting: dict[str, Records]) -> Body:
    known, joined, table = stored.known, stored.labels, stored.features
    arrays = {"time": stored.time, "labels_ahead": stored.labels_ahead, "without_entity": stored.without_entity}
    arrays |= {"state": joined.state, "feed": joined.feed, "silences": joined.silences, "outcomes": joined.outcomes}
    span, entries = kept_part(joined.early)
    arrays |= waiting | {"early_span": span, "early_entries": entries, "early_keys": np.zeros(0, np.uint64)}
    arrays |= {"store": table.state, "pending_keys": table.pending_keys, "pending_amounts": table.pending_amounts}
    body: Body = {name: pieces_of(array) for name, array in (arrays | table.rows._asdict()).items()}
    if stored.changes:
        body["changes"] = stored.changes.stored()
    if stored.finder is not None:
        body["finder"] = stored.finder
    if stored.budget is not None:
        body["budget"] = stored.budget.stored()
    if stored.erased:
        body["erased"] = msgspec.to_builtins(stored.erased)
    about = msgspec.to_builtins(known, order="deterministic")
    about |= {"classes": [(code, *both) for code, both in known.classes.items()]}
    return body | {"known": about, "plan": table.plan}


def read_join(data: bytes, settings: ModelSettings) -> StoredJoin:
    return _stored(*unseal(_KIND, data), settings, ())


def read_checkpoint(file: IO[bytes], settings: ModelSettings, segments: Iterable[bytes] | None) -> StoredJoin:
    return _stored(*read_body(file, _KIND), settings, segments)


def _stored(version: int, body: Body, settings: ModelSettings, segments: Iterable[bytes] | None) -> StoredJoin:
    """Every size and position is checked, since the kernels check no bounds."""
    with checking():
        if version == 2:
            body = from_format_2(body, settings)
        classes = {code: (name, spelling) for code, name, spelling in body["known"]["classes"]}
        known = msgspec.convert(body["known"] | {"classes": classes}, Known)
        require(known.rules in VERSIONS and len(known.amounts) <= AMOUNTS)
        time, ahead = array_of(body["time"], event_time.STATE, 1), array_of(body["labels_ahead"], LABEL)
        require(time["events"] >= 0)
        without_entity = array_of(body["without_entity"], "<i8")
        require((fields := len(without_entity)) <= len(settings.entities))
        changes = ChangeState.of(body["changes"]) if "changes" in body else None
        budget = ReviewBudget.of(body["budget"]) if "budget" in body else None
        erased = msgspec.convert(body.get("erased", []), list[Done])
        span, table, needed = array_of(body["waiting_span"], labels.SPAN, 1), _store(body, fields), None
        if segments is None:
            waiting = WaitingQueue(fields)
            waiting.span["next_number"] = waiting.span["oldest_number"] = span[0]["next_number"]
        elif "waiting_segments" in body:
            first, *numbers = array_of(body["waiting_segments"], "<i8", 3).tolist()
            waiting, needed = WaitingQueue(fields, first), range(*numbers)
        else:
            entries = _entries(body, "waiting", span)
            waiting = WaitingQueue.of(span, entries, array_of(body["waiting_keys"], "<u8", len(entries), fields))
        joined = _label_join(body, waiting)
    if needed is not None:  # outside `checking`, since whoever supplies the segments has errors of their own
        joined = joined._replace(segments=(log := Segments(waiting)))
        try:
            log.read(span, needed, segments or ())
        except BaseException:
            waiting.close()
            raise
    return StoredJoin(known, time, ahead, joined, table, without_entity, changes, body.get("finder"), budget, erased)


@contextmanager
def checking() -> Iterator[None]:
    try:
        yield
    except CacheError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError):
        raise damaged(_KIND, "its parts do not fit each other, or the settings") from None


def _label_join(body: Body, waiting: WaitingQueue) -> label_join.StoredLabels:
    state, feed = array_of(body["state"], labels.STATE, 1), array_of(body["feed"], labels.FEED, 1)
    require(state["labels_taken"] == state["updates"] == state["outcomes"] == 0 <= feed["silences"])
    span = array_of(body["early_span"], labels.SPAN, 1)
    queues = waiting, queue_of(span, _entries(body, "early", span))
    silences = array_of(body["silences"], labels.SILENCE, labels.SILENCES)
    return label_join.StoredLabels(state, *queues, feed, silences, array_of(body["outcomes"], labels.OUTCOME))


def _entries(body: Body, name: str, span: Records) -> Records:
    size = int(span[0]["end"])
    require(all(0 <= span[0][cursor] <= size for cursor in labels.CURSORS))
    return array_of(body[f"{name}_entries"], labels.ENTRY, size)


def _store(body: Body, fields: int) -> store.StoredFeatures:
    state, plan = array_of(body["store"], features.STATE, 1), msgspec.convert(body["plan"], Plan)
    size, pending, lives = int(state[0]["rows"]), int(state[0]["pending"]), plan.half_lives
    require(size >= features.FIRST_ENTITY and state["hand"] >= 0 and len(lives) > features.HABITS and min(lives) > 0)
    blank = features.Aggregates.blank(0, len(lives))._asdict()
    rows = features.Aggregates(
        *(rows_of(body[name], like.dtype, size, *like.shape[1:]) for name, like in blank.items())
    )
    keys, amounts = body["pending_keys"], body["pending_amounts"]
    return store.StoredFeatures(
        plan, state, rows, array_of(keys, "<u8", pending, fields), array_of(amounts, "<f8", pending, AMOUNTS)
    )
