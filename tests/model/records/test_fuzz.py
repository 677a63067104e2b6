"""Arbitrary values as records. FUZZ_EXAMPLES=100000 makes it a long run."""

import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamwood.ensemble import Ensemble
from tests.model.records.test_rules import features_of, read_batch
from tests.model.streams import TASKS, forest, settings_for

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 80)),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
names = st.sampled_from(["y", "w", "id", "a", "a.b", "b", "", "\ud800"]) | st.integers(0, 2) | st.binary(max_size=2)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.decimals(),
    st.text(st.characters(), max_size=6),
    st.from_regex(r"[-+ 0-9.eE:T]{1,10}", fullmatch=True),
    st.datetimes(),
    st.datetimes().map(lambda moment: moment.isoformat()),
    st.binary(max_size=3),
    st.sampled_from([0, 1, 1.0, -0.0, "1", "true", 10**400]),
)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=4)
batches = st.lists(st.fixed_dictionaries({"y": scalars}, optional=dict.fromkeys("abw", values)) | values, max_size=8)


@fuzz
@given(records=batches.filter(len))
def test_a_record_reads_the_same_alone_as_in_any_batch(records):
    together = read_batch(records, settings_for())
    for row, record in enumerate(records):
        alone = read_batch([record], settings_for())
        assert features_of(alone) == features_of(together, row)
        assert (0 in alone.rejected) == (row in together.rejected)


@fuzz
@given(records=batches, task=st.sampled_from(TASKS))
def test_any_records_can_be_learned_stored_and_answered(records, task):
    whole, single = (forest(task, trees=2, weight_field="w") for _ in range(2))
    lesson = whole.learn(records)
    for record in records:
        single.learn([record])
    assert len(lesson.outcomes.rows) + len(lesson.rejected) + lesson.unlabelled == len(records)
    assert whole.to_bytes() == single.to_bytes()
    assert len(Ensemble.from_bytes(whole.to_bytes()).answers(records, explain=True)) == len(records)
