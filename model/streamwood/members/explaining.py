"""Which features made a prediction: each split on the way is credited with the change in value that it caused."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel
from streamwood.members.chain import LOGITS, MEAN, SUM, Chain
from streamwood.members.voting import combine, mean_votes
from streamwood.trees.layout import LEAF
from streamwood.trees.walk import Forks, new_forks, push_children, right_share

_STEPS = (np.arange(16) + 0.5) / 16


def contributions(
    chains: Sequence[Chain], link: int, matrix: NDArray[np.float64], values: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Baselines [rows] and contributions [rows, features] that add up to the largest of each row's `values`.

    The chains' inner nodes must be summarised.
    """
    rows, outputs = values.shape
    start, changes = np.zeros((rows, outputs)), np.zeros((rows, matrix.shape[1], outputs))
    for chain in chains:
        factors = (np.ones(rows) if link in (MEAN, SUM) else mean_votes([chain], link, matrix)[:, -1]) / len(chains)
        start += factors[:, None] * chain.values[:, 0].sum(axis=0)
        _add_changes(chain, matrix, factors, new_forks(outputs), changes)
    chosen = np.eye(outputs)[values.argmax(axis=1)]
    slopes = _mean_slopes(start, changes.sum(axis=1), chosen) if link == LOGITS else chosen
    credits = np.einsum("rfo,ro->rf", changes, slopes)
    credits[np.isnan(matrix) & (np.abs(credits) < 1e-12 * np.abs(values).max(axis=1, keepdims=True))] = 0.0
    baselines = (combine(start, link) * chosen).sum(axis=1)

    # Clipping, and the curve from logits to probability, leave a remainder: features share it by their size.
    remainders, sizes = values.max(axis=1) - baselines - credits.sum(axis=1), np.abs(credits).sum(axis=1)
    credits += np.abs(credits) * (remainders / np.where(sizes > 0, sizes, 1))[:, None]
    return np.where(sizes > 0, baselines, baselines + remainders), credits


def _mean_slopes(
    start: NDArray[np.float64], change: NDArray[np.float64], chosen: NDArray[np.float64]
) -> NDArray[np.float64]:
    """How the chosen class's probability moves with each logit, averaged along the way (integrated gradients)."""
    probabilities = combine(start + _STEPS[:, None, None] * change, LOGITS)
    own = (probabilities * chosen).sum(axis=2, keepdims=True)
    return (own * (chosen - probabilities)).mean(axis=0)  # type: ignore[no-any-return]


@kernel
def _add_changes(
    chain: Chain,
    matrix: NDArray[np.float64],
    factors: NDArray[np.float64],
    forks: Forks,
    changes: NDArray[np.float64],
) -> None:
    for tree in range(len(chain.sizes)):
        nodes, values = chain.nodes[tree], chain.values[tree]
        for row in range(len(matrix)):
            forks.nodes[0], forks.shares[0], pending = 0, 1.0, 1
            while pending:
                pending -= 1
                index, share = forks.nodes[pending], forks.shares[pending]
                feature, left = nodes[index]["feature"], nodes[index]["left"]
                if feature == LEAF:
                    continue
                right = right_share(nodes, index, matrix[row], share, pending)
                pending = push_children(forks, pending, left, share, right)
                for output in range(values.shape[1]):
                    after = (1 - right) * values[left, output] + right * values[left + 1, output]
                    changes[row, feature, output] += factors[row] * share * (after - values[index, output])
