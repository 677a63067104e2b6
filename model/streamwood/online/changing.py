"""Give a forest other settings, and keep what it has learned."""

from dataclasses import replace

import numpy as np

from streamwood.errors import SettingsError
from streamwood.members.chain import SparseChain, chain_of, trees_of
from streamwood.members.track import Track
from streamwood.online.budget import MEBIBYTE
from streamwood.online.lateness import first_delay
from streamwood.online.learner import Timeline
from streamwood.online.member import Member
from streamwood.online.model_state import ModelState, merge
from streamwood.online.refit import Refit
from streamwood.online.sample import TARGET, WEIGHT
from streamwood.records.classes import class_cost
from streamwood.records.selection import Selection, treatment
from streamwood.records.threshold import check_named_classes, class_name
from streamwood.records.vocabulary import feature_cost
from streamwood.settings import DECISION_SETTINGS, JOIN_CHANGEABLE, ModelSettings
from streamwood.trees.layout import empty_tree

CHANGEABLE = (
    *("trees", "model_memory_mb", "ignore", "class_weight", "positive_class", "label_delay"),
    *DECISION_SETTINGS,
    *JOIN_CHANGEABLE,
)


def changed(whole: ModelState, settings: ModelSettings, shards: int) -> ModelState:
    """A copy under settings that differ only in CHANGEABLE ones, or by further entities and sources.

    `split` then brings it within its memory limit.
    `shards` is how it was divided: a new member starts as the copy of one in its own shard, at that shard's position.
    """
    check_named_classes(settings)
    old = merge([whole])
    _forget_ignored(old, settings)
    _reweigh_sample(old, settings)
    new = ModelState.without_members(settings, old.record_rules, old.delay)
    _move_names(old, new)
    new.field_notations, new.outlier_filter, new.extra = old.field_notations, old.outlier_filter, old.extra
    new.members = [_member(old, settings, index, shards) for index in range(settings.members)]
    new.shard_extras = {
        tuple(range(indices[0], settings.members, shards)): extra for indices, extra in old.shard_extras.items()
    }
    if settings.label_delay not in (0, old.settings.label_delay):
        new.set_delay(first_delay(settings))
    lead = new.members[0]
    lead.refit = (lead.refit or Refit.beginning(lead.records)) if new.budget.refit else None
    if lead.refit:
        lead.refit.earlier = None
        if len(new.vocabulary.features) < len(whole.vocabulary.features):
            _fit_now(new, lead, lead.refit)
    return new


def _forget_ignored(state: ModelState, settings: ModelSettings) -> None:
    vocabulary, selection = state.vocabulary, Selection.of(settings)
    kept = {feature: usage for feature, usage in vocabulary.usage.items() if treatment(feature.field, selection)}
    vocabulary.unused = {name: why for name, why in vocabulary.unused.items() if treatment(name, selection)}
    if len(kept) == len(vocabulary.usage):
        return
    if not kept:
        raise SettingsError("ignore would leave the model no field to go by. Name fewer.")
    before, all_configs = list(vocabulary.features), state.member_configs()
    vocabulary.replace_features(kept)
    vocabulary.reviewed_features = sum(not usage.id_like for usage in kept.values())
    for member, config in zip(state.members, all_configs, strict=True):
        member.learner(config)
        member.set_columns(vocabulary.columns_of(before))
        member.track = Track.empty(state.outputs, member.track.count)  # it was earned with the field
        if member.refit and member.refit.tracks:
            member.refit.tracks = replace(member.track), replace(member.track)


def _fit_now(state: ModelState, lead: Member, refit: Refit) -> None:
    """Trees that leant on a lost field have little left, and the sample still knows the other fields."""
    refit.fit_in(lead.records, state.refit_config)
    if refit.chain is not None and refit.sample.size:
        refit.schedule = replace(refit.schedule, start=lead.records, end=lead.records, rows=refit.sample.size)
        refit.advance(lead.records, lead.track.count, state.vocabulary.categorical, state.refit_config)


def _reweigh_sample(state: ModelState, settings: ModelSettings) -> None:
    """Or the refitted trees would go by the old weights until the sample had turned over."""
    refit, names = state.members[0].refit, state.classes.names
    if refit is None or settings.class_weight == state.settings.class_weight:
        return
    before, after = (
        {class_name(label, names): weight for label, weight in own.class_weight.items()}
        for own in (state.settings, settings)
    )
    ratios = np.array([after.get(name, 1.0) / before.get(name, 1.0) for name in names])
    refit.sample.rows[:, WEIGHT] *= ratios[refit.sample.rows[:, TARGET].astype(np.intp)]


def _move_names(old: ModelState, new: ModelState) -> None:
    vocabulary, classes = new.vocabulary, new.classes
    vocabulary.replace_features(old.vocabulary.usage)
    vocabulary.records, vocabulary.unused = old.vocabulary.records, old.vocabulary.unused
    vocabulary.reviewed_features = old.vocabulary.reviewed_features
    classes.usage, classes.labels_seen = old.classes.usage, old.classes.labels_seen
    if new.budget.total >= old.budget.total and new.outputs <= max(classes.limit, 1):
        vocabulary.newcomers = replace(old.vocabulary.newcomers, limit=vocabulary.newcomers.limit)
        classes.newcomers = replace(old.classes.newcomers, limit=classes.newcomers.limit)
        return
    if vocabulary.size_bytes > vocabulary.limit_bytes // 3:
        for usage in vocabulary.usage.values():
            usage.names.clear()  # they are for display only
    vocabulary.replace_features(vocabulary.usage)
    held = sum(
        feature_cost(feature) + usage.table_bytes(when_full=False) for feature, usage in vocabulary.usage.items()
    )
    too_many = len(classes.usage) > classes.limit or sum(map(class_cost, classes.usage)) > classes.name_room
    if too_many or held > vocabulary.feature_room or vocabulary.size_bytes > vocabulary.limit_bytes:
        what = (
            f"{len(classes.usage):,} classes" if too_many else f"{len(vocabulary.fields):,} fields and their categories"
        )
        raise SettingsError(
            f"With {new.settings.trees} trees, {new.budget.total / MEBIBYTE:g} MiB has no room for the model's {what}. "
            "Give more model_memory_mb."
        )
    for usage in vocabulary.usage.values():
        if usage.table is not None:  # the next review shares out what room there is
            usage.table.room = len(usage.table.keys)
    vocabulary.replace_features(vocabulary.usage)


def _member(old: ModelState, settings: ModelSettings, index: int, shards: int) -> Member:
    kin = old.members[index % shards :: shards]
    member = kin[index // shards % len(kin)].own_copy()
    if member.index != index:  # its own seed soon sets it apart
        member.index, member.refit = index, None
        member.timeline = replace(member.timeline, warnings=0, drifts=0, replacements=0)
    member.earlier = None
    lacking = settings.trees_of_member(index) - len(member.chain.sizes)
    if lacking < 0:
        size = settings.trees_per_member
        raise SettingsError(
            f"trees is {settings.trees}, which would cut trees off a boosted chain, and its others would not add up. "
            f"Give a multiple of {size}, such as {settings.members * size}."
        )
    if lacking and not isinstance(chain := member.summarised_chain(), SparseChain):
        bare = empty_tree(old.outputs)
        bare.nodes["weight"] = 1.0
        member.state = chain_of([*trees_of(chain), *[bare] * lacking], like=chain)
        member.timeline = Timeline(member.timeline.warnings, member.timeline.drifts, member.timeline.replacements)
    return member
