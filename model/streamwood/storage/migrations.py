"""Bring what an earlier release stored up to the current format, one format at a time."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamwood.storage.envelope import damaged
from streamwood.storage.formats import FORMATS, Body, Format

Recast = Callable[[str, bytes], bytes]  # an array's bytes, given the name of its dtype


def migrate_model(body: Body, version: int) -> None:
    """In place. The body has not been checked yet, so it may hold anything."""
    try:
        for older, newer in pairwise(_formats_from(version)):
            newer.convert(body)
            for member in body["members"]:
                _recast_member(member, partial(_recast, older, newer))
        body["settings"] = migrated_settings(body["settings"], version)
        for member in body["members"]:
            for each in _formats_from(version):
                member["timeline"] = {**each.timeline, **member["timeline"]}
    except (LookupError, AttributeError, TypeError, ValueError):
        raise damaged("model", f"it does not have the shape of format {version}") from None


def migrated_settings(settings: Mapping[str, Any], version: int) -> dict[str, Any]:
    """With a value for every setting, so that none can fall to a default that the model was not trained with."""
    for each in _formats_from(version):
        settings = {**each.settings, **settings}
    return dict(settings)


def _formats_from(version: int) -> list[Format]:
    return [FORMATS[number] for number in sorted(FORMATS) if number >= version]


def _recast_member(member: Body, recast: Recast) -> None:
    refit = member["refit"] or {}
    chains, growths = [member["chain"], member["earlier"], refit.get("chain"), refit.get("earlier")], []
    if (learner := member["learner"]) is not None:
        learner["watch"] = list(map(recast, ("window", "window", "tolerance"), learner["watch"]))
        growths.append(learner["growth"])
        if learner["spare"] is not None:
            chains.append(learner["spare"][0])
            growths.append(learner["spare"][1])
    for chain in filter(None, chains):
        chain["nodes"] = [recast("node", tree) for tree in chain["nodes"]]
        chain["calibration"] = recast("calibration", chain["calibration"])
    for growth in growths:
        growth["slots"] = [recast("slot", tree) for tree in growth["slots"]]
        growth["candidates"] = [recast("candidate", tree) for tree in growth["candidates"]]
        growth["pace"] = recast("pace", growth["pace"])


def _recast(older: Format, newer: Format, dtype: str, data: bytes) -> bytes:
    """Fields are carried over by name."""
    if older.dtypes[dtype] == newer.dtypes[dtype]:
        return data
    old = np.frombuffer(data, older.dtypes[dtype])
    new = np.zeros(len(old), newer.dtypes[dtype])
    for name in new.dtype.names or ():
        new[name] = old[name] if name in (old.dtype.names or ()) else newer.new_fields[dtype, name]
    return new.tobytes()
