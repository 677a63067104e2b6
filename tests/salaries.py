"""Records that must not get out, and a search for their values in a stored model."""

import struct

import numpy as np

EMAILS = [f"person{number}@example.com" for number in range(300)]


def staff(rows=5_000):
    random = np.random.default_rng(0)
    people, level = random.integers(len(EMAILS), size=rows), random.normal(size=len(EMAILS))
    salaries, ages = np.round(random.lognormal(11, 0.4, rows), 2), random.integers(20, 65, rows)
    bonuses = np.round(0.02 * salaries + 40 * ages + 900 * level[people] + random.normal(0, 300, rows), 2)
    teams = random.choice(["sales", "support", "research"], rows)
    return [
        {"id": f"row-{row}", "email": EMAILS[person], "team": team, "age": age, "salary": salary, "bonus": bonus}
        for row, (person, team, age, salary, bonus) in enumerate(
            zip(*(column.tolist() for column in (people, teams, ages, salaries, bonuses)), strict=True)
        )
    ]


def numbers_in(data, values):
    """Those that stand anywhere in the bytes, in either precision and either byte order."""
    found = set()
    for form in ("<d", ">d", "<f", ">f"):
        size = struct.calcsize(form)
        wanted = np.frombuffer(b"".join(struct.pack(form, value) for value in values), f"<u{size}")
        for start in range(size):
            held = np.frombuffer(data, f"<u{size}", (len(data) - start) // size, start)
            found.update(np.compress(np.isin(wanted, held, kind="sort"), values).tolist())
    return found


def assert_holds_no_record(data, model, records):
    """Predicting needs split points, and each category's mean. Beyond them, values are found only by chance."""
    chains = [member.chain for member in model.state.members]
    chains += [member.refit.chain for member in model.state.members if member.refit and member.refit.chain]
    nodes = [chain.nodes if hasattr(chain, "nodes") else chain.tree.nodes for chain in chains]
    means = [usage.table.entries["mean"] for usage in model.vocabulary.usage.values() if usage.table]
    needed = set(np.concatenate([*(each["threshold"].ravel() for each in nodes), *means]).tolist())
    for field in ("salary", "bonus"):
        found, by_chance = (numbers_in(data, [round(own[field] + off, 2) for own in records]) for off in (0, 0.37))
        assert len(found - needed) <= 2 * len(by_chance) + 10, (field, len(found - needed), len(by_chance))
        assert len(found) <= 0.1 * len(records), (field, len(found))
    assert b"@example" not in data and b"row-" not in data
