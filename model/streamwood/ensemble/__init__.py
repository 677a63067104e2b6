"""A whole forest or one shard of it: teaching it, asking it and describing it."""

from streamwood.ensemble.ensemble import Ensemble, warm_up

__all__ = ["Ensemble", "warm_up"]
