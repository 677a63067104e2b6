"""The public face of a model. docs/python.md is its reference; whatever is public here must keep working."""

import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.cautions import look_ahead, opened, warn_of_doubts, warn_of_fields, warn_of_rejected
from streamwood.ensemble import Ensemble
from streamwood.ensemble.describe import Node, describe_nodes
from streamwood.ensemble.one_by_one import OneByOne
from streamwood.ensemble.table import TrainingTable
from streamwood.ensemble.warnings import Doubt
from streamwood.envelopes.opening import Use
from streamwood.errors import RecordError, SettingsError, StreamwoodError
from streamwood.events.join import Join
from streamwood.events.losses import losses
from streamwood.events.replay import Replay, Replayed
from streamwood.events.waiting import WaitingRecords
from streamwood.exact.choosing import fit_settings, fit_table
from streamwood.exact.fitting import FitReport
from streamwood.exact.options import FitOptions
from streamwood.queued import LearnQueue
from streamwood.records import inputs
from streamwood.records.columnar import ColumnarRecords
from streamwood.records.decoder import Records
from streamwood.records.inputs import Data, Targets
from streamwood.records.threshold import answered_classes
from streamwood.replaying import ReplayResult, in_batches, result_of, save, source_batches, with_features
from streamwood.results import RESTARTED, Label, LearnResult, Predictions, joined_predictions
from streamwood.river_hooks import RiverHooks
from streamwood.settings import ModelSettings, Task
from streamwood.storage.envelope import format_of
from streamwood.storage.migrations import migrated_settings
from streamwood.trees.pruning import PruningStep, WeakestLinks, choose_alpha, prune, squared_errors
from streamwood.trees.sparse import AnyTree

_WHILE_LEARNING = ("one_class",)  # not warned of by the calls for one record: every stream begins so


