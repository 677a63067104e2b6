"""The arithmetic of a target encoding: what one category's entry tells, and how a record changes it."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel, step

NO_ENTRY = -1
FOLLOWED = 3  # classes in an entry
SHORTEST_MEMORY, LONGEST_MEMORY = 2.0, 255.0  # in records of one category

_COMMON = [
    ("surprise", "<f4"),  # how far the entry was off at its last record
    ("records", "u1"),  # up to LONGEST_MEMORY
    ("idle", "u1"),  # reviews since its last record
]
NUMBER_ENTRY = np.dtype([("mean", "<f8"), *_COMMON])
CLASS_ENTRY = np.dtype([("classes", "<f4", (FOLLOWED,)), ("shares", "<f4", (FOLLOWED,)), *_COMMON])
TUNING = np.dtype(
    [
        ("memory", "<f8"),
        ("squared_surprise", "<f8"),  # the usual one
        ("reach", "<f8"),  # how far from the overall mean numeric targets have lately gone
    ]
)

_OVERALL_RATE = 1 / 1000
_WILD = 2  # times the reach; a target beyond it is cut down to it
_REACH_KEPT = 1 - 1 / 5000  # so slow to shrink that targets which are seldom far, such as claims, keep it up
_SHORTEST_REACH = 1e-30
_TUNING_RATE = 0.005
_CHANCE_AGREEMENT = 0.01  # up to which the memory goes on growing
_MOST_AGREEMENT = 4.0


@kernel
def run_numbers(
    entries: NDArray[np.void],
    overall: NDArray[np.void],
    tuning: NDArray[np.void],
    places: NDArray[np.intp],
    targets: NDArray[np.float64],
    told: NDArray[np.float64],
    asked_places: NDArray[np.intp],
    moments: NDArray[np.intp],
    answers: NDArray[np.float64],
) -> None:
    """Each turn answers the asked rows that are due, then tells about one row, and only then learns its target."""
    asked = 0
    for turn in range(len(places) + 1):
        while asked < len(moments) and moments[asked] == turn:
            if asked_places[asked] != NO_ENTRY:
                _tell_number(entries[asked_places[asked]], overall[0], answers[asked])
            asked += 1
        if turn < len(places) and places[turn] != NO_ENTRY:
            _tell_number(entries[places[turn]], overall[0], told[turn])
            _learn_number(entries[places[turn]], overall[0], tuning[0], targets[turn])


@kernel
def run_classes(
    entries: NDArray[np.void],
    overall: NDArray[np.void],
    tuning: NDArray[np.void],
    places: NDArray[np.intp],
    targets: NDArray[np.float64],
    told: NDArray[np.float64],
    asked_places: NDArray[np.intp],
    moments: NDArray[np.intp],
    answers: NDArray[np.float64],
) -> None:
    """As `run_numbers`. The targets are the codes of classes."""
    asked = 0
    for turn in range(len(places) + 1):
        while asked < len(moments) and moments[asked] == turn:
            if asked_places[asked] != NO_ENTRY:
                _tell_class(entries[asked_places[asked]], overall[0], answers[asked])
            asked += 1
        if turn < len(places) and places[turn] != NO_ENTRY:
            _tell_class(entries[places[turn]], overall[0], told[turn])
            _learn_class(entries[places[turn]], overall[0], tuning[0], targets[turn])


@step
def _tell_number(entry: np.void, overall: np.void, told: NDArray[np.float64]) -> None:
    if entry["records"]:
        told[0] = _tempered(entry["mean"], entry["records"], overall["mean"])


@step
def _tell_class(entry: np.void, overall: np.void, told: NDArray[np.float64]) -> None:
    if entry["records"]:
        usual = 0.0
        for place in range(FOLLOWED):
            if overall["classes"][place] == entry["classes"][0]:
                usual = overall["shares"][place]
        told[0], told[1] = _tempered(entry["shares"][0], entry["records"], usual), entry["classes"][0]


@step
def _tempered(own: float, records: int, overall: float) -> float:
    """As if the category had one more record, an average one: a single record then proves little."""
    return own + (overall - own) / (records + 1.0)


@step
def _learn_number(entry: np.void, overall: np.void, tuning: np.void, target: float) -> None:
    if not entry["records"]:
        entry["mean"] = overall["mean"]
    # A category that is far off time after time is believed, more with each record.
    surprise = _within(target - entry["mean"], 2 * _WILD * max(tuning["reach"], abs(entry["surprise"])))
    entry["mean"] += surprise * _count_in(entry, tuning, surprise)
    distance = _within(target - overall["mean"], _WILD * tuning["reach"])
    overall["mean"] += _OVERALL_RATE * distance
    tuning["reach"] = max(_REACH_KEPT * tuning["reach"], abs(distance), _SHORTEST_REACH)


@step
def _learn_class(entry: np.void, overall: np.void, tuning: np.void, code: float) -> None:
    leader = entry["classes"][0]
    _share_out(entry, code, _count_in(entry, tuning, (leader == code) - np.float64(entry["shares"][0])))
    if entry["classes"][0] != leader:  # what fell short for the old leader was a gain for the new one
        entry["surprise"] = -entry["surprise"]
    _share_out(overall, code, _OVERALL_RATE)


@step
def _share_out(entry: np.void, code: float, rate: float) -> None:
    """The classes are kept commonest first. One that is not among them takes the place of the last."""
    classes, shares, own = entry["classes"], entry["shares"], FOLLOWED - 1
    for place in range(FOLLOWED - 1, -1, -1):
        shares[place] *= 1 - rate
        if classes[place] == code:
            own = place
    share = min((shares[own] if classes[own] == code else 0.0) + rate, 1.0)
    while own and shares[own - 1] < share:
        classes[own], shares[own] = classes[own - 1], shares[own - 1]
        own -= 1
    classes[own], shares[own] = code, share


@step
def _count_in(entry: np.void, tuning: np.void, surprise: float) -> float:
    """Returns the record's share of the entry.

    Entries that are off in the same direction twice running lag behind a drift, so the table's memory shortens.
    """
    if entry["records"] > 1:
        tuning["squared_surprise"] += _OVERALL_RATE * (surprise * surprise - tuning["squared_surprise"])
        agreement = _within(surprise * entry["surprise"] / (tuning["squared_surprise"] + 1e-300), _MOST_AGREEMENT)
        memory = tuning["memory"] * (1 - _TUNING_RATE * (agreement - _CHANCE_AGREEMENT))
        tuning["memory"] = min(max(memory, SHORTEST_MEMORY), LONGEST_MEMORY)
    entry["surprise"], entry["idle"] = surprise, 0
    if entry["records"] < LONGEST_MEMORY:
        entry["records"] += 1
    rate: float = 1 / min(np.float64(entry["records"]), tuning["memory"])
    return rate


@step
def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
