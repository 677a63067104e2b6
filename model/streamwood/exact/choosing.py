"""Which kind of forest `fit` grows: a boosted one, unless something is asked for that only exact trees have."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numba

from streamwood.ensemble import Ensemble
from streamwood.ensemble.table import TrainingTable
from streamwood.errors import StreamwoodError
from streamwood.exact.bagging import check_sample_size
from streamwood.exact.boosted_forest import fit_boosted, try_boosted
from streamwood.exact.fitting import FitReport, exact_settings, fit_exact, try_exact
from streamwood.exact.options import FitOptions
from streamwood.exact.order import possible_orders
from streamwood.online.budget import refits
from streamwood.settings import ModelSettings


def fit_settings(settings: ModelSettings, options: FitOptions | None) -> ModelSettings:
    """The settings of the fitted model. `options` is None if none was given. Call this before any long work."""
    limits_trees = settings.max_depth is not None or settings.max_features is not None
    if options is None and not limits_trees and refits(settings):
        return settings.model_settings()
    return exact_settings(settings, options or FitOptions())


def fit_table(
    table: TrainingTable,
    options: FitOptions | None,
    threads: int | None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Ensemble, FitReport]:
    """Fit a table that was read with `fit_settings`, after a trial on its latest rows.

    `threads` is every core that this process may use, if None. `progress` hears how many of how many steps are done.
    """
    settings, threads = table.state.settings, threads or numba.config.NUMBA_DEFAULT_NUM_THREADS
    if not (table.weights > 0).any():
        raise StreamwoodError(
            f"No row has a usable {settings.target!r} and a weight above zero, so nothing was fitted."
        )
    if not len(table.categorical):
        raise StreamwoodError("The rows have no field to learn from. Check the settings features and ignore.")
    options, boosts = options or FitOptions(), settings.ensemble == "boosting"
    classifies = settings.task == "classification"
    if not options.single_tree:
        check_sample_size(options, len(table.targets))
    possible = possible_orders(table)
    orders = [order for order in possible if len(order.split()[1])]

    def stage(number: int) -> Callable[[int, int], None]:
        return lambda done, total: progress(number * total + done, (len(orders) + 1) * total)

    attempt = try_boosted if boosts else partial(try_exact, options)
    trials = {
        order.date_field: attempt(*table.split(*order.split()), threads, stage(number))
        for number, order in enumerate(orders)
    }
    # Where the order is in doubt, the worse score is the one that cannot flatter.
    field = max(trials, key=lambda own: -trials[own].accuracy if classifies else trials[own].rmse, default=None)
    trial, last = trials.get(field), stage(len(orders))
    by_date = orders[0] if field is not None and len(orders) == 1 else None
    forest, report = (
        fit_boosted(table, threads, last, trial, by_date) if boosts else fit_exact(table, options, threads, last, trial)
    )
    report = replace(
        report, shuffled_accuracy=report.accuracy, shuffled_rmse=report.rmse, sorted_by_target=not possible
    )
    if trial is None:
        return forest, report
    report = replace(report, validation="held_out", latest_rows=len(trial.truth), date_field=field)
    return forest, replace(report, accuracy=trial.accuracy) if classifies else replace(report, rmse=trial.rmse)
