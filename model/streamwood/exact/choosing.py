"""Which kind of forest `fit` grows: a boosted one, unless something is asked for that only exact trees have."""

from collections.abc import Callable

import numba

from streamwood.ensemble import Ensemble
from streamwood.ensemble.table import Table
from streamwood.errors import StreamwoodError
from streamwood.exact.boosted_forest import fit_boosted
from streamwood.exact.fitting import FitReport, exact_settings, fit_exact
from streamwood.exact.options import FitOptions
from streamwood.online.budget import refits
from streamwood.settings import ModelSettings


def fit_settings(settings: ModelSettings, options: FitOptions | None) -> ModelSettings:
    """The settings of the fitted model. `options` is None if none was given. Call this before any long work."""
    limits_trees = settings.max_depth is not None or settings.max_features is not None
    if options is None and not limits_trees and refits(settings):
        return settings.model_settings()
    return exact_settings(settings, options or FitOptions())


def fit_table(
    table: Table,
    options: FitOptions | None,
    threads: int | None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Ensemble, FitReport]:
    """Fit a table that was read with `fit_settings`.

    `threads` is every core that this process may use, if None. `progress` hears how many of how many steps are done.
    """
    settings, threads = table.contents.settings, threads or numba.config.NUMBA_DEFAULT_NUM_THREADS
    if not (table.weights > 0).any():
        raise StreamwoodError(
            f"No row has a usable {settings.target!r} and a weight above zero, so nothing was fitted."
        )
    if not len(table.categorical):
        raise StreamwoodError("The rows have no field to learn from. Check the settings features and ignore.")
    if settings.ensemble == "boosting":
        return fit_boosted(table, threads, progress)
    return fit_exact(table, options or FitOptions(), threads, progress)
