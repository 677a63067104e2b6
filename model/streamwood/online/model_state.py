"""Everything that a forest, or one shard of it, is made of; and how shards are put together and taken apart."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import SettingsError, StreamwoodError
from streamwood.members.chain import chain_of, link_of
from streamwood.members.stacking import StackWeights
from streamwood.online.budget import Budget
from streamwood.online.lateness import first_delay, is_near, judged_before
from streamwood.online.learner import MemberConfig
from streamwood.online.member import Member
from streamwood.online.outlier_filter import new_outlier_filter
from streamwood.online.refit import Refit, RefitConfig
from streamwood.online.rules import rules_for
from streamwood.online.workspace import new_scratch
from streamwood.records.classes import Classes
from streamwood.records.decoder import Decoder
from streamwood.records.features import Feature
from streamwood.records.notation import Notation
from streamwood.records.notations import Notations
from streamwood.records.target_encoding import TargetEncoding
from streamwood.records.threshold import check_named_classes
from streamwood.records.turnover import Newcomers
from streamwood.records.usage import Usage
from streamwood.records.vocabulary import Vocabulary
from streamwood.settings import ModelSettings
from streamwood.trees.layout import empty_tree

Extra = dict[str, Any]


@dataclass
class ModelState:
    settings: ModelSettings
    record_rules: int  # their version
    budget: Budget
    vocabulary: Vocabulary
    classes: Classes  # none in regression
    members: list[Member]  # by index
    field_notations: dict[str, Notation] = field(default_factory=dict)
    # State beside the trees, as plain data with text for keys. It is in snapshots and files, and never published.
    extra: Extra = field(default_factory=dict)
    # In a merged forest, until it learns: that of each shard whose own differs, by the indices of the shard's members.
    shard_extras: dict[tuple[int, ...], Extra] = field(default_factory=dict)
    outlier_filter: NDArray[np.void] = field(default_factory=new_outlier_filter)  # regression only
    delay: int = 0  # that is in force: records learned between an answer and its label
    blends: dict[object, StackWeights] = field(
        default_factory=dict, init=False
    )  # the latest, to save working it out again
    _config: tuple[object, list[MemberConfig]] | None = field(default=None, init=False)

    @classmethod
    def without_members(cls, settings: ModelSettings, record_rules: int, delay: int | None = None) -> "ModelState":
        delay = first_delay(settings) if delay is None else delay
        budget = Budget(settings, delay)
        classes = Classes(budget.max_classes, budget.classes)
        vocabulary = Vocabulary(settings, budget.vocabulary)
        return cls(settings.model_settings(), record_rules, budget, vocabulary, classes, [], delay=delay)

    @classmethod
    def empty(cls, settings: ModelSettings, shard: int, shards: int, record_rules: int) -> "ModelState":
        check_named_classes(settings)
        state = cls.without_members(settings, record_rules)
        state.add_members(_dealt(settings, shard, shards))
        return state

    def add_members(self, indices: range) -> None:
        for index in indices:
            bare = [empty_tree(self.outputs)] * self.settings.trees_of_member(index)
            refit = Refit.beginning(0) if index == 0 and self.budget.refit else None
            self.members.append(Member(index, chain_of(bare), refit=refit))

    @property
    def decoder(self) -> Decoder:
        return Decoder(self.settings, self.record_rules, self.notations)

    @property
    def notations(self) -> Notations:
        return Notations(self.field_notations, self.budget.notations, self.vocabulary.holds_dates)

    @cached_property
    def link(self) -> int:
        return link_of(self.settings)

    @property
    def outputs(self) -> int:
        return 1 if self.settings.task == "regression" else len(self.classes.usage)

    @property
    def size_bytes(self) -> int:
        # Each shard has a copy of the names; together they count once.
        names = (self.vocabulary.size_bytes + self.classes.size_bytes) * len(self.members) // self.settings.members
        return names + sum(member.size_bytes(self.budget) for member in self.members)

    @property
    def limit_bytes(self) -> int:
        """This shard's share of the budget. The refitted trees' part goes with the first member."""
        own = (self.budget.total - self.budget.refit) * len(self.members) // self.settings.members
        return own + self.budget.refit * (self.members[0].index == 0)

    @property
    def refit_config(self) -> RefitConfig:
        budget, outputs = self.budget, self.outputs
        sample, trees = budget.sample(outputs), budget.refitted_trees(outputs)
        return RefitConfig(
            self.link, outputs, self.settings.seed, budget.delay, sample, trees, len(self.settings.entities)
        )

    def would_follow(self, measured_delay: float) -> bool:
        return not self.settings.label_delay and not is_near(self.delay, measured_delay)

    def set_delay(self, delay: int) -> None:
        before, self.delay = self.budget.delay, delay
        self.budget, self._config, self.blends = Budget(self.settings, delay), None, {}
        for member, config in zip(self.members, self.member_configs(), strict=True):
            member.judge_anew(judged_before(member.records, config.delay), config, keep=bool(before and config.delay))

    def start_over(self, target: float) -> None:
        self.blends.clear()
        for member in self.members:
            member.start_over(target, self.link)

    def coded(self, targets: NDArray[np.float64]) -> NDArray[np.float64]:
        """Targets as the vocabulary takes them: with each class's code in place of its index."""
        return targets if self.settings.task == "regression" else self.classes.codes[targets.astype(np.intp)]

    def member_configs(self) -> list[MemberConfig]:
        """What each member learns under at present."""
        shape = self.outputs, self.vocabulary.reviewed_features, self.vocabulary.relevant
        if self._config is None or self._config[0] != shape:
            self._config = shape, [self._config_of(member) for member in self.members]
        return self._config[1]

    def _config_of(self, member: Member) -> MemberConfig:
        wanted = self.settings.features_per_leaf(self.vocabulary.reviewed_features)
        width = self.budget.features_per_leaf(wanted, self.outputs)
        rules, scratch = (
            rules_for(self.settings, member.index, self.delay),
            new_scratch(len(member.chain.sizes), self.outputs),
        )
        # A member has lookup trees for a few features only, so each starts its list at another one.
        lookups = deque(self.vocabulary.relevant)
        lookups.rotate(-2 * member.index)
        room, spare_room = (
            self.budget.room(self.outputs, width, spare)._replace(lookups=tuple(lookups), max_depth=rules.max_depth)
            for spare in (False, True)
        )
        return MemberConfig(rules, room, spare_room, scratch, self.budget.track_length(self.outputs), self.budget.delay)


