"""The settings that a running join takes from the served model. No Kafka call is made here."""

import msgspec

from streamwood.settings import DECISION_SETTINGS, JOIN_CHANGEABLE, ModelSettings
from streamwood_worker.roles.served import Served
from streamwood_worker.snapshots.adoption import ADDABLE


def as_served(settings: ModelSettings, served: Served | None) -> ModelSettings:
    """With what a command, or this worker's own threshold, has made of the served model's."""
    if served is None:
        return settings
    added = set(ADDABLE).intersection(served.model_version.setup.overruled)
    names = (*JOIN_CHANGEABLE, "ignore", *DECISION_SETTINGS, "positive_class", *added)
    return msgspec.structs.replace(settings, **{name: getattr(served.forest.settings, name) for name in names})
