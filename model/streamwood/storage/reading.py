"""Bytes become a model again, or a clear error. Nothing in them is trusted."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamwood.errors import ModelFileError
from streamwood.members.chain import CALIBRATION, SHARES, AnyChain, Chain, SparseChain, stacked
from streamwood.members.intervals import REMEMBERED, RecentErrors
from streamwood.members.track import NOTES, Track
from streamwood.online.adwin import WINDOW
from streamwood.online.growth import BINS, CANDIDATE, PACE, SLOT, Growth, lanes_for
from streamwood.online.learner import Learner, Timeline
from streamwood.online.member import Member
from streamwood.online.model_state import ModelState
from streamwood.online.refit import Refit, Schedule
from streamwood.online.sample import FEATURES, Sample
from streamwood.online.tree_grower import TreeGrower
from streamwood.online.watch import TOLERANCE, DriftDetectors
from streamwood.records.limits import MAX_TARGET
from streamwood.records.rules import newest_rules
from streamwood.settings import ModelSettings
from streamwood.storage.arrays import array_of, view_of
from streamwood.storage.checks import check_chain, check_growth, check_refit, check_track, check_watch, require
from streamwood.storage.envelope import damaged, unseal
from streamwood.storage.migrations import migrate_model
from streamwood.storage.names import read_names
from streamwood.storage.schema import (
    StoredChain,
    StoredEntries,
    StoredGrowth,
    StoredMember,
    StoredModel,
    StoredRefit,
    StoredTrack,
)
from streamwood.trees.layout import NODE
from streamwood.trees.sparse import SparseTree


def read_model(data: bytes) -> tuple[ModelState, dict[str, Any] | None]:
    """The model, and its origin if it has one."""
    version, body = unseal("model", data)
    migrate_model(body, version)
    try:
        stored = msgspec.convert(body, StoredModel)
        del body
        if stored.record_rules > newest_rules():
            raise ModelFileError("The model reads records by the rules of a later release. Upgrade Streamwood.")
        return _state(stored), stored.origin
    except ModelFileError:
        raise
    except (ValueError, TypeError) as error:  # from msgspec's types, numpy's shapes, and the settings' checks
        raise damaged("model", str(error).rstrip(".")) from None


def _state(stored: StoredModel) -> ModelState:
    state = ModelState.without_members(ModelSettings.parse(stored.settings), stored.record_rules, stored.delay)
    state.extra, state.shard_extras = stored.extra, dict(stored.shard_extras)
    state.field_notations = stored.notations
    for name, value in stored.fence.items():
        require(abs(value) <= 2 * MAX_TARGET, "its range of targets is out of range")
        state.outlier_filter[name] = value
    read_names(stored, state.vocabulary, state.classes)
    require(state.settings.task == "classification" or not stored.classes, "a regression model has classes")
    indices = [member.index for member in stored.members]
    require(indices == sorted(set(indices)) and indices[-1] < state.settings.members, "its members are misnumbered")
    require(stored.records == max(member.records for member in stored.members), "its record counts disagree")
    require(state.outputs > 0 or not stored.records, "it has no classes")
    while stored.members:  # each member's bytes are freed as its arrays are made
        state.members.append(_member(stored.members.pop(0), state))
    return state


def _member(stored: StoredMember, state: ModelState) -> Member:
    trees = state.settings.trees_of_member(stored.index)
    chain = _chain(stored.chain, trees, state)
    count, fingerprint, last = stored.errors
    errors = RecentErrors(count, fingerprint, array_of(last, "<f4", min(count, REMEMBERED), 2))
    require(np.isfinite(errors.last).all() and (errors.last[:, 1] >= 0).all(), "a recent error is out of range")
    member = Member(stored.index, chain, stored.records, errors, Timeline(**stored.timeline))
    member.track, member.earlier = _track(stored.track, state), _dense_chain(stored.earlier, state, trees)
    if stored.refit is not None:
        require(stored.index == 0 and state.budget.refit > 0, "it has refitted trees that its settings rule out")
        member.refit = _refit(stored.refit, state)
        check_refit(
            member.refit,
            member.records,
            member.track,
            state.link,
            state.outputs,
            len(state.vocabulary.features),
        )
    if (learner := stored.learner) is not None:
        overall, by_class, tolerance = learner.watch
        watch = DriftDetectors(
            array_of(overall, WINDOW, 1),
            array_of(by_class, WINDOW, state.outputs),
            array_of(tolerance, TOLERANCE, 1),
        )
        check_watch(watch)
        member.state = Learner(_grower(chain, learner.growth, state), watch)
        if learner.spare is not None:
            member.state.spare = _grower(_chain(learner.spare[0], trees, state), learner.spare[1], state)
    return member


def _refit(stored: StoredRefit, state: ModelState) -> Refit:
    rows, width, values = stored.sample
    owners = array_of(stored.owners[1], "<u4", rows, stored.owners[0])
    refit = Refit(Schedule(**stored.schedule), Sample(array_of(values, "<f8", rows, FEATURES + width), rows, owners))
    refit.rounded_from, refit.care, refit.looseness = stored.rounded_from, stored.care, stored.looseness
    refit.chain, refit.earlier = _dense_chain(stored.chain, state), _dense_chain(stored.earlier, state)
    if stored.tracks is not None:
        refit.tracks = _track(stored.tracks[0], state), _track(stored.tracks[1], state)
    return refit


def _track(stored: StoredTrack, state: ModelState) -> Track:
    (count, values), width = stored, state.outputs + NOTES
    track = Track(count, array_of(values, "<f4", len(values) // (4 * width), width))
    check_track(track)
    return track


def _dense_chain(stored: StoredChain | None, state: ModelState, trees: int | None = None) -> Chain | None:
    if stored is None:
        return None
    chain = _chain(stored, trees or max(len(stored.nodes), 1), state)
    if isinstance(chain, SparseChain):
        raise damaged("model", "a tree of this kind cannot be sparse")
    return chain


def _chain(stored: StoredChain, trees: int, state: ModelState) -> AnyChain:
    require(len(stored.nodes) == trees, "a member has the wrong number of trees")
    sizes = np.array([len(nodes) // NODE.itemsize for nodes in stored.nodes], np.int64)
    nodes = _by_tree(stored.nodes, NODE, sizes)
    class_counts = array_of(stored.class_counts, "<f8", state.outputs)
    calibration = array_of(stored.calibration, CALIBRATION, 1)
    chain: AnyChain
    if stored.entries is None:
        chain = Chain(nodes, _by_tree(stored.values, "<f8", sizes, state.outputs), sizes, class_counts, calibration)
    else:
        require(state.link == SHARES and trees == 1 and not stored.values, "a tree of this kind cannot be sparse")
        chain = SparseChain(_sparse_tree(nodes[0], stored.entries, state.outputs), class_counts, calibration)
    check_chain(chain, len(state.vocabulary.features))
    return chain


def _sparse_tree(nodes: NDArray[np.void], stored: StoredEntries, outputs: int) -> SparseTree:
    entries = len(stored.classes) // 2
    classes, weights = array_of(stored.classes, "<i2", entries), array_of(stored.weights, "<f8", entries)
    return SparseTree(nodes, array_of(stored.spans, "<i4", len(nodes), 2), classes, weights, outputs)


def _grower(chain: AnyChain, stored: StoredGrowth, state: ModelState) -> TreeGrower:
    if isinstance(chain, SparseChain):
        raise damaged("model", "a tree that is learning cannot be sparse")
    require(len(stored.slots) == len(chain.sizes), "a member has the wrong number of trees")
    used = np.array([len(slots) // SLOT.itemsize for slots in stored.slots], np.int64)
    growth = Growth(
        _by_tree(stored.steps, "<f4", chain.sizes, 2, state.outputs),
        _by_tree(stored.unrouted, "<f4", chain.sizes),
        _by_tree(stored.slots, SLOT, used),
        _by_tree(stored.candidates, CANDIDATE, used, stored.features_per_leaf),
        _by_tree(stored.bins, "<f4", used, stored.features_per_leaf, BINS, lanes_for(state.outputs)),
        used,
        array_of(stored.pace, PACE, 1),
    )
    check_growth(chain, growth, len(state.vocabulary.features))
    return TreeGrower(chain, growth)


def _by_tree(parts: list[bytes], dtype: DTypeLike, sizes: NDArray[np.int64], *shape: int) -> NDArray[Any]:
    return stacked([view_of(part, dtype, size, *shape) for part, size in zip(parts, sizes.tolist(), strict=True)])