def merge(shards: Sequence[ModelState]) -> ModelState:
    """One forest from some or all of its shards, which are left as they are."""
    if len({shard.record_rules for shard in shards}) > 1:
        raise StreamwoodError("These shards read records by different rules. Merge only shards of one forest.")
    lead = min(shards, key=_indices)
    merged = ModelState.without_members(lead.settings, lead.record_rules, lead.delay)
    furthest_first = sorted(shards, key=lambda shard: -shard.vocabulary.records)
    _merge_vocabularies([shard.vocabulary for shard in furthest_first], merged.vocabulary)
    _merge_classes([shard.classes for shard in furthest_first], merged.classes)
    for shard in reversed(furthest_first):
        merged.field_notations |= shard.field_notations
    merged.outlier_filter = furthest_first[0].outlier_filter.copy()
    merged.extra, merged.shard_extras = _merged_extras(shards)

    for shard in shards:
        columns = merged.vocabulary.columns_of(shard.vocabulary.features)
        for member in map(Member.own_copy, shard.members):
            if not np.array_equal(columns, np.arange(len(columns))):
                member.set_columns(columns)
            if shard.classes.names != merged.classes.names:
                member.set_classes(shard.classes.sources_for(merged.classes.names), merged.link)
            merged.members.append(member)
    merged.members.sort(key=lambda member: member.index)
    if len({member.index for member in merged.members}) < len(merged.members):
        raise StreamwoodError("These shards hold the same trees twice. Merge each shard of one forest once.")
    return merged


