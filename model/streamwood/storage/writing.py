"""A model becomes bytes, in the shape that `schema` gives. Equal models give equal bytes."""

from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import AnyChain, SparseChain, in_use
from streamwood.members.track import Track
from streamwood.online.growth import NODE_ARRAYS, SLOT_ARRAYS
from streamwood.online.learner import Learner
from streamwood.online.member import Member
from streamwood.online.model_state import ModelState
from streamwood.online.refit import Refit
from streamwood.online.tree_grower import TreeGrower
from streamwood.storage.envelope import seal
from streamwood.storage.formats import Body
from streamwood.storage.names import write_names
from streamwood.storage.withholding import EXTRA_IN_FILES, Form, filter_without_records, refit_without_records


def write_model(state: ModelState, form: Form, origin: Body | None) -> bytes:
    whole = form == "whole"
    bounds = state.outlier_filter if whole else filter_without_records(state.outlier_filter)
    extra = {key: value for key, value in state.extra.items() if whole or (form == "file" and key in EXTRA_IN_FILES)}
    settings = msgspec.to_builtins(state.settings, order="deterministic")
    body = {
        "record_rules": state.record_rules,
        "notations": msgspec.to_builtins(state.field_notations, order="deterministic"),
        "settings": msgspec.to_builtins(msgspec.convert(settings, type(state.settings))),  # 64 is stored as 64.0
        **write_names(state.vocabulary, state.classes, form),
        "members": [_member(member, whole) for member in state.members],
        "fence": {name: float(bounds[name][0]) for name in bounds.dtype.names or ()},
        "extra": extra,
        "shard_extras": sorted(state.shard_extras.items()) if whole else [],
        "delay": state.delay,
        "origin": origin,
    }
    return seal("model", body)


def _member(member: Member, whole: bool) -> Body:
    """A learner's candidate splits are values of single records."""
    errors = member.errors
    return {
        "index": member.index,
        "records": member.records,
        "chain": _chain(member.chain if whole else member.summarised_chain()),
        "learner": _learner(member.state) if isinstance(member.state, Learner) and whole else None,
        "timeline": asdict(member.timeline),
        "errors": (errors.count, errors.fingerprint, errors.last.tobytes()),
        "track": _track(member.track),
        "earlier": _chain(member.earlier) if whole and member.earlier is not None else None,
        "refit": member.refit and _refit(member.refit if whole else refit_without_records(member.refit)),
    }


def _refit(refit: Refit) -> Body:
    return {
        "schedule": asdict(refit.schedule),
        "sample": (refit.sample.size, refit.sample.width, _view(refit.sample.rows)),
        "chain": None if refit.chain is None else _chain(refit.chain),
        "earlier": None if refit.earlier is None else _chain(refit.earlier),
        "tracks": list(map(_track, refit.tracks)) or None,
        "rounded_from": refit.rounded_from,
        "care": refit.care,
        "looseness": refit.looseness,
        "owners": (refit.sample.owners.shape[1], _view(refit.sample.owners[: refit.sample.size])),
    }


def _track(track: Track) -> tuple[int, memoryview]:
    return track.count, _view(track.last)


def _learner(learner: Learner) -> Body:
    spare = learner.spare
    return {
        "growth": _growth(learner.main),
        "spare": None if spare is None else (_chain(spare.chain), _growth(spare)),
        "watch": [array.tobytes() for array in learner.watch],
    }


def _chain(chain: AnyChain) -> Body:
    if isinstance(chain, SparseChain):
        tree = chain.tree
        entries = {"spans": _view(tree.spans), "classes": _view(tree.classes), "weights": _view(tree.weights)}
        trees: Body = {"nodes": [_view(tree.nodes)], "values": [], "entries": entries}
    else:
        trees = {"nodes": _by_tree(chain.nodes, chain.sizes), "values": _by_tree(chain.values, chain.sizes)}
    return {**trees, "class_counts": chain.class_counts.tobytes(), "calibration": chain.calibration.tobytes()}


def _growth(grower: TreeGrower) -> Body:
    growth = grower.growth
    return {
        "features_per_leaf": growth.candidates.shape[2],
        **{name: _by_tree(getattr(growth, name), grower.chain.sizes) for name in NODE_ARRAYS},
        **{name: _by_tree(getattr(growth, name), growth.slots_used) for name in SLOT_ARRAYS},
        "pace": growth.pace.tobytes(),
    }


def _by_tree(array: NDArray[Any], sizes: NDArray[np.int64]) -> list[memoryview]:
    return list(map(_view, in_use(array, sizes)))


def _view(array: NDArray[Any]) -> memoryview:
    """The envelope does the copying."""
    return array.reshape(-1).view(np.uint8).data
