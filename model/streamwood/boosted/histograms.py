"""Sums of the rows' gradients by bin, and the best split that they show.

An entry has lanes: the curvature of the loss, then its slopes. There are two lanes or eight, so that one instruction
adds a whole entry. Many classes share the seven slopes, as in SketchBoost.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamwood.arithmetic import mixed
from streamwood.boosted.bins import Binned
from streamwood.compiled import as_int, step, unsigned
from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_LEFT, MISSING_RIGHT

NARROW, WIDE = 2, 8

Floats = NDArray[np.float32]


class Offered(NamedTuple):
    """The features that one tree may use."""

    features: NDArray[np.int64]  # [offered]
    starts: NDArray[np.int64]  # [offered + 1]; each one's first entry in a histogram


class Split(NamedTuple):
    gain: float
    feature: int
    bin: int  # the last on the left; or the category that goes left
    missing: int


def _vector_adder(lanes: int) -> Callable[[Floats, int, Floats, int], None]:
    """numba would add the lanes one by one."""

    def typed(context: Any, sums: Any, at: Any, parts: Any, start: Any) -> Any:
        def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def vector(position: int) -> Any:
                data = target.make_array(signature.args[position])(target, builder, arguments[position]).data
                first = builder.gep(data, [arguments[position + 1]])
                return builder.bitcast(first, ir.VectorType(ir.FloatType(), lanes).as_pointer())

            total = builder.fadd(builder.load(vector(0), align=4), builder.load(vector(2), align=4))
            builder.store(total, vector(0), align=4)

        return types.void(sums, types.int64, parts, types.int64), generate

    return cast(Callable[[Floats, int, Floats, int], None], intrinsic(typed))


_add_narrow, _add_wide = _vector_adder(NARROW), _vector_adder(WIDE)


@step
def _add_entry(sums: Floats, at: int, parts: Floats, entry: int, lanes: int) -> None:
    if lanes == NARROW:
        _add_narrow(sums, at * NARROW, parts, entry * NARROW)
    else:
        _add_wide(sums, at * WIDE, parts, entry * WIDE)


@step
def fill(
    histogram: Floats, binned: Binned, offered: Offered, rows: NDArray[np.int32], entries: Floats, lanes: int
) -> None:
    for index in range(offered.starts[-1] * lanes):
        histogram[index] = 0
    for place in range(len(rows)):
        row = unsigned(rows[place])
        for index in range(len(offered.features)):
            at = offered.starts[index] + binned.by_row[row, unsigned(offered.features[index])]
            _add_entry(histogram, at, entries, as_int(row), lanes)


@step
def best_split(
    histogram: Floats,
    binned: Binned,
    offered: Offered,
    damping: float,
    lightest: float,
    cuts: int,
    key: int,
    sums: Floats,
    lanes: int,
) -> Split:
    """`sums` is working space for two entries. Each side must have the curvature `lightest`."""
    total, left = sums[0], sums[1]
    for lane in range(lanes):
        total[lane] = left[lane] = 0
    for entry in range(offered.starts[1]):
        _add_entry(total, as_int(0), histogram, entry, lanes)
    best = Split(0.0, as_int(LEAF), 0, as_int(MISSING_BOTH))
    if total[0] < 2 * lightest:
        return best
    unsplit = _score(total, left, damping, lanes)
    for index in range(len(offered.features)):
        feature, first = offered.features[index], offered.starts[index]
        count, categorical = binned.counts[feature], binned.categorical[feature]
        routed = histogram[(first + count) * lanes] > lightest / 4
        stride = 1 if categorical else 1 + count // cuts
        for missing_left in range(1 + (routed and not categorical)):
            for lane in range(lanes):
                left[lane] = histogram[(first + count) * lanes + lane] if missing_left else 0
            tried = mixed(key, index) % stride
            for position in range(count):
                if categorical:
                    for lane in range(lanes):
                        left[lane] = 0
                _add_entry(left, as_int(0), histogram, first + position, lanes)
                if position < tried and position < count - 1:
                    continue
                tried += stride
                if min(left[0], total[0] - left[0]) >= lightest:
                    gain = _score(total, left, damping, lanes) - unsplit
                    if gain > best.gain:
                        missing = MISSING_LEFT if missing_left else MISSING_RIGHT if routed else MISSING_BOTH
                        best = Split(gain, feature, position, missing)
    return best


@step
def _score(total: Floats, left: Floats, damping: float, lanes: int) -> float:
    """Twice what a Newton step on each side would take off the loss."""
    on_left = on_right = np.float32(0)
    for lane in range(1, lanes):
        on_left += left[lane] * left[lane]
        on_right += (total[lane] - left[lane]) * (total[lane] - left[lane])
    return float(np.float64(on_left / (left[0] + damping) + on_right / (total[0] - left[0] + damping)))