def split(whole: ModelState, shards: int) -> list[ModelState]:
    """The forest dealt out to shards, each ready to learn within its share of the memory limit."""
    if len(whole.members) < whole.settings.members:
        raise StreamwoodError("The model holds only some of its forest's trees. Use one exported from all shards.")
    parts = []
    for shard in range(shards):
        members = [whole.members[index].own_copy() for index in _dealt(whole.settings, shard, shards)]
        part = replace(whole, vocabulary=deepcopy(whole.vocabulary), classes=deepcopy(whole.classes), members=members)
        part.extra, part.shard_extras = deepcopy(whole.shard_extras.get(_indices(part), whole.extra)), {}
        part.outlier_filter, part.field_notations = whole.outlier_filter.copy(), dict(whole.field_notations)
        part.vocabulary.records = max(member.records for member in members)
        for member, config in zip(members, part.member_configs(), strict=True):
            if member.records:
                member.learner(config).fit_in(config)
            member.trim_tracks(config.track_length)
            if member.refit is not None:
                member.refit.fit_in(member.records, part.refit_config)
        parts.append(part)
    return parts


def _merge_vocabularies(furthest_first: list[Vocabulary], merged: Vocabulary) -> None:
    usage: dict[Feature, Usage] = {}
    other_tables: list[tuple[TargetEncoding, TargetEncoding]] = []
    for vocabulary in furthest_first:
        for feature, known in vocabulary.usage.items():
            if feature not in usage:
                usage[feature] = replace(
                    known, names=dict(known.names), relevance=deepcopy(known.relevance), table=None
                )
            own = usage[feature]
            own.id_like &= known.id_like  # what any shard's trees use must reach them
            if known.table is not None and own.table is not None:
                other_tables.append((own.table, known.table))
            elif known.table is not None:
                own.table, own.relevance = deepcopy(known.table), deepcopy(known.relevance)
    merged.replace_features(usage)
    # Shards that learn from different partitions may each know categories of their own.
    tables = sum(known.table is not None for known in usage.values())
    for table, other in other_tables:
        spare = merged.room_for_tables - sum(known.table_bytes(when_full=True) for known in usage.values())
        table.take_from(other, table.room + max(spare, 0) // tables // table.entry_bytes)
    merged.replace_features(usage)
    furthest = furthest_first[0]
    merged.records, merged.reviewed_features = furthest.records, furthest.reviewed_features
    merged.unused, merged.newcomers = dict(furthest.unused), _own_list(furthest.newcomers)


def _merge_classes(furthest_first: list[Classes], merged: Classes) -> None:
    for classes in furthest_first:
        for name, seen in classes.usage.items():
            merged.usage.setdefault(name, replace(seen)).respell(seen.spelling)
    merged.labels_seen = max(classes.labels_seen for classes in furthest_first)
    merged.newcomers = _own_list(furthest_first[0].newcomers)


def _own_list(newcomers: Newcomers) -> Newcomers:
    return replace(newcomers, waiting=dict(newcomers.waiting))


def _merged_extras(shards: Sequence[ModelState]) -> tuple[Extra, dict[tuple[int, ...], Extra]]:
    """The forest takes that of the shard which has learned most, as its position does when shards are regrouped.

    The others' are kept as well: split the same way again, each shard goes on from its own position.
    That holds for shards merged in one call. A merge of merges can give a shard the furthest one's instead.
    """
    furthest = max(shards, key=lambda shard: shard.vocabulary.records).extra
    others: dict[tuple[int, ...], Extra] = {}
    for shard in shards:
        others |= {_indices(shard): shard.extra} | shard.shard_extras
    return deepcopy(furthest), {members: deepcopy(extra) for members, extra in others.items() if extra != furthest}


def _indices(shard: ModelState) -> tuple[int, ...]:
    return tuple(member.index for member in shard.members)


def _dealt(settings: ModelSettings, shard: int, shards: int) -> range:
    if shards > settings.members:
        raise SettingsError(
            f"{settings.trees} trees form {settings.members} members, too few for {shards} shards. "
            f"Set trees to {shards * settings.trees_per_member} or more, or shards to {settings.members} or fewer."
        )
    return range(shard, settings.members, shards)
