"""State beside the trees goes wherever the model goes, except to the predictors."""

from streamwood.ensemble import Ensemble
from tests.model.streams import forest, untidy_stream

RECORDS = untidy_stream(60, "regression")


def stored(model):
    return Ensemble.from_bytes(model.to_bytes())


def extras(shards):
    return [shard.state.extra for shard in shards]


def uneven_shards():
    """As an export finds them: each at a position of its own."""
    shards = forest("regression", trees=15).split(3)
    for shard, count in zip(shards, (20, 60, 40), strict=True):
        shard.learn(RECORDS[:count])
        shard.state.extra["sample"] = {"rows": [count], "bins": b"\x00\xff"}
    return shards


def test_it_is_stored_but_not_published():
    shard = uneven_shards()[0]
    assert stored(shard).state.extra == {"sample": {"rows": [20], "bins": b"\x00\xff"}}
    assert Ensemble.from_bytes(shard.to_bytes(published=True)).state.extra == {}
    assert b"bins" not in Ensemble.merge(uneven_shards()).to_bytes(published=True)


def test_each_shard_gets_its_own_back_from_a_merged_forest():
    shards = uneven_shards()
    in_two_steps = Ensemble.merge([Ensemble.merge(shards[:2]), shards[2]])
    for whole in (Ensemble.merge(shards), in_two_steps):
        assert extras(stored(whole).split(3)) == extras(shards)


def test_regrouped_shards_and_a_forest_that_learns_on_take_that_of_the_furthest():
    shards = uneven_shards()
    whole, furthest = stored(Ensemble.merge(shards)), shards[1].state.extra
    assert extras(whole.split(2)) == [furthest] * 2
    whole.learn(RECORDS[:5])
    assert extras(whole.split(3)) == [furthest] * 3


def test_no_two_models_share_it():
    shards = uneven_shards()
    whole = Ensemble.merge(shards)
    for model in (*whole.split(3), whole.with_trees(whole.trees)):
        model.state.extra["sample"]["rows"].append("changed")
    assert extras(whole.split(3)) == extras(uneven_shards())
    whole.state.extra["sample"]["rows"].append("changed")
    assert extras(shards) == extras(uneven_shards())
