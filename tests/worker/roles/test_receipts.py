"""What one worker has served reaches the worker that logs it whole, or not at all."""

import numpy as np
import pytest

from streamwood.results import Predictions
from streamwood_worker.roles.intake import headers_of
from streamwood_worker.roles.joiner.given import StandbyReceipts
from streamwood_worker.roles.joiner.receipts import Seal, features_with, predictions_with, receipts_for
from tests.worker.messages import message

FEATURES = {"card.count": np.array([1.5, np.nan]), "new": np.array([7.0, 8.0]), "card.last": ["yes", None]}
ANSWERS = [{"status": "ok", "probabilities": {"yes": 0.25, "maybe": 0.75}}, {"status": "not_ready"}]
FIRST, SECOND = receipts_for(FEATURES, ANSWERS, [b"the answer", None])


def test_a_header_holds_only_for_its_own_event_and_join_and_does_not_go_on_to_the_answer():
    seal = Seal("fraud", "one")
    name, value = header = seal.header(FIRST, b"{}")
    assert seal.read(sent := message(headers=[("trace", b"1"), header])) == FIRST
    assert headers_of(sent) == [("trace", b"1")]
    assert [own.read(sent) for own in (Seal("challenger", "one"), Seal("fraud", "two"))] == [None, None]
    assert seal.read(message(value=b'{"id": 2}', headers=[header])) is None
    flipped = [value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :] for at in range(len(value))]
    assert {seal.read(message(headers=[(name, own)])) for own in (None, b"", value[:-1], *flipped)} == {None}


def test_served_rows_get_their_own_features_and_predictions_and_the_others_keep_theirs():
    made = {"card.count": np.array([4.0, 5, 6]), "old": np.array([1.0, 2, 3]), "card.last": ["no"] * 3}
    np.testing.assert_equal(
        features_with(made, receipts := {0: FIRST, 2: SECOND}, 3),
        {
            "card.count": [1.5, 5, np.nan],
            "old": [np.nan, 2, np.nan],
            "new": [7, np.nan, 8],
            "card.last": ["yes", "no", None],
        },
    )
    own = Predictions(("no", "yes"), np.array([[0.5, 0.5]] * 3), np.ones(3, np.bool_))
    whole = predictions_with(own, receipts, "classification")
    assert (whole.classes, whole.ready.tolist()) == (("no", "yes", "maybe"), [True, True, False])
    assert whole.values[:2].tolist() == [[0, 0.25, 0.75], [0.5, 0.5, 0]]

    (number,) = receipts_for({}, [{"status": "ok", "prediction": 3.0, "interval": {"high": 3.5}}], [None])
    whole = predictions_with(Predictions.unready((), 2, "regression"), {1: number}, "regression")
    assert (whole.ready.tolist(), whole.values[1, 0], whole.half_widths[1]) == ([False, True], 3, pytest.approx(0.5))


def test_a_standby_remembers_within_its_limit_and_forgets_what_an_owner_has_logged():
    given = StandbyReceipts(most_bytes=10_000)
    for offset in range(1_000):
        given.add(message(offset), FIRST)
    assert 2 < len(given) < 20
    given.drop_before({0: 1})
    given.add(message(0, partition=1), SECOND)
    asked = [message(0), message(1), message(1), message(999), message(0, partition=1)]
    assert list(map(given.pop, asked)) == [None, FIRST, None, None, SECOND]
