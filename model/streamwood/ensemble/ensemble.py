"""A forest, or one shard of it: the model as the worker and the public API use it."""

import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.answers import (
    Credits,
    Prediction,
    answer_batch,
    by_field,
    credits_of,
    decide_batch,
    explainable_chains,
)
from streamwood.ensemble.importances import feature_gains
from streamwood.ensemble.one_by_one import OneByOne, are_few
from streamwood.ensemble.predicting import predict_parts, score_batch
from streamwood.ensemble.table import TrainingTable
from streamwood.ensemble.teaching import teach, teach_while_asked
from streamwood.ensemble.trees import DenseTrees
from streamwood.ensemble.warnings import Doubt, doubts_about
from streamwood.errors import StreamwoodError
from streamwood.members.chain import chain_holding, trees_held
from streamwood.members.explaining import Explainable
from streamwood.members.intervals import WINDOW, RecentErrors
from streamwood.online.lateness import rounded_delay
from streamwood.online.member import Member
from streamwood.online.model_state import ModelState, merge, split
from streamwood.online.refit import FIRST_FIT
from streamwood.records.batch import Batch
from streamwood.records.columns import Columns
from streamwood.records.decoder import Decoder, Records
from streamwood.records.report import FieldReport, report_fields
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.rules import newest_rules
from streamwood.records.target_encoding import warm_up_tables
from streamwood.records.vocabulary import Vocabulary
from streamwood.results import Label, LearnResult, Outcomes, Predictions, joined_outcomes, joined_predictions
from streamwood.settings import ModelSettings, Task
from streamwood.storage.files import read_model_file, write_atomically
from streamwood.storage.reading import read_model
from streamwood.storage.writing import write_model
from streamwood.trees.collapse import collapse, weakest_links
from streamwood.trees.layout import Tree
from streamwood.trees.sparse import AnyTree


