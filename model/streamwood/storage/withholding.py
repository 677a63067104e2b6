"""What is left out of a model that others may come to read: all that tells of single records, and predicts nothing."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streamwood.online.refit import Refit
from streamwood.online.sample import Sample
from streamwood.records.features import Feature
from streamwood.records.relevance import Relevance
from streamwood.records.usage import Usage
from streamwood.records.values import hash_text
from streamwood.records.vocabulary import Vocabulary

# Snapshots and pickles are whole. So is a file whose owner asks for its records.
Form = Literal["whole", "file", "published"]

EXTRA_IN_FILES = ("join",)  # the entities' features, without which no event can be predicted
_A_FEW, _MOST_NAMED = 8, 64  # categories of one field


def usage_without_records(feature: Feature, vocabulary: Vocabulary, form: Form) -> Usage:
    """Learning can go on from it: the verdicts on the feature stay, and so does the evidence for them."""
    usage, field = vocabulary.usage[feature], feature.field
    named = form == "file" and not vocabulary.is_entity(feature) and _names_are_harmless(usage, vocabulary.records)
    # Among numbers or dates, a text gets a warning unless the model knows it.
    is_mixed = Feature(field, False, field) in vocabulary.usage or vocabulary.holds_dates(field)
    hashes = {code: hash_text(code) for code in usage.names} if is_mixed else {}
    _, ranks = np.unique(np.frombuffer(usage.recent, "<u4"), return_inverse=True)
    kept = replace(
        usage,
        names=usage.names if named else hashes,
        names_withheld=not named and (usage.names_withheld or bool(usage.names)),
        recent=np.sort(ranks).astype("<u4").tobytes(),  # only how many differ matters
    )
    if (test := usage.relevance) is not None:
        kept.relevance = Relevance(closer=test.closer, further=test.further, repeats=test.repeats, misses=test.misses)
    if usage.table is not None:
        kept.table = replace(usage.table, entries=usage.table.entries.copy())
        kept.table.entries["surprise"] = 0.0  # it gives away the category's last target
    return kept


def refit_without_records(refit: Refit) -> Refit:
    schedule = refit.schedule.without_sample(refit.sample.size)
    return replace(refit, schedule=schedule, sample=Sample.empty(), earlier=None, boosting=None)


def filter_without_records(bounds: NDArray[np.void]) -> NDArray[np.void]:
    """Only the two ends of the targets' range stay. Predictions are kept within those."""
    kept = bounds.copy()
    kept["part_low"], kept["part_high"], kept["last"] = bounds["low"], bounds["high"], bounds["high"]
    return kept


def _names_are_harmless(usage: Usage, records: int) -> bool:
    """A few categories describe groups, and so do more with many records each. Any others may name people."""
    categories = max(len(usage.names), usage.recent_variety())
    few = categories < records and categories <= min(max(_A_FEW, usage.values**0.5), _MOST_NAMED)
    return few and not usage.names_withheld and not any("@" in name for name in usage.names.values())
