"""What River's evaluation asks of a model, beyond `learn_one` and `predict_one`. River is never imported."""

import sys
from functools import cache

from streamwood.settings import ModelSettings


class RiverHooks:
    _settings: ModelSettings
    _supervised = True

    @property
    def _last_step(self) -> object:
        """River's metrics take only its own classifiers and regressors, but judge a pipeline by this attribute."""
        if "river.base" not in sys.modules:
            raise AttributeError("_last_step")
        return _stand_in("Classifier" if self._settings.task == "classification" else "Regressor")


@cache
def _stand_in(kind: str) -> object:
    base = getattr(sys.modules["river.base"], kind)
    return type(kind, (base,), dict.fromkeys(base.__abstractmethods__))()
