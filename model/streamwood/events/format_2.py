"""A join that was stored in format 2, brought up to format 3. Its entities, waiting events and labels all go on."""

import numpy as np

from streamwood.events import event_time
from streamwood.events.arrays import LABEL, NONE, Records
from streamwood.events.features import store
from streamwood.events.features.layout import BLANK
from streamwood.events.features.plan import Plan
from streamwood.events.labels import label_join
from streamwood.events.labels.layout import CLOSED, CURSORS, ENTRY, GONE, OUTCOME, SPAN, WAITING
from streamwood.events.stored_arrays import array_of, pieces_of, require
from streamwood.events.times import NO_TIME
from streamwood.settings import ModelSettings
from streamwood.storage.formats import Body


def _longs(*names: str) -> list[tuple[str, str]]:
    return [(name, "<i8") for name in names]


_ENTRY = np.dtype([("key", "<u8"), ("time", "<i8"), ("label", "<f8"), ("counted", "<f4"), ("after", "<f4")])
_SPAN = np.dtype(_longs("base", "settled", "end"))
_LABEL = np.dtype([*_longs("time", "order"), ("key", "<u8"), ("label", "<f8"), ("timeless", "?")])
_ENTITY = np.dtype(
    [
        *(("key", "<u8"), *_longs("born", "seen", "labelled"), ("last_label", "<f8"), ("changed", "<i8")),
        *(("counts", "<f8", (4,)), ("label_sums", "<f8", (4,)), ("label_counts", "<f8", (4,))),
        *(("backlogs", "<f4", (2,)), ("habits", "<f4", (4, 2)), ("recent", "<f4"), ("gap", "<f4")),
    ]
)
_STATE = np.dtype(
    [
        *(("clock", "<i8"), ("started", "?"), ("ticked", "?"), *_longs("due", "was_due", "ahead")),
        *(("ahead_times", "<i8", (16,)), *_longs("behind", "since_leap", "coming", "inbox_taken", "labels_read")),
        *_longs("labels_applied", "latest_label", "first_label_at", "last_label_at", "longest_silence"),
        *(("held", "?"), ("reference", "<f8"), ("inverted", "?"), ("lowest", "<f8"), ("highest", "<f8")),
        *(*_longs("entities", "hand", "forgotten"), ("events", "<i8", (4,)), ("odd_times", "<i8", (3,))),
        *(("settled", "<i8", (4,)), ("labels", "<i8", (7,)), ("labels_without_time", "<i8")),
        *(("lateness", "<i8", (14,)), ("lateness_seconds", "<f8")),
    ]
)


def from_format_2(body: Body, settings: ModelSettings) -> Body:
    fields, (old,) = len(settings.entities), array_of(body["state"], _STATE, 1)
    entities = array_of(body["entities"], _ENTITY, old["entities"])
    plan = Plan.for_scale(settings.wait_ms)._replace(tells_age=True)
    clock = int(old["clock"]) if old["started"] else NO_TIME
    new = label_join.StoredLabels.new(fields)
    arrays = {"without_entity": np.zeros(fields, np.int64), "silences": new.silences}
    arrays |= _event_time(body, old, clock) | _store(old, entities, store.StoredFeatures.new(plan, fields), clock)
    arrays |= _queue(body, "waiting", entities, fields) | _queue(body, "early", entities, 0)

    entries, span = arrays["waiting_entries"], arrays["waiting_span"][0]
    settled = entries[: span["settled"]]
    unreleased = settled[(settled["number"] >= body["released"]) & np.isfinite(settled["label"])]
    outcomes = np.zeros(len(unreleased), OUTCOME)
    kept = ["number", "key", "label", "told"]
    outcomes[kept], outcomes["weight"] = unreleased[kept], 1.0

    state = new.state[0]
    state["moment"] = state["watermark"] = clock
    state["predicted"], state["need"], state["future"] = span["next_number"], span["waiting"], old["odd_times"][2]
    for name in ("events", "settled", "labels", "lateness"):
        state[name][: len(old[name])] = old[name]
    state["labels_without_time"], state["lateness_seconds"] = old["labels_without_time"], old["lateness_seconds"]
    _note_feed(new.feed[0], old, entries["time"])

    arrays |= {"state": new.state, "feed": new.feed, "outcomes": outcomes}
    known = body["known"] | {"as_spelt": True, "digits": {"events": False, "labels": False}}
    return {name: pieces_of(array) for name, array in arrays.items()} | {"known": known, "plan": plan}


