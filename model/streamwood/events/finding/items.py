"""Arrays in events. Their items become rows of their own, and what is found for each is pooled for the event."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamwood.compiled import kernel
from streamwood.events.arrays import Numbers, Reals
from streamwood.events.keyed.offers import THIRD, Offer, Offers
from streamwood.records.columns import Columns, Values
from streamwood.records.decoder import to_columns

MOST_ARRAYS = 8  # fields
MOST_ITEMS = 1_000  # that are read of one array. Its length counts all
_MOST_ITEM_FIELDS = 256
_ARRAYS = (list, tuple, np.ndarray)
_POOLS = ("mean", "max", "min", "sum")

Arrays = dict[str, list[Any]]  # by field: each event's array, or None


class Items(NamedTuple):
    events: Numbers  # each item's, ascending
    columns: Columns  # under the array's name


def arrays_in(columns: Columns, known: list[str], is_wanted: Callable[[str], bool], learning: bool) -> Arrays:
    """While `learning`, fields join those that are `known` to hold arrays, in the order of the events."""
    has_room = learning and len(known) < MOST_ARRAYS
    names = [name for name in columns.values if name in known or (has_room and is_wanted(name))]
    found = {name: arrays for name in names if (arrays := _arrays_among(columns.values[name]))}
    new = sorted(([own is None for own in found[name]].index(False), name) for name in found if name not in known)
    known += [name for _, name in new[: MOST_ARRAYS - len(known)]]
    return {name: found[name] for name in known if name in found}


def _arrays_among(values: Values) -> list[Any] | None:
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return None
    kinds = set(map(type, values))
    if kinds.isdisjoint(_ARRAYS) and not (str in kinds and "[" in {own[:1] for own in values if type(own) is str}):
        return None
    arrays = list(map(_as_array, values))
    return arrays if any(own is not None for own in arrays) else None


def _as_array(value: Any) -> Any:
    """A CSV file, or a JSON column of a database, holds an array as its JSON text."""
    if type(value) is str and value[:1] == "[":
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return (
        value.tolist()
        if isinstance(value, np.ndarray) and value.ndim
        else value
        if type(value) in (list, tuple)
        else None
    )


def lengths_of(arrays: list[Any]) -> Reals:
    return np.array([math.nan if own is None else len(own) for own in arrays], np.float64)


def counts_of(lengths: Reals) -> Numbers:
    """Of the items that are read."""
    return np.fmin(np.nan_to_num(lengths), MOST_ITEMS).astype(np.int64)


def items_of(name: str, arrays: list[Any], known: Collection[str]) -> Items:
    """Items may have next to no fields in common, so past a limit only the `known` ones are kept."""
    records = [{name: item} for item in chain.from_iterable(own[:MOST_ITEMS] for own in arrays if own)]
    values, start = dict[str, list[Any]](), 0
    for part in to_columns(records):
        for field, column in part.values.items():
            if field not in values and (len(values) < _MOST_ITEM_FIELDS or field in known):
                values[field] = [None] * len(records)
            if field in values:
                values[field][start : start + part.size] = column
        start += part.size
    events = np.repeat(np.arange(len(arrays)), counts_of(lengths_of(arrays)))
    return Items(events, Columns(len(records), dict[str, Values](values)))


def pooled(offers: Offers, events: Numbers, size: int, pools: int = 3) -> Offers:
    """The first so many of the mean, the greatest, the least and the sum. A category has none."""
    numeric = {name: offer for name, offer in offers.items() if offer.naming is None}
    values = np.array([offer.values for offer in numeric.values()]).reshape(len(numeric), len(events))
    _pool(events, values, results := np.full((len(numeric), len(_POOLS), size), np.nan))
    return {
        f"{name}.{pool}": Offer(own[place], min(offer.rank + (pool == "min"), THIRD), offer.life)
        for (name, offer), own in zip(numeric.items(), results, strict=True)
        for place, pool in enumerate(_POOLS[:pools])
    }


@kernel
def _pool(events: Numbers, values: Reals, results: Reals) -> None:
    for column in range(len(values)):
        own, count, event = results[column], 0, -1
        for item in range(len(events)):
            value = values[column, item]
            if math.isnan(value):
                continue
            if events[item] != event:
                event, count = events[item], 0
                own[1, event], own[2, event], own[3, event] = value, value, 0.0
            count += 1
            own[1, event], own[2, event] = max(own[1, event], value), min(own[2, event], value)
            own[3, event] += value
            own[0, event] = own[3, event] / count
