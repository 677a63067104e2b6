"""Which requests are a shard's own, and what it must know of the other shards' predictions."""

from collections.abc import Sequence

import numpy as np

from streamwood.ensemble import Ensemble
from streamwood.ensemble.predicting import predict_rows
from streamwood.events.arrays import Flags
from streamwood.events.join import Join
from streamwood.events.sharing import WHOLE, Share
from streamwood.records.batch import usable_rows
from streamwood.records.columns import Columns
from streamwood.results import Predictions, joined_predictions
from streamwood.settings import ModelSettings


def owned_by(share: Share, join: Join, requests: Columns) -> Flags:
    if share == WHOLE:
        return np.ones(requests.size, np.bool_)
    return share.owns(join.decoder.ids(requests, join.settings.id_field))


def may_block(settings: ModelSettings) -> bool:
    """Whether an event's prediction bears on its outcome."""
    is_told_by_risk = settings.default_label is not None or settings.let_through is not None
    return settings.task == "classification" and settings.let_through != 1 and is_told_by_risk


def with_others(own: Predictions, forest: Ensemble, events: Columns, rows: Sequence[int]) -> Predictions:
    """`own`, and at those rows what their shards will have predicted.

    Without these, the entities would take another shard's blocked payment for a sound one.
    """
    parts, places, start = [own], np.arange(len(own.ready)), 0
    for batch in forest.decoder.batches(events.of_rows(rows), labelled=False):
        usable = usable_rows(batch.size, batch.rejected)
        places[np.array(rows, np.intp)[start + usable]] = sum(len(part.ready) for part in parts) + np.arange(
            len(usable)
        )
        parts.append(predict_rows(forest.state, batch, usable))
        start += batch.size
    return joined_predictions(parts, own.classes, "classification").of_rows(places)
