"""Compile or load the join's kernels, so that no event has to wait for them."""

from functools import cache

from streamwood.events.join import Join
from streamwood.events.labels.segments import Segments
from streamwood.events.row_memory import RowMemory
from streamwood.records.columns import Columns, Values
from streamwood.records.pseudonyms import Erasure
from streamwood.settings import ModelSettings


@cache
def warm_up_join() -> None:
    given = {"target": "y", "task": "regression", "label_wait": "1s", "time_field": "at", "entities": ["who"]}
    join = Join(ModelSettings.parse(given | {"tables": {"a": {"key": "who"}}, "streams": {"b": {"key": "who"}}}))
    own: dict[str, Values] = {
        "id": [1, 2, 3],
        "at": [2, 1, 3],
        "who": [1, 2, 3],
        "items": [[1]] * 3,
        "text": ["a few words"] * 3,
    }
    events = Columns(3, own)
    for name in join.settings.sources:
        join.add_rows(name, events)
    list(join.take(events, lambda: False))
    join.catch_up(lambda: False)
    join.peek(Columns(1, {"at": [4], "who": [1]}))
    join.counts(ended=True)
    join.forget([Erasure("who", join.decoder.pseudonyms.in_record({"who": 1})["who"], 0)])
    join._features.store.labels_held()
    RowMemory.warm_up()
    Segments.warm_up()