def _event_time(body: Body, old: Records, clock: int) -> dict[str, Records]:
    state = event_time.EventTime(0).state
    state["watermark"] = state["moment"] = state["recent"] = clock
    state["events"] = 0 if clock == NO_TIME else state["recent"].size
    state["label_watermark"], state["odd_times"] = old["latest_label"], old["odd_times"][:2]
    unread = np.concatenate([array_of(body["coming"], _LABEL, int(old["coming"])), array_of(body["inbox"], _LABEL)])
    unread, ahead = np.sort(unread, order=["time", "order"]), np.zeros(len(unread), LABEL)
    ahead[["key", "time", "value", "timeless"]] = unread[["key", "time", "label", "timeless"]]
    ahead["earliest"] = ahead["time"]
    return {"time": state, "labels_ahead": ahead}


def _note_feed(feed: Records, old: Records, times: Records) -> None:
    """Its pace was counted in events. Those that it still holds tell how long one took."""
    if not (labels := int(old["labels_applied"])) or not len(times):
        return
    events_per_label = (old["last_label_at"] - old["first_label_at"]) / labels
    feed["labels"], feed["first"] = labels, times.min()
    feed["reached"] = feed["latest"] = old["latest_label"]
    feed["usual_gap"] = events_per_label * (times.max() - times.min()) / len(times)
    feed["first_gap"] = feed["first_pace"] = feed["usual_gap"]
    feed["delays"][0] = labels * 1000 * old["lateness_seconds"] / max(old["lateness"].sum(), 1)


def _queue(body: Body, name: str, entities: Records, fields: int) -> dict[str, Records]:
    (old,) = array_of(body[f"{name}_span"], _SPAN, 1)
    size, settled = int(old["end"] - old["base"]), int(old["settled"] - old["base"])
    require(0 <= settled <= size)
    held, slots = array_of(body[f"{name}_entries"], _ENTRY, size), array_of(body[f"{name}_slots"], "<i4", size, fields)
    entries, span = np.zeros(size, ENTRY), np.zeros(1, SPAN)
    entries[["key", "time", "label"]] = held[["key", "time", "label"]]
    entries["number"], entries["stands_for"], entries["weight"] = np.arange(old["base"], old["end"]), 1.0, 1.0
    entries["told"] = held["time"] + held["after"].astype(np.int64)
    entries["status"][:settled], entries["status"][settled:] = CLOSED, WAITING
    if name == "early":
        entries["status"][np.isnan(held["label"])] = GONE  # claimed
    for cursor in CURSORS:
        span[cursor] = size if cursor in ("vetted", "claimed", "end") else settled
    span["next_number"], span["waiting"] = old["end"], np.count_nonzero(entries["status"] == WAITING)
    is_there = (slots != NONE) & (entities["born"][slots] <= entries["number"][:, None])
    keys = np.where(is_there, entities["key"][slots], 0).astype(np.uint64)
    return {f"{name}_span": span, f"{name}_entries": entries, f"{name}_keys": keys}


def _store(old: Records, entities: Records, new: store.StoredFeatures, clock: int) -> dict[str, Records]:
    rows = new.rows.each(lambda like: np.zeros((len(entities), *like.shape[1:]), like.dtype))
    rows.keys[:], rows.unlabelled[:] = entities["key"], entities["backlogs"]
    rows.last_events[:] = entities[["seen", "gap"]]
    rows.last_labels[:] = entities[["labelled", "changed", "last_label", "recent"]]
    for name in ("counts", "habits", "label_sums", "label_counts"):
        getattr(rows, name)[:] = entities[name]
    for name in ("hand", "forgotten", "reference", "inverted", "lowest", "highest"):
        new.state[name] = old[name]
    new.state["rows"], new.state["moment"], new.state["labels"] = len(entities) + 1, clock, old["labels"][0]
    blank = new.rows._asdict()
    with_blank = {name: np.insert(array, BLANK, blank[name][BLANK], axis=0) for name, array in rows._asdict().items()}
    return with_blank | {"store": new.state, "pending_keys": new.pending_keys, "pending_amounts": new.pending_amounts}