class Forest(RiverHooks):
    """A forest that predicts the field `target`. `settings` are the model settings of docs/settings.md.

    >>> forest = Forest("late", "classification")
    >>> forest.learn([{"km": km, "late": km > 50} for km in list(range(100)) * 5])
    500
    >>> forest.predict_one({"km": 90})
    True
    """

    def __init__(self, target: str, task: Task, *, threads: int | None = None, **settings: Any) -> None:
        self._settings = ModelSettings.parse({"target": target, "task": task, **_plain(settings)})
        if self._settings.budget and not self._settings.label_wait:
            raise SettingsError(
                "A budget follows the predictions that were given, and only replay keeps those. Set label_wait too, "
                "or give a threshold."
            )
        self._adopt(Ensemble(self._settings), threads)

    def _adopt(self, ensemble: Ensemble, threads: int | None) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise SettingsError(f"threads is {threads!r}. Give 1 or more.")
        self._queue, self._threads = LearnQueue(ensemble, _warn_of_result), threads
        self._join: Join | None = None  # read from the model when it is first asked
        self._waiting = WaitingRecords.taken_from(ensemble.state.extra)
        self._told: set[str] = set()  # of its fields
        ensemble.threads = threads or 1

    @property
    def _ensemble(self) -> Ensemble:
        return self._queue.learned()

    def __repr__(self) -> str:
        return f"<Forest for {self._settings.target!r}: {self._ensemble.settings.trees} trees, {self._settings.task}>"

    # Learning

    def learn(self, data: Data, y: Targets | None = None) -> int:
        """Learn the rows in order, on top of what is known. Returns how many were learned; warns of unusable ones."""
        self._refuse_history("learn")
        state, before = self._ensemble.state, self._ensemble.records_learned
        rows = self._labelled(data, y, self._settings, state.extra)
        if not before or isinstance(rows, ColumnarRecords):  # later dicts are read as a topic's are
            state.notations.take_in(look_ahead(rows, self._settings, state.record_rules, state.field_notations))
        unused = len(state.vocabulary.unused)
        result = self._ensemble.learn(rows)
        warn_of_rejected(result.rejected.values())
        # A look at every field costs more than a short call does.
        if self._ensemble.records_learned.bit_length() > before.bit_length() or len(state.vocabulary.unused) > unused:
            warn_of_fields(self._ensemble, self._told)
        if result.restarts:
            warnings.warn(RESTARTED, stacklevel=2)
        if result.unlabelled and not len(result.outcomes.rows):
            warnings.warn(f"No row has a value for {self._settings.target!r}, so nothing was learned.", stacklevel=2)
        return len(result.outcomes.rows)

    def fit(self, data: Data, y: Targets | None = None, **options: Any) -> FitReport:
        """Replace the model with one fitted to all the rows: boosted, or of exact trees if any option is given."""
        self._refuse_history("fit")
        chosen = FitOptions.parse(_plain(options)) if options else None
        settings = fit_settings(self._settings, chosen)
        rows = self._labelled(data, y, settings, {})
        rules = self._ensemble.state.record_rules
        table = TrainingTable.read([rows], settings, look_ahead(rows, settings, rules, {}), rules)
        warn_of_rejected(table.rejected.values())
        ensemble, report = fit_table(table, chosen, self._threads)
        self._adopt(ensemble, self._threads)
        warn_of_fields(ensemble, self._told)
        return report

    def learn_one(self, x: Mapping[str, Any], y: Label) -> None:
        """Learn one record. An unusable one raises `RecordError`, except that a wild target only warns."""
        self._refuse_history("learn_one")
        (row,) = opened([x], self._settings, "requests")
        record = {**row, self._settings.target: y} if isinstance(row, Mapping) else row
        if self._queue.offer(record):
            return
        result = self._ensemble.learn([record])
        for error in result.rejected.values():
            if error.code != "wild_target":  # it may be real, so no caller could have known to leave it out
                raise error
        _warn_of_result(result)

    def replay(
        self, events: Data, labels: Data, sources: Mapping[str, Data] | None = None, *, features: bool = False
    ) -> ReplayResult:
        """Predict each event in the order of their times, and learn it once its outcome is known.

        For one table whose label is filled in later, give its changes as both. `sources` holds the rows of each
        table and stream, by name. With `features`, the result holds each event's, as they were served.
        """
        if self._settings.label_wait is None or self._settings.time_field is None:
            raise SettingsError(
                'replay needs the settings label_wait and time_field, as in Forest(..., label_wait="7d", '
                'time_field="time"). For rows that hold their own label, call learn.'
            )
        rows = source_batches({} if sources is None else sources, self._ensemble)
        replay, self._join = Replay(self._ensemble, self._waiting, features), None
        before, parts = replay.join.counts(ended=True), []
        rejected: list[RecordError] = []
        are_changes = labels is events or self._settings.envelope == "debezium"  # the replay opens those itself
        asked = in_batches(events) if are_changes else self._opened_batches(events, "requests")
        for step in replay.run(asked, None if labels is events else self._opened_batches(labels, "labels"), rows):
            if isinstance(step, Replayed):
                parts.append(step)
                rejected += step.rejected.values()
            else:
                rejected += step.result.rejected.values()
                if step.result.restarts:
                    warnings.warn(RESTARTED, stacklevel=2)
        warn_of_rejected(rejected)
        for _, error, count in replay.label_rejections.values():
            warnings.warn(f"{count:,} unusable labels were skipped. The first: {error}", stacklevel=2)
        for name, by_code in replay.sources.rejections.items():
            for row, error, count in by_code.values():
                warnings.warn(
                    f"{count:,} rows of {name} were skipped. The first has index {row}: {error}", stacklevel=2
                )
        counts = replay.join.counts(ended=True).since(before)
        for loss in losses(counts, self._settings):
            warnings.warn(loss.message, stacklevel=2)
        return result_of(replay, parts, self._ensemble, self._sorted_class_names(), counts)

    # Predicting

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes seen so far, sorted; empty for regression."""
        return tuple(self._ensemble.label(name) for name in self._sorted_class_names())

    def predict(self, data: Data) -> NDArray[Any]:
        """Each row's likeliest class, or the positive one from `threshold` up; or its number."""
        return self._answers(data)

    def _answers(self, data: Data, quiet: Collection[str] = ()) -> NDArray[Any]:
        if self._settings.task == "regression":
            return self._predictions(data).values[:, 0]
        self._require_ready()
        labels = [self._ensemble.label(name) for name in self._ensemble.classes]
        kind = None if len(set(map(type, labels))) == 1 else object  # numpy would turn mixed labels into text
        parts = [answered_classes(part, self._settings) for part in self._predictions_in_parts(data, quiet)]
        answered: NDArray[np.intp] = np.concatenate([np.empty(0, np.intp), *parts])
        return np.array(labels, kind)[answered]

    def predict_proba(self, data: Data) -> NDArray[np.float64]:
        """[rows, classes], in the order of `classes`."""
        self._require("classification", "predict_proba")
        return self._probabilities(data)

    def _probabilities(self, data: Data, quiet: Collection[str] = ()) -> NDArray[np.float64]:
        predictions = self._predictions(data, ("threshold_unused", *quiet))
        return predictions.values[:, [predictions.classes.index(name) for name in self._sorted_class_names()]]

    def predict_interval(self, data: Data) -> NDArray[np.float64]:
        """[rows, 2]: the low and high ends of intervals that should hold `interval_level` of the targets."""
        self._require("regression", "predict_interval")
        predictions = self._predictions(data)
        assert predictions.half_widths is not None
        return predictions.values + np.outer(predictions.half_widths, [-1.0, 1.0])

    def explain(self, data: Data) -> list[dict[str, Any]]:
        """Each row's answer as a worker would send it, with each field's contribution."""
        parts, budget = self._requests(data), self._join.budget if self._join else None
        return [answer for part in parts for answer in self._ensemble.answers(part, True, budget)]

    def predict_one(self, x: Mapping[str, Any]) -> Label | None:
        """None until something has been learned."""
        if (flat := self._one_by_one()) and (vote := flat.vote(x)) is not None:
            return flat.spellings[flat.answered_class(vote[:-1])] if flat.spellings else float(vote[0])
        return self._answers([x], _WHILE_LEARNING).tolist()[0] if self._ensemble.ready else None

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Label, float]:
        """Empty until something has been learned."""
        self._require("classification", "predict_proba_one")
        if (flat := self._one_by_one()) and (vote := flat.vote(x)) is not None:
            shares = vote.tolist()
            return {label: shares[output] for output, label in flat.sorted_spellings}
        if not self._ensemble.ready:
            return {}
        return dict(zip(self.classes, self._probabilities([x], _WHILE_LEARNING)[0].tolist(), strict=True))

    def _one_by_one(self) -> OneByOne | None:
        is_plain = self._settings.label_wait is None and self._settings.envelope is None
        return self._ensemble.one_by_one if is_plain else None

    # Looking and pruning

    def importances(self) -> dict[str, float]:
        """Each field's share of what the splits gain, largest first."""
        return self._ensemble.importances()

    def tree(self, index: int = 0) -> list[Node]:
        """One tree's nodes, root first, as `streamwood inspect --json` gives them."""
        return describe_nodes(self._ensemble, index)

    def pruning_path(self, index: int = 0) -> list[PruningStep]:
        """One tree's (alpha, impurity, leaves) at each step of cost-complexity pruning."""
        return WeakestLinks(self._ensemble.held_tree(index)).path()

    def prune(self, ccp_alpha: float | Literal["auto"], data: Data | None = None, y: Targets | None = None) -> float:
        """Prune every tree, and return the alpha. "auto" takes the one that does best on `data`, which must be new."""
        alpha = FitOptions.parse(_plain({"ccp_alpha": ccp_alpha})).ccp_alpha
        if (alpha == "auto") != (data is not None):
            raise SettingsError('Give prune either a number, or "auto" and rows that the forest has not learned.')
        self._require_ready()
        trees = self._ensemble.held_trees
        if alpha == "auto":
            assert data is not None
            self._refuse_history('prune("auto")', "Give prune a number.")
            held_out = self._labelled(data, y, self._settings, {})

            def loss(pruned: list[AnyTree]) -> float:
                outcomes = self._ensemble.with_trees(pruned).score(held_out)
                if not len(outcomes.rows):
                    raise StreamwoodError(f"No row has a usable {self._settings.target!r} to choose an alpha by.")
                predictions = outcomes.predictions
                return float(squared_errors(predictions.values, outcomes.truth, bool(predictions.classes)).sum())

            alpha = choose_alpha(trees, loss)
        waiting = self._waiting
        self._adopt(self._ensemble.with_trees([prune(tree, alpha) for tree in trees]), self._threads)
        self._waiting = waiting
        return alpha

    # Storing

    def save(self, path: str | os.PathLike[str], *, keep_records: bool = False) -> None:
        """Write the file that `streamwood import`, `predict` and `inspect` read.

        It holds no training record. With `keep_records` it holds all that a warm start can use, and is private.
        """
        save(self._ensemble, path, self._waiting if keep_records else None)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> Self:
        forest, ensemble = cls.__new__(cls), Ensemble.load(path)
        forest._settings = ensemble.settings
        forest._adopt(ensemble, threads)
        return forest

    def __getstate__(self) -> dict[str, Any]:
        # Plain data, so that a pickle outlives this release's classes. `fit` starts from the settings as first given.
        settings = msgspec.to_builtins(self._settings)
        return {"model": self._ensemble.to_bytes(), "settings": settings, "threads": self._threads}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._adopt(Ensemble.from_bytes(state["model"]), state["threads"])
        self._settings = ModelSettings.parse(migrated_settings(state["settings"], format_of(state["model"])))

    def _predictions(self, data: Data, quiet: Collection[str] = ()) -> Predictions:
        self._require_ready()
        parts = list(self._predictions_in_parts(data, quiet))
        return joined_predictions(parts, self._ensemble.classes, self._settings.task)

    def _predictions_in_parts(self, data: Data, quiet: Collection[str]) -> Iterator[Predictions]:
        doubts: list[Doubt] = []
        parts, budget = self._requests(data), self._join.budget if self._join else None
        for records in parts:
            for own in self._ensemble.predict_in_parts(records, doubts):
                yield budget.decide(own, self._settings) if budget else own
        warn_of_doubts(doubts, quiet)

    def _requests(self, data: Data) -> Iterator[Records]:
        if self._join is None and self._settings.label_wait is not None:
            self._join = Join.of(self._ensemble)
        return with_features(self._join, opened(inputs.requests(data), self._settings, "requests"))

    def _opened_batches(self, data: Data, use: Use) -> Iterator[Sequence[object]]:
        return (opened(rows, self._settings, use) for rows in in_batches(data))

    @staticmethod
    def _labelled(data: Data, y: Targets | None, settings: ModelSettings, extra: dict[str, Any]) -> Sequence[object]:
        if settings.envelope is None:
            return inputs.labelled(data, y, settings)
        rows: Any = opened(inputs.requests(data), settings, "train" if y is None else "requests", extra)
        return inputs.labelled(rows, y, settings)

    def _sorted_class_names(self) -> list[str]:
        classes = self._ensemble.state.classes
        return [classes.names[output] for output, _ in classes.sorted_spellings()]

    def _require(self, task: Task, method: str) -> None:
        if self._settings.task != task:
            raise StreamwoodError(f"{method} is for {task}, and this forest's task is {self._settings.task}.")

    def _require_ready(self) -> None:
        if not self._ensemble.ready:
            remedy = "Call learn or fit first."
            if self._settings.label_wait is not None:
                remedy = "Call replay first, with events that span more than label_wait."
            raise StreamwoodError(f"The forest has learned nothing yet. {remedy}")

    def _refuse_history(self, method: str, remedy: str = "Call replay(events, labels).") -> None:
        if self._settings.entities:
            raise SettingsError(
                f"{method} cannot work out the features of entities, which depend on when each label came. {remedy}"
            )
        if self._settings.sources:
            raise SettingsError(
                f"{method} cannot look up tables and streams, whose rows count as of each event's time. {remedy}"
            )


def _warn_of_result(result: LearnResult) -> None:
    if result.restarts:
        warnings.warn(RESTARTED, stacklevel=3)
    warn_of_rejected(result.rejected.values())


def _plain(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A search over settings hands out numpy's scalars."""
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in keywords.items()}
