"""What version 2 of the record rules adds, and the notations that a model keeps."""

import random
from datetime import UTC, datetime, timedelta
from enum import Enum
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from streamwood.ensemble import Ensemble
from streamwood.records.columnar import ColumnarRecords
from streamwood.records.decoder import Decoder
from tests.model.records.test_rules import features_of
from tests.model.streams import forest, settings_for

NOON = datetime(2026, 1, 31, 12, tzinfo=UTC).timestamp()


def read(*values, **given):
    """What each value of one field gives, in turn."""
    (batch,) = Decoder(settings_for(**given), 2).batches([{"x": value, "y": 1} for value in values], noting=True)
    found = [features_of(batch, row) for row in range(batch.size)]
    return [own.get("x") if "x" in own or not own else _moment(own) for own in found]


def _moment(parts):
    return " ".join(f"{parts[f'x.{name}']:g}" for name in ("year", "month", "day", "hour") if f"x.{name}" in parts)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *[(same, 1234.5) for same in ("$1,234.50", "1.234,5 €", "USD 1234.5", "1 234,5", "1'234.50 CHF", "1234.5kg")],
        *[(same, -12) for same in ("-$12", "$-12", "($12.00)", "$(12)", "12-", "\u221212", "-12 °C")],
        *[(same, 12.5) for same in ("12.5%", "12,5 %", "12.5 km/h", "12.5 months", timedelta(seconds=12.5))],
        *[("$1,234", 1234), ("₹1,23,456", 123456), ("TRUE", 1), (np.timedelta64(2, "m"), 120)],
        *[(same, "2026 1 31") for same in ("31/01/2026", "1-31-2026", "31.1.2026", "2026/1/31", "Sat, 31 Jan 2026")],
        *[(same, "2026 1 31 12") for same in ("January 31st, 2026 12:00 pm", "2026-01-31 12:00:00 UTC", f"{NOON:.0f}")],
        *[(NOON * per, "2026 1 31 12") for per in (1, 1e3, 1e6, 1e9)],
        *[("6:15 PM", "18.25"), (pd.NA, None), (pd.Interval(0, 10), "(0, 10]"), (UUID(int=0), str(UUID(int=0)))],
        (Enum("Size", {"LARGE": "L"}).LARGE, "L"),
    ],
)
def test_a_value(value, expected):
    assert read(value) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        *("12A", "3rd", "UA 1545", "1234 AB", "10k", "2 million", "007 kg", "192.168.100.200", "1.2.3", "1,2,3", "(5"),
        *("1,234", "1.250 €", "01/02/2026", "1/31/26", "31/31/2026", "25:00", "555-1234"),
    ],
)
def test_codes_and_what_reads_in_two_ways_stay_text(text):
    assert read(text) == [text]


def test_the_first_value_to_show_a_notation_settles_it():
    assert read("01/02/2026", "13/02/2026", "01/02/2026") == ["01/02/2026", "2026 2 13", "2026 2 1"]
    assert read("1,234", "2,5", "1,234", "1.234", 1.234) == ["1,234", 2.5, 1.234, 1234, 1.234]
    assert read("1 day", "5 days", "500 g", 7) == [1, 5, "500 g", 7]


def test_a_large_amount_is_taken_for_a_time_only_until_another_shows_that_it_is_none():
    assert read(NOON, 5e6, NOON) == ["2026 1 31 12", 5e6, NOON]
    assert read(*[NOON] * 16, 5e6, 0, NOON, 1000 * NOON, 5e8)[-5:] == [
        5e6,
        0,
        *["2026 1 31 12"] * 2,
        "1985 11 5 0.883333",
    ]


def test_settings_overrule_the_notations():
    assert read(NOON, "$5", numeric=["x"]) == [NOON, 5]
    assert read(NOON, "$5", categorical=["x"]) == [f"{NOON:.0f}", "$5"]


def test_a_column_of_numpys_times_reads_as_each_does_alone():
    times = np.random.default_rng(0).integers(-(2**62), 2**62, 200).astype("datetime64[ns]")
    times[0] = np.datetime64("NaT")
    whole, each = (
        next(Decoder(settings_for(), 2).batches(ColumnarRecords({"t": own}))) for own in (times, list(times))
    )
    assert whole.features == each.features
    np.testing.assert_array_equal(whole.matrix, each.matrix)


def written_variously(rows):
    draw = random.Random(1)
    for row in range(rows):
        day, price = datetime(2026, 1, 1) + timedelta(days=row // 3), draw.randrange(3000)
        label = draw.choice([f"${price:,}.50"] * 8 + [None, "many"])
        amount = {
            "size": draw.uniform(0, 3e9),
            "at": NOON + 900 * row,
            "weight": f"{price / 8:.3f} kg".replace(".", ","),
        }
        yield {"due": f"{day:%d/%m/%Y}", f"junk{draw.randrange(200)}": "5 m", "y": label, **amount}


@pytest.mark.parametrize("size", [1, 7, 100])
def test_batch_sizes_and_restarts_leave_no_trace(size):
    records, whole, parts = (
        list(written_variously(200)),
        *(forest("regression", trees=5, model_memory_mb=0.5) for _ in "ab"),
    )
    whole.learn(records)
    for start in range(0, len(records), size):
        parts.learn(records[start : start + size])
        parts = Ensemble.from_bytes(parts.to_bytes()) if start % 50 == 0 else parts
    assert parts.to_bytes() == whole.to_bytes()
    written = [notation for notation in whole.state.field_notations.values() if not notation.is_plain]
    assert 4 < len(written) < 60  # the junk has filled their room
    assert {field.name: field.kind for field in whole.fields()}.items() >= {"size": "numeric", "at": "date"}.items()


def test_notations_go_with_shards_and_published_models_and_asking_changes_none():
    model = forest("regression", trees=10)
    model.learn(list(written_variously(200)))
    noted = dict(model.state.field_notations)
    served = Ensemble.merge([Ensemble.from_bytes(part.to_bytes(published=True)) for part in model.split(2)])
    served.answers([{"new": "13/01/2026"}])
    served.learn([{"new": "13/01/2026", "y": "many"}, {"new": "13/01/2026"}])
    assert served.state.field_notations == noted


def test_a_field_that_was_learned_in_iso_can_be_asked_in_epoch_times():
    model, days = forest(trees=5), [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(300)]
    model.learn([{"at": day.isoformat(), "y": day.weekday() > 4} for day in days])
    assert model.answers([{"at": day.timestamp()} for day in days]) == model.answers([{"at": day} for day in days])
