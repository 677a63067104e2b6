"""scikit-learn estimators. They need the extra `sklearn`."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from streamwood.errors import StreamwoodError
from streamwood.exact.options import FitOptions
from streamwood.forest import Forest
from streamwood.records.inputs import columns_of

__all__ = ["ExactForestClassifier", "ExactForestRegressor", "StreamForestClassifier", "StreamForestRegressor"]

_WEIGHT = "weight"


class _Columns(dict[str, NDArray[Any]]):
    """The least that a forest takes for a data frame."""

    @property
    def columns(self) -> list[str]:
        return list(self)


class _Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    """Fields are named by position and classes by index, so no name or label of the user's has a special meaning."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _teach(self, forest: Forest, rows: _Columns, targets: NDArray[Any], options: dict[str, Any]) -> None: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, sample_weight, first=True)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        check_is_fitted(self)
        shares = self._forest.importances()
        return np.array([shares.get(f"column{number}", 0.0) for number in range(self.n_features_in_)])

    def _learn(self, X: Any, y: Any, sample_weight: Any, first: bool, classes: Any = None) -> Self:
        validate_data(self, X if hasattr(X, "columns") else "no_validation", y, skip_check_array=True, reset=first)
        rows = self._rows(X, reset=first)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(rows["column0"], y, sample_weight)
        if sample_weight is not None:
            rows[_WEIGHT] = column_or_1d(check_array(sample_weight, ensure_2d=False, ensure_non_negative=True))
            if not rows[_WEIGHT].any():
                raise StreamwoodError("Every sample weight is zero. Give at least one above zero.")
        targets = self._class_indices(y, classes, first) if is_classifier(self) else y.astype(np.float64)

        settings = self.get_params()
        options = {name: settings.pop(name) for name in FitOptions.__struct_fields__ if name in settings}
        forest = self._new_forest(**settings) if first else self._forest
        self._teach(forest, rows, targets, options)
        self._forest: Forest = forest
        return self

    def _new_forest(self, random_state: Any, n_jobs: int | None, **settings: Any) -> Forest:
        seed = random_state if isinstance(random_state, int) else check_random_state(random_state).randint(2**31 - 1)
        task: Any = "classification" if is_classifier(self) else "regression"
        return Forest("y", task, threads=effective_n_jobs(n_jobs), weight_field=_WEIGHT, seed=seed, **settings)

    def _class_indices(self, y: NDArray[Any], classes: Any, first: bool) -> NDArray[np.intp]:
        check_classification_targets(y)
        known = np.unique(y if classes is None else classes) if first or classes is not None else self.classes_
        if not first and not np.array_equal(known, self.classes_):
            raise StreamwoodError(f"classes={classes} is not the same as on the first call, {self.classes_}.")
        if len(unknown := np.setdiff1d(y, known)):
            raise StreamwoodError(f"y holds the new classes {unknown}. Give all classes to the first partial_fit.")
        self.classes_: NDArray[Any] = known
        return np.searchsorted(known, y)

    def _rows(self, X: Any, reset: bool = False) -> _Columns:
        """A data frame keeps its text and dates; anything else must be numeric."""
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True, reset=reset)
        else:
            X = validate_data(self, X, ensure_all_finite="allow-nan", reset=reset)
        return _Columns({f"column{number}": column for number, column in enumerate(columns_of(X).values())})


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        seen = self._forest.predict_proba(self._rows(X))
        probabilities = np.zeros((len(seen), len(self.classes_)))
        probabilities[:, np.array(self._forest.classes)] = seen
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.take(self.classes_, likeliest)  # type: ignore[no-any-return]


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._forest.predict(self._rows(X))


class _Stream(_Estimator):
    def __init__(
        self,
        trees: int = 30,
        *,
        ensemble: str = "boosting",
        max_depth: int | None = None,
        max_features: str | float | None = None,
        model_memory_mb: float = 64.0,
        random_state: Any = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.ensemble = ensemble
        self.max_depth = max_depth
        self.max_features = max_features
        self.model_memory_mb = model_memory_mb
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _teach(self, forest: Forest, rows: _Columns, targets: NDArray[Any], options: dict[str, Any]) -> None:
        forest.learn(rows, targets)


class _Exact(_Estimator):
    def __init__(
        self,
        trees: int = 30,
        *,
        single_tree: bool = False,
        criterion: str | None = None,
        max_depth: int | None = None,
        max_features: str | float | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        bootstrap: bool = True,
        sample_size: float = 1.0,
        random_state: Any = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.single_tree = single_tree
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.bootstrap = bootstrap
        self.sample_size = sample_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _teach(self, forest: Forest, rows: _Columns, targets: NDArray[Any], options: dict[str, Any]) -> None:
        self.report_ = forest.fit(rows, targets, **options)


class StreamForestClassifier(_Classifier, _Stream):
    """Hoeffding trees for classes. `fit` is one pass over the rows, in order."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        return self._learn(X, y, sample_weight, first=not hasattr(self, "_forest"), classes=classes)


class StreamForestRegressor(_Regressor, _Stream):
    """Hoeffding trees for a number. `fit` is one pass over the rows, in order."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, sample_weight, first=not hasattr(self, "_forest"))


class ExactForestClassifier(_Classifier, _Exact):
    """A random forest of exact trees for classes, or one such tree."""


class ExactForestRegressor(_Regressor, _Exact):
    """A random forest of exact trees for a number, or one such tree."""