class Ensemble:
    """Only `learn` changes it. While nothing is learning, any number of threads may ask it."""

    def __init__(
        self, settings: ModelSettings, shard: int = 0, shards: int = 1, record_rules: int | None = None
    ) -> None:
        self._hold(ModelState.empty(settings, shard, shards, record_rules or newest_rules()))

    def _hold(self, state: ModelState) -> None:
        self.state = state
        self.threads = 1  # for learning; the model is the same whatever the number
        # Where in its stream an exported model stood. Learning outdates it, so it is stored only when asked for.
        self.origin: dict[str, Any] | None = None
        self._outdate()

    def _outdate(self) -> None:
        """Drop what was worked out from the model as it stood."""
        self._explainable: list[Explainable] | None = None
        self._one_by_one: OneByOne | None = None

    @classmethod
    def of(cls, state: ModelState) -> Self:
        ensemble = cls.__new__(cls)
        ensemble._hold(state)
        return ensemble

    # Learning and asking

    def learn(self, records: Records) -> LearnResult:
        """Score, then learn, each record in turn. One that cannot be used changes nothing, and raises nothing."""
        self._outdate()
        self.state.shard_extras.clear()
        return teach(self.state, self.decoder.batches(records, noting=True), self.threads)

    def learn_while_asked(
        self, batch: Batch, asked: Batch, rows: NDArray[np.intp], places: NDArray[np.intp]
    ) -> tuple[LearnResult, Predictions]:
        """Answer each of the `rows` of `asked` just before the row at its place in `batch` is learned."""
        self._outdate()
        self.state.shard_extras.clear()
        return teach_while_asked(self.state, batch, asked, rows, places, self.threads)

    def predict(self, records: Records) -> Predictions:
        """Raises the error of the first record that cannot be used."""
        return joined_predictions(list(self.predict_in_parts(records)), self.classes, self.settings.task)

    def predict_in_parts(self, records: Records, doubts: list[Doubt] | None = None) -> Iterator[Predictions]:
        """`predict`, a bounded number of rows at a time. What `answers` would warn of is added to `doubts`."""
        for batch in self.decoder.batches(records, labelled=False):
            if batch.rejected:
                raise batch.rejected[min(batch.rejected)]
            if doubts is not None:
                doubts += doubts_about(self.state, batch)
            yield from predict_parts(self.state, batch, np.arange(batch.size))

    def score(self, records: Records) -> Outcomes:
        """Predict the usable labelled records without learning them."""
        parts = [score_batch(self.state, batch, offset) for offset, batch in self._batches(records, labelled=True)]
        return joined_outcomes(parts, self.classes, self.settings.task)

    def answers(
        self, records: Records, explain: bool | Sequence[bool] = False, budget: ReviewBudget | None = None
    ) -> list[Prediction]:
        """An answer for every request, the unusable ones too. `explain` may be given per request."""
        if explain is False and (quick := self.quick_answers(records)) is not None:
            return quick
        answers: list[Prediction] = []
        for offset, batch in self._batches(records, labelled=False):
            predictions = decide_batch(self.state, batch, budget)
            answers += answer_batch(self.state, batch, predictions)
            wanted = explain if isinstance(explain, bool) else np.array(explain[offset : len(answers)], np.bool_)
            rows = (predictions.ready & wanted).nonzero()[0]
            parts = self._credits(batch, rows, predictions.of_rows(rows))
            found = (part.explanation(row) for part in parts for row in range(len(part.baselines)))
            for row, explanation in zip(rows.tolist(), found, strict=True):
                answers[offset + row]["explanation"] = explanation
        return answers

    def credits(self, requests: Columns, predictions: Predictions) -> Iterator[Credits]:
        """What made these predictions, one for each request. Those that are not ready are left out."""
        (batch,), rows = self.decoder.batches(requests, labelled=False), predictions.ready.nonzero()[0]
        return self._credits(batch, rows, predictions.of_rows(rows))

    def _credits(self, batch: Batch, rows: NDArray[np.intp], predictions: Predictions) -> Iterator[Credits]:
        if len(rows):
            yield from credits_of(self.state, self._explainable_chains(), batch, rows, predictions)

    def quick_answers(self, records: Records) -> list[Prediction] | None:
        """`answers`, if these are a few ordinary requests, which would gain nothing from sharing a batch."""
        flat = self.one_by_one if are_few(records) and not self.settings.let_through else None
        return flat.answers(records) if flat else None

    @property
    def one_by_one(self) -> OneByOne | None:
        if self._one_by_one is None or self._one_by_one.settings is not self.settings:
            self._one_by_one = OneByOne.of(self.state)
        return self._one_by_one

    def _batches(self, records: Records, labelled: bool) -> Iterator[tuple[int, Batch]]:
        offset = 0
        for batch in self.decoder.batches(records, labelled):
            yield offset, batch
            offset += batch.size

    def follow_delay(self, measured: float) -> None:
        """Labels have been seen to come about so many records after their answers. `label_delay` overrules it."""
        if self.state.would_follow(measured):
            self._outdate()
            self.state.set_delay(rounded_delay(measured))

    # Looking inside

    @property
    def settings(self) -> ModelSettings:
        return self.state.settings

    @property
    def decoder(self) -> Decoder:
        return self.state.decoder

    @property
    def vocabulary(self) -> Vocabulary:
        return self.state.vocabulary

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.classes.names

    @property
    def records_learned(self) -> int:
        return self.vocabulary.records

    @property
    def ready(self) -> bool:
        return self.records_learned > 0

    @property
    def drifts(self) -> int:
        """Summed over the members, like `warnings` and `replacements`."""
        return sum(member.timeline.drifts for member in self.state.members)

    @property
    def warnings(self) -> int:
        return sum(member.timeline.warnings for member in self.state.members)

    @property
    def replacements(self) -> int:
        return sum(member.timeline.replacements for member in self.state.members)

    @property
    def size_bytes(self) -> int:
        return self.state.size_bytes

    @property
    def limit_bytes(self) -> int:
        """This shard's share of `model_memory_mb`."""
        return self.state.limit_bytes

    @property
    def held_trees(self) -> list[AnyTree]:
        """Member by member, sparse or dense as each is held. Read them only: they may be the model's own arrays."""
        return [tree for member in self.state.members for tree in trees_held(member.summarised_chain())]

    def held_tree(self, index: int) -> AnyTree:
        trees = self.held_trees
        if not 0 <= index < len(trees):
            raise StreamwoodError(f"There is no tree {index}. Give a number from 0 to {len(trees) - 1}.")
        return trees[index]

    @property
    def trees(self) -> Sequence[Tree]:
        """`held_trees`, all dense."""
        return DenseTrees(self.held_trees)

    @property
    def leaves(self) -> int:
        return sum((size + 1) // 2 for member in self.state.members for size in member.chain.sizes.tolist())

    @property
    def leaves_within_limit(self) -> int:
        """How many would be left by the pruning that makes room for learning."""
        pairs = zip(self.state.members, self.state.member_configs(), strict=True)
        kept = (config.room.nodes_kept(size) for member, config in pairs for size in member.chain.sizes.tolist())
        return sum((size + 1) // 2 for size in kept)

    def label(self, class_name: str) -> Label:
        """A class as answers spell it."""
        usage = self.state.classes.usage.get(class_name)
        return class_name if usage is None else usage.spelling

    def fields(self) -> list[FieldReport]:
        return report_fields(self.vocabulary, self.state.field_notations)

    def importances(self) -> dict[str, float]:
        """Each field's share of the variation that the splits account for, on recent traffic."""
        gains = feature_gains(self.state)
        fields = [feature.field for feature in self.vocabulary.features]
        shares = by_field(fields, gains / (gains.sum() or 1.0))
        return shares | {name: 0.0 for name in sorted(fields) if name not in shares}

    def _explainable_chains(self) -> list[Explainable]:
        if self._explainable is None:
            self._explainable = explainable_chains(self.state)
        return self._explainable

    # Making one from another

    @classmethod
    def merge(cls, shards: Sequence["Ensemble"]) -> Self:
        return cls.of(merge([shard.state for shard in shards]))

    def split(self, shards: int) -> list[Self]:
        return [self.of(part) for part in split(self.state, shards)]

    def with_trees(self, trees: Sequence[AnyTree]) -> Self:
        """A copy with other trees, such as pruned ones, in the places of `self.trees`."""
        state, remaining = deepcopy(replace(self.state, members=[])), iter(trees)
        for member in self.state.members:
            chain = chain_holding([next(remaining) for _ in member.chain.sizes], like=member.chain)
            state.members.append(member.with_state(chain))
        return self.of(state)

    @classmethod
    def of_trees(
        cls, table: TrainingTable, trees: Sequence[AnyTree], residuals: NDArray[np.float64] | None = None
    ) -> Self:
        """A bagged forest of trees fitted on a table. `residuals`, from rows held out, calibrate its intervals."""
        state = deepcopy(table.state)
        assert state.settings.ensemble == "bagging" and state.settings.trees == len(trees)
        errors = RecentErrors()
        if residuals is not None and len(residuals):
            sample = np.quantile(np.abs(residuals), np.linspace(0, 1, WINDOW))
            sample = np.random.default_rng(0).permutation(sample)  # later errors push them out in no order of size
            errors.add(sample, np.column_stack([np.zeros(WINDOW), np.ones(WINDOW)]))
        for index, tree in enumerate(trees):
            chain = chain_holding([tree])
            if state.settings.task == "regression":
                chain.calibration["low"], chain.calibration["high"] = table.targets.min(), table.targets.max()
            else:
                chain.class_counts[:] = np.bincount(table.targets.astype(np.intp), minlength=state.outputs)
            state.members.append(Member(index, chain, len(table.targets), replace(errors)))
        return cls.of(state)

    # Storing

    def to_bytes(self, published: bool = False, origin: dict[str, Any] | None = None) -> bytes:
        """The whole state or, if `published`, only what prediction needs."""
        return write_model(self.state, "published" if published else "whole", origin)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        state, origin = read_model(data)
        ensemble = cls.of(state)
        ensemble.origin = origin
        return ensemble

    def save(
        self, path: str | os.PathLike[str], origin: dict[str, Any] | None = None, keep_records: bool = False
    ) -> None:
        """With `keep_records` the file holds the whole state, and only its owner can read it."""
        data = write_model(self.state, "whole" if keep_records else "file", origin)
        write_atomically(Path(path), data, private=keep_records)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_model_file(Path(path), cls.from_bytes)


@cache
def warm_up(task: Task | None = None) -> None:
    """Compile or load the kernels that learning and answering use, so that no record has to wait for one."""
    if task is None:
        for each in get_args(Task):
            warm_up(each)
        return
    for classes in (2, 3) if task == "classification" else (FIRST_FIT,):
        ensemble = Ensemble(ModelSettings(target="y", task=task, trees=1, model_memory_mb=1))
        records = [{"x": float(x), "many": f"c{x % 50}", "y": x % classes} for x in range(FIRST_FIT + 70)]
        ensemble.learn(records)
        ensemble.answers(records, explain=True)
        ensemble.answers(records[:1])
    warm_up_tables(task == "classification")
    tree = ensemble.trees[0]
    collapse(tree, weakest_links(tree, 1))
