"""The records behind the fixtures. Never change them: the tests make them again, to go on where a fixture stopped.

They need only `random.random` and arithmetic, which give the same bits everywhere.
"""

import random

LEARNED = 9_000  # by each fixture
FURTHER = 1_500  # for a test to go on with
_FLIPPED = range(2_500, LEARNED - 200)  # one replacement is long complete, and the next has just begun
_SHOPS = 90  # enough for a lookup tree


def records(task, classes=3):
    """Untidy records, LEARNED + FURTHER of them. The target is `y`, and `w` can serve as a weight."""
    draw = random.Random(1).random
    habits = [draw() for _ in range(_SHOPS)]
    made = []
    for row in range(LEARNED + FURTHER):
        a, b, c, luck, shop = draw(), draw(), draw(), draw(), int(draw() * _SHOPS)
        colour = ["red", "green", " blue ", "NA", 7, "true"][int(draw() * 6)]
        score = 0.45 * a + 0.3 * habits[shop] + 0.1 * (colour == "red") + 0.15 * b * luck
        if row in _FLIPPED:
            score = 1 - score
        record = {
            "id": f"r{row}",
            "a": a,
            "card": {"b": b, "issuer": {"c": str(c)}},
            "colour": colour,
            "shop": f"shop {shop}",
            "ticket": f"t{row}",
            "at": f"2024-03-{row % 28 + 1:02}T{row % 24:02}:30:00-08:00",
            "due": f"{row % 3 + 29}/01/2026",
            "w": 1 + row % 3,
            "y": 100 * score if task == "regression" else int(score * classes),
        }
        if luck < 0.05:
            del record["a"]
        if luck > 0.97:
            record |= {"tags": [1, 2], "nothing": None, "card": None}
        made.append(record)
    return made


def requests(task):
    """Whole records, and some that lack most of their fields."""
    whole = [{name: value for name, value in each.items() if name != "y"} for each in records(task)[LEARNED:][:12]]
    return [*whole, {}, {"shop": "shop 3"}, {"a": 0.9, "shop": "unheard of", "colour": "true"}]


def events_and_labels():
    """The same records, a minute apart, with their labels up to two hours later, or never."""
    events = [each | {"at": 1.7e9 + 60 * row} for row, each in enumerate(records("classification")[:3_000])]
    labels = [{"id": e["id"], "at": e["at"] + 80 * (row % 90), "y": e.pop("y")} for row, e in enumerate(events)]
    return events, sorted((each for each in labels if each["y"]), key=lambda each: each["at"])


def matrix(task):
    """X and y, as lists, for scikit-learn."""
    full = [each for each in records(task) if "a" in each and each["card"]]
    rows = [[each["a"], each["card"]["b"], float(each["colour"] == "red")] for each in full]
    return rows, [each["y"] if task == "regression" else "abc"[each["y"]] for each in full]
