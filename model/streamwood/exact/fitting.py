"""From a table to a model: grow the trees, prune them, and judge them on rows that they did not see."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from streamwood.boosted.boosting import Labelled
from streamwood.ensemble import Ensemble
from streamwood.ensemble.table import TrainingTable
from streamwood.errors import SettingsError
from streamwood.exact.bagging import FOLDS, BaggedGrower, Grown, HeldOut, held_out_predictions
from streamwood.exact.cart import TreeSample
from streamwood.exact.criteria import CRITERIA
from streamwood.exact.options import LARGEST_COUNT, FitOptions
from streamwood.exact.ranks import rank_columns
from streamwood.exact.splits import CartRules
from streamwood.exact.trial import Trial
from streamwood.online.rules import MAX_DEPTH
from streamwood.settings import ModelSettings
from streamwood.trees.pruning import choose_alpha, prune
from streamwood.trees.sparse import AnyTree

CRITERIA_BY_TASK = {"classification": ("gini", "entropy"), "regression": ("variance", "std")}  # the default first
MAX_FEATURES_BY_TASK: dict[str, Literal["sqrt"] | float] = {"classification": "sqrt", "regression": 0.5}
_MOST_TRIED = 30  # trees in a trial. More would raise its score by next to nothing


@dataclass(frozen=True)
class FitReport:
    """How a fit went. The score is that of a model which was fitted in the same way, without the scored rows."""

    rows: int
    validation: Literal["out_of_bag", "cross_validation", "held_out"]
    accuracy: float | None  # None for regression, or if there were too few rows to leave any out
    rmse: float | None
    ccp_alpha: float  # as given, or as chosen
    latest_rows: int = 0  # how many the score is from. If 0, it is from rows that were left out at random
    date_field: str | None = None  # what made them the latest. If None, their place in the file
    sorted_by_target: bool = False  # and without dates, so that no rows are the latest
    shuffled_accuracy: float | None = None  # on rows that were left out at random, which flatters a time series
    shuffled_rmse: float | None = None


def exact_settings(settings: ModelSettings, options: FitOptions) -> ModelSettings:
    """The settings of the fitted model. Checks the options against the task, so call it before any long work."""
    allowed = CRITERIA_BY_TASK[settings.task]
    if options.criterion not in (None, *allowed):
        raise SettingsError(
            f"The criterion {options.criterion} is not for {settings.task}. Give {' or '.join(allowed)}."
        )
    trees = 1 if options.single_tree else settings.trees
    return msgspec.structs.replace(settings.model_settings(), ensemble="bagging", trees=trees)


def fit_exact(
    table: TrainingTable,
    options: FitOptions,
    threads: int,
    progress: Callable[[int, int], None],
    trial: Trial | None,
) -> tuple[Ensemble, FitReport]:
    """Fit a table that was read with `exact_settings`. The report is of rows that were left out at random.

    `progress` hears how many of how many trees are grown. Intervals are as wide as those rows or the `trial` ask for:
    the first flatter a time series, and the second has few rows.
    """
    settings = table.state.settings
    trees, report, scored = _grow(table, options, threads, progress, scoring=True)
    errors = [np.abs(own.truth - own.predictions) for own in (trial, scored) if own and settings.task == "regression"]
    wider = max(errors, key=lambda own: float(np.quantile(own, settings.interval_level)), default=None)
    return Ensemble.of_trees(table, trees, wider), report


def try_exact(
    options: FitOptions, table: TrainingTable, asked: Labelled, threads: int, progress: Callable[[int, int], None]
) -> Trial:
    if isinstance(options.sample_size, int):
        options = msgspec.structs.replace(options, sample_size=min(options.sample_size, len(table.targets)))
    trees, _, _ = _grow(table, options, threads, progress, scoring=False)
    grown = [Grown(tree, np.ones(len(asked.targets), np.bool_)) for tree in trees]
    whole = TreeSample(asked.targets, asked.weights, max(len(table.classes), 1))
    with ThreadPoolExecutor(threads) as pool:
        answered = held_out_predictions(grown, asked.matrix, whole, bool(table.classes), pool, threads)
    return Trial(asked.targets, answered.predictions)


def _grow(
    table: TrainingTable, options: FitOptions, threads: int, progress: Callable[[int, int], None], scoring: bool
) -> tuple[list[AnyTree], FitReport, Trial | None]:
    """The pruned trees, and how they did on the rows that they had not seen."""
    settings = table.state.settings
    classifies = settings.task == "classification"
    whole = TreeSample(
        np.array(table.targets, np.float64), np.array(table.weights, np.float64), max(len(table.classes), 1)
    )
    if options.single_tree:
        options = msgspec.structs.replace(options, bootstrap=False, sample_size=1.0)
    rules = _rules(settings, options, len(table.categorical))
    grower = BaggedGrower(rank_columns(table.matrix, table.categorical), whole, rules, options, settings.seed)

    count = settings.trees if scoring else min(settings.trees, _MOST_TRIED)
    # Where every tree learns from every row, other trees are grown just to be judged.
    can_fold = not grower.leaves_rows_out and len(whole.targets) >= FOLDS
    folded = max(count, FOLDS) if can_fold and (scoring or options.ccp_alpha == "auto") else 0
    pool = ThreadPoolExecutor(threads)
    try:
        jobs = [pool.submit(grower.bagged, number) for number in range(count)]
        jobs += [pool.submit(grower.folded, number) for number in range(folded)]
        for done, job in enumerate(jobs, start=1):
            job.result()
            progress(done, len(jobs))
        grown = [job.result() for job in jobs]
        judged = slice(-folded, None)  # all of them, if none is folded

        def held_out(trees: list[AnyTree]) -> HeldOut:
            pairs = [Grown(tree, each.unseen) for tree, each in zip(trees, grown[judged], strict=True)]
            return held_out_predictions(pairs, table.matrix, whole, classifies, pool, threads)

        def loss(trees: list[AnyTree]) -> float:
            rows, _, errors = held_out(trees)
            return float(whole.weights[rows] @ errors)

        alpha = options.ccp_alpha
        if alpha == "auto":
            alpha = choose_alpha([each.tree for each in grown[judged]], loss)
        trees = list(pool.map(prune, (each.tree for each in grown), [alpha] * len(grown)))
        scored = None
        if scoring and len((unseen := held_out(trees[judged])).rows):
            scored = Trial(whole.targets[unseen.rows], unseen.predictions)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the whole forest

    report = FitReport(
        rows=len(whole.targets),
        validation="out_of_bag" if grower.leaves_rows_out else "cross_validation",
        accuracy=scored.accuracy if scored and classifies else None,
        rmse=scored.rmse if scored and not classifies else None,
        ccp_alpha=alpha,
    )
    return trees[:count], report, scored


def _rules(settings: ModelSettings, options: FitOptions, features: int) -> CartRules:
    if settings.max_features is None:
        default = 1.0 if options.single_tree else MAX_FEATURES_BY_TASK[settings.task]
        settings = msgspec.structs.replace(settings, max_features=default)
    return CartRules(
        criterion=CRITERIA[options.criterion or CRITERIA_BY_TASK[settings.task][0]],
        max_features=settings.features_per_leaf(features),
        max_depth=min(settings.max_depth or MAX_DEPTH, MAX_DEPTH),
        min_samples_split=options.min_samples_split,
        min_samples_leaf=options.min_samples_leaf,
        max_leaf_nodes=options.max_leaf_nodes or LARGEST_COUNT,
        min_impurity_decrease=float(options.min_impurity_decrease),
    )
