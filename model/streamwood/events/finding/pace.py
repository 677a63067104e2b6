"""Which events are kept while they wait, where there is no room for all: a token bucket that runs on event time."""

import numpy as np
from msgspec import Struct

from streamwood.compiled import kernel
from streamwood.events.arrays import Flags, Numbers
from streamwood.events.times import NO_TIME


class Allowance(Struct):
    spent: float = 0.0
    time: int = NO_TIME

    def admit(self, moments: Numbers, costs: Numbers, room: int, wait: int) -> Flags:
        """Those of one wait cost about `room` at most. An event's own cost does not bear on its chance."""
        admitted = np.zeros(len(costs), np.bool_)
        self.spent, self.time = _admit(self.spent, self.time, moments, costs, room / 2, wait, admitted)
        return admitted


@kernel
def _admit(
    spent: float, time: int, moments: Numbers, costs: Numbers, bucket: float, wait: int, admitted: Flags
) -> tuple[float, int]:
    for event in range(len(costs)):
        if costs[event]:
            spent, time = max(spent - bucket * max(moments[event] - time, 0) / wait, 0.0), moments[event]
            admitted[event] = spent < bucket
            spent += costs[event] * admitted[event]
    return spent, time
