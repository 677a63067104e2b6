"""The vote of a whole forest on one row, in one compiled call: what `mean_votes`, `blended` and `combine` give.

Handing numba dozens of arrays takes longer than the walks do. So it gets one table of their addresses.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamwood.compiled import brief_kernel, kernel
from streamwood.members.chain import CALIBRATION, LOGITS, SHARES, Chain
from streamwood.members.stacking import StackWeights
from streamwood.members.voting import Ballot, cast_vote, normalise
from streamwood.trees.layout import NODE
from streamwood.trees.walk import FORKS, Forks

_VOTER = np.dtype(
    [
        *((name, "u8") for name in Chain._fields),
        ("trees", "i8"),
        ("capacity", "i8"),
        ("weight", "f8"),
    ]
)


class Poll:
    """It holds the chains, so that the addresses stay good. Make another after learning."""

    def __init__(self, members: Sequence[Chain], refitted: Chain | None, blend: StackWeights | None, link: int) -> None:
        self._chains = [*members, *([refitted] if refitted and blend else [])]
        self._voters = np.zeros(len(self._chains), _VOTER)
        for index, chain in enumerate(self._chains):
            assert chain.nodes.flags.c_contiguous and chain.values.flags.c_contiguous and chain.values.dtype == float
            _enter(chain, self._voters, index)
        if blend:
            self._voters["weight"] = [*blend.members, blend.refitted][: len(self._chains)]
        self._outputs = len(members[0].class_counts)
        self._terms = link, len(members), blend is not None, blend.base if blend else 0.0

    def vote(self, row: NDArray[np.float64]) -> NDArray[np.float64]:
        """The prediction or the probabilities, and then the members' mean claim of the error."""
        total = np.zeros(self._outputs + 1)
        _poll(self._voters, *self._terms, row, total)
        return total


def _pointer(context: Any, address: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], target.get_value_type(types.voidptr))

    return types.voidptr(address), generate


_at = cast(Callable[[Any], Any], intrinsic(_pointer))
_array = cast(Callable[..., Any], numba.carray)


@kernel
def _enter(chain: Chain, voters: NDArray[np.void], index: int) -> None:
    voter = voters[index]
    voter["nodes"], voter["values"] = chain.nodes.ctypes.data, chain.values.ctypes.data
    voter["sizes"], voter["class_counts"] = chain.sizes.ctypes.data, chain.class_counts.ctypes.data
    voter["calibration"] = chain.calibration.ctypes.data
    voter["trees"], voter["capacity"] = chain.nodes.shape


@brief_kernel
def _poll(
    voters: NDArray[np.void],
    link: int,
    members: int,
    is_blended: bool,
    base_weight: float,
    row: NDArray[np.float64],
    total: NDArray[np.float64],
) -> None:
    outputs, trees = len(total) - 1, 0
    for index in range(len(voters)):
        trees = max(trees, voters[index]["trees"])
    forks = Forks(np.empty(FORKS, np.int64), np.empty(FORKS), np.empty(outputs), np.empty(1))
    ballot, vote = Ballot(np.empty(trees, np.int64), np.empty(outputs), forks), np.empty(outputs + 1)
    classifies, origin = link in (SHARES, LOGITS), 0.0
    for index in range(len(voters)):
        voter = voters[index]
        chain = Chain(
            _array(_at(voter["nodes"]), (voter["trees"], voter["capacity"]), NODE),
            _array(_at(voter["values"]), (voter["trees"], voter["capacity"], outputs), np.float64),
            _array(_at(voter["sizes"]), (voter["trees"],), np.int64),
            _array(_at(voter["class_counts"]), (outputs,), np.float64),
            _array(_at(voter["calibration"]), (1,), CALIBRATION),
        )
        weight = voter["weight"] if is_blended else 1.0
        cast_vote(chain, link, row, 0.0, ballot, vote, outputs)
        if index == 0 and is_blended and not classifies:
            origin = vote[0]
        for output in range(outputs):
            part = weight * (vote[output] - origin)
            total[output] += part if index < members else part + base_weight * (chain.values[0, 0, output] - origin)
        total[outputs] += vote[outputs] if index < members else 0.0
    for output in range(outputs):
        total[output] = total[output] + origin if is_blended else total[output] / members
    total[outputs] /= members
    if classifies:
        normalise(total[:outputs], link == LOGITS)
