"""Which features made a prediction: each split on the way is credited with the change in value that it caused."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel
from streamwood.members.chain import LOGITS, MEAN, SUM, AnyChain, Chain, SparseChain
from streamwood.members.voting import combine, mean_votes
from streamwood.trees.class_index import ClassIndex, class_index, class_share
from streamwood.trees.layout import LEAF
from streamwood.trees.walk import Forks, new_forks, push_children, right_share

_STEPS = (np.arange(16) + 0.5) / 16


class Shortcut(Protocol):
    """A chain that has a quicker way for most rows: see `boosted/routes.py`."""

    chain: Chain

    def add_changes(
        self, matrix: NDArray[np.float64], factor: float, changes: NDArray[np.float64]
    ) -> NDArray[np.intp]: ...


Explainable = Chain | ClassIndex | Shortcut


def explainable(chain: AnyChain) -> Explainable:
    """The chain's inner nodes must be summarised. This takes time, so keep the result."""
    return class_index(chain.tree) if isinstance(chain, SparseChain) else chain


def contributions(
    chains: Sequence[Explainable],
    divisors: Sequence[float],
    link: int,
    matrix: NDArray[np.float64],
    values: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Baselines [rows] and contributions [rows, features] that add up to the largest of each row's `values`.

    Each chain's vote is divided by its divisor: in a plain average, by the number of chains.
    """
    rows, outputs = values.shape
    start, changes = np.zeros((rows, outputs)), np.zeros((rows, matrix.shape[1], outputs))
    likeliest = values.argmax(axis=1)
    for chain, divisor in zip(chains, divisors, strict=True):
        if isinstance(chain, ClassIndex):
            start += 1 / divisor * chain.root
            _add_changes_of_class(chain, matrix, likeliest, 1 / divisor, new_forks(outputs), changes)
        elif isinstance(chain, Chain):
            factors = _factors(chain, link, matrix) / divisor
            start += factors[:, None] * chain.values[:, 0].sum(axis=0)
            _add_changes(chain, matrix, factors, new_forks(outputs), changes)
        else:
            whole = chain.chain
            factors = np.full(rows, (whole.calibration[0]["sharpness"] if link == LOGITS else 1.0) / divisor)
            if len(rest := chain.add_changes(matrix, factors[0], changes)):
                factors[rest], own = _factors(whole, link, matrix[rest]) / divisor, changes[rest]
                _add_changes(whole, matrix[rest], factors[rest], new_forks(outputs), own)
                changes[rest] = own
            start += factors[:, None] * whole.values[:, 0].sum(axis=0)
    chosen = (np.arange(outputs) == likeliest[:, None]).astype(np.float64)
    slopes = _mean_slopes(start, changes.sum(axis=1), chosen) if link == LOGITS else chosen
    credits = np.einsum("rfo,ro->rf", changes, slopes)
    credits[np.isnan(matrix) & (np.abs(credits) < 1e-12 * np.abs(values).max(axis=1, keepdims=True))] = 0.0
    baselines = (combine(start, link) * chosen).sum(axis=1)

    # Clipping, and the curve from logits to probability, leave a remainder: features share it by their size.
    remainders, sizes = values.max(axis=1) - baselines - credits.sum(axis=1), np.abs(credits).sum(axis=1)
    credits += np.abs(credits) * (remainders / np.where(sizes > 0, sizes, 1))[:, None]
    return np.where(sizes > 0, baselines, baselines + remainders), credits


def _factors(chain: Chain, link: int, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """By which its vote scales the sum of its trees' values."""
    return np.ones(len(matrix)) if link in (MEAN, SUM) else mean_votes([chain], link, matrix)[:, -1]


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


@kernel
def _add_changes_of_class(
    by_class: ClassIndex,
    matrix: NDArray[np.float64],
    labels: NDArray[np.intp],
    factor: float,
    forks: Forks,
    changes: NDArray[np.float64],
) -> None:
    """`_add_changes` for a sparse tree. Shares are explained one class at a time, so the others are left out."""
    nodes = by_class.tree.nodes
    for row in range(len(matrix)):
        label = labels[row]
        forks.nodes[0], forks.shares[0], pending = 0, 1.0, 1
        while pending:
            pending -= 1
            index, share = forks.nodes[pending], forks.shares[pending]
            feature, left = nodes[index]["feature"], as_int(nodes[index]["left"])
            if feature == LEAF:
                continue
            right = right_share(nodes, index, matrix[row], share, pending)
            pending = push_children(forks, pending, left, share, right)
            after = (1 - right) * class_share(by_class, left, label) if right < 1 else 0.0
            after += right * class_share(by_class, left + 1, label) if right > 0 else 0.0
            changes[row, feature, label] += factor * share * (after - class_share(by_class, index, label))
