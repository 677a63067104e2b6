"""A trainer's log lines about records that are read without an error, and yet probably not as they are meant."""

import logging
import time
from collections.abc import Iterator, Sequence

from streamwood.ensemble import Ensemble
from streamwood.envelopes.opening import envelope_hint
from streamwood.records.columns import Columns
from streamwood.records.decoder import Payloads, to_columns
from streamwood.records.looks import misread_fields
from streamwood_worker.kafka.receiving import BATCH_BYTES
from streamwood_worker.roles.intake import Received
from streamwood_worker.terminal import nearest_names

SAMPLE_RECORDS = 256
LARGEST_SAMPLED = BATCH_BYTES // SAMPLE_RECORDS
LOOK_SECONDS = 600.0  # from one sample to the next
UNLABELLED_SECONDS = 60.0
MOST_TOLD = 500  # different lines. A flood of junk fields could make any number
log = logging.getLogger(__name__)


class Lookout:
    def __init__(self, shard: int) -> None:
        self._shard = shard
        self._sample: list[bytes | None] = []
        self._sampled_at = time.monotonic()
        self._told: set[str] = set()
        self._learned = self._unused = self._unlabelled = 0
        self._unlabelled_told_at = -UNLABELLED_SECONDS

    def saw(self, received: Received, forest: Ensemble) -> None:
        """A batch has been learned. Each finding is told once."""
        for finding in (*self._in_sample(received, forest), *self._in_model(forest)):
            if finding not in self._told and len(self._told) < MOST_TOLD:
                self._told.add(finding)
                log.warning("Shard %d: %s", self._shard, finding)

    def skipped(self, received: Received, rows: Sequence[int], forest: Ensemble) -> None:
        """These rows had no label, or no weight."""
        self._unlabelled += len(rows)
        if not rows or time.monotonic() - self._unlabelled_told_at < UNLABELLED_SECONDS:
            return
        target, names = forest.settings.target, list(_columns(received.payloads(rows[-1:])).values)
        if target in names:
            level, finding = logging.INFO, "The field is there, but it is empty or the record weighs nothing."
        else:
            remedy = envelope_hint(names) or "If one of those is the label, mend the producer or the setting target."
            level, finding = logging.WARNING, f"The nearest fields are {nearest_names(target, names)}. {remedy}"
        log.log(
            level, "Shard %d: skipped %d records that have no %r. %s", self._shard, self._unlabelled, target, finding
        )
        self._unlabelled, self._unlabelled_told_at = 0, time.monotonic()

    def _in_sample(self, received: Received, forest: Ensemble) -> Iterator[str]:
        if time.monotonic() - self._sampled_at > LOOK_SECONDS:
            self._sample, self._sampled_at = [], time.monotonic()
        before = len(self._sample)
        wanted = range(min(SAMPLE_RECORDS - before, len(received.messages)))
        self._sample += [
            value if value and len(value) < LARGEST_SAMPLED else None for value in received.payloads(wanted)
        ]
        if len(self._sample).bit_length() > before.bit_length():
            columns = _columns(self._sample)
            yield from filter(None, [envelope_hint(columns.values)])
            if forest.state.record_rules > 1:
                yield from misread_fields(columns, forest.settings, forest.state.field_notations)

    def _in_model(self, forest: Ensemble) -> Iterator[str]:
        state = forest.records_learned.bit_length(), len(forest.vocabulary.unused)
        if state != (self._learned, self._unused):
            self._learned, self._unused = state
            noted = (field for field in forest.fields() if field.note and field.kind != "empty")
            if forest.settings.label_wait:  # an array or a text is no loss if the join has made features of it
                read = {name.rpartition(".")[0] for name in forest.vocabulary.fields}
                noted = (field for field in noted if field.name not in read or field.kind == "mixed")
            yield from (f"The field {field.name[:60]!r}: {field.note}." for field in noted)


def _columns(payloads: Sequence[bytes | None]) -> Columns:
    return next(to_columns(Payloads(payloads)))
