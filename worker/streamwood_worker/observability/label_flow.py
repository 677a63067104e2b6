"""Whether labels still come, and still find their events. Labels may come by the second or by the week, so it goes by
counts and by the events' time, never by the wall's."""

from collections.abc import Iterator

from streamwood.events.counts import LABELS_IN_TIME, Counts
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample

RECENT_LABELS = 200  # the mean age of those that the matched share is taken over
FEWEST_LABELS = 20


class LabelFlow:
    def __init__(self, start: Counts) -> None:
        self._latest = self._at_last_label = start
        self._labels = self._matches = 0.0  # each fades as later labels come

    def note(self, counts: Counts) -> None:
        labels, matches = _arrived(counts) - _arrived(self._latest), _in_time(counts) - _in_time(self._latest)
        kept = (1 - 1 / RECENT_LABELS) ** labels
        weight = RECENT_LABELS * (1 - kept) / labels if labels else 1.0  # the mean of the new labels'
        self._labels = kept * self._labels + weight * labels
        self._matches = min(kept * self._matches + weight * matches, self._labels)  # an early one matches only later
        if labels or self._at_last_label.watermark is None:
            self._at_last_label = counts
        self._latest = counts

    def samples(self) -> Iterator[MetricSample]:
        now, then = self._latest, self._at_last_label
        if self._labels >= FEWEST_LABELS:
            yield sample(catalog.LABELS_MATCHED, self._matches / self._labels)
        if now.watermark is not None and then.watermark is not None:
            yield sample(catalog.SILENCE_SECONDS, max(0.0, now.watermark - then.watermark))
            yield sample(catalog.SILENCE_EVENTS, sum(now.events.values()) - sum(then.events.values()))


def _arrived(counts: Counts) -> int:
    """With the unclaimed ones, or labels whose ids are wrong would show only after a whole wait."""
    return sum(counts.labels.values()) - counts.labels.get("dropped", 0) + counts.labels_unclaimed


def _in_time(counts: Counts) -> int:
    return sum(counts.labels.get(outcome, 0) for outcome in LABELS_IN_TIME)
