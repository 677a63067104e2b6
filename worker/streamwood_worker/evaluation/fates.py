"""What became of a replay's events and labels, for people."""

from collections.abc import Iterator, Mapping

from streamwood.events.counts import Counts
from streamwood.events.losses import losses
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.replaying import JoinedEvaluation
from streamwood_worker.files.dialect import FileError
from streamwood_worker.terminal import printable, warn

ODD_EVENTS = {
    "repeated": "repeated an id",
    "no_id": "had no id",
    "unusable": "could not be read",
    "backfill": "were over a wait older than those in the model",
}
UNKNOWN = {
    "declared": "by their label",
    "blocked": "as they were blocked",
    "outage": "as the labels had an outage",
    "misdated": "as they were misdated",
}
ODD_LABELS = {
    "early": "came before their event",
    "repeated": "repeated an earlier one",
    "corrected": "corrected an earlier one",
    "late": "came after the wait",
    "no_event": "found no event",
    "unusable": "could not be used",
    "dropped": "were for dropped events",
}


def fate_lines(counts: Counts, settings: ModelSettings) -> Iterator[str]:
    """Of the odd cases, only those that happened."""
    outcomes = {
        "labelled": "got a label",
        "default": f"got the default {settings.default_label}",
        "unlabelled": "got none and were not learned",
        "dropped": "were dropped as too many waited",
        "unknown": "have an unknown outcome",
    }
    usual, labels = _cases(counts.settled, outcomes), counts.labels
    if counts.waiting:
        usual.append(f"{counts.waiting:,} still wait, so are neither scored nor learned")
    yield printable(f"Events: {sum(counts.events.values()):,}. {'; '.join(usual)}.")
    if odd := _cases(counts.unknown, UNKNOWN):
        yield f"  Unknown, so neither scored nor learned: {'; '.join(odd)}."
    if odd := _cases(counts.events, ODD_EVENTS):
        yield f"  Not learned: {'; '.join(odd)}."
    if counts.odd_times["missing"]:
        yield f"  Times: {counts.odd_times['missing']:,} had no usable time."
    cases = [f"{labels['matched']:,} found their event within {settings.label_wait}", *_cases(labels, ODD_LABELS)]
    yield f"Labels: {sum(labels.values()):,}. {'; '.join(cases)}."
    if counts.labels_without_time:
        yield f"  Times: {counts.labels_without_time:,} had no usable time."
    if settings.entities:
        forgotten = f"; {counts.entities_forgotten:,} were forgotten for room" if counts.entities_forgotten else ""
        yield f"Entities: {counts.entities:,} are remembered{forgotten}."


def check_fates(evaluation: JoinedEvaluation) -> None:
    """Warns of what makes the scores mean little, and refuses a replay in which nothing was learned."""
    counts, settings = evaluation.counts, evaluation.settings
    for row, error, count in evaluation.replay.label_rejections.values():
        warn(f"set aside {count:,} label(s). The first is row {row + 1:,} of the labels: {error.message}")
    for name, by_code in evaluation.replay.sources.rejections.items():
        for row, error, count in by_code.values():
            warn(f"set aside {count:,} row(s) of {name}. The first is row {row + 1:,} of its file: {error.message}")
    for loss in losses(counts, settings):
        warn(loss.message)
    for field in evaluation.leaks.telling_fields():
        warn(
            f"the field {field!r} alone all but gives {settings.target!r}. If it is filled in only after the outcome, "
            f"the scores flatter, and a live model will not have it: leave it out with --ignore {field}."
        )
    if evaluation.learned:
        if len(classes := evaluation.forest.classes) == 1 and settings.default_label is None:
            warn(f"every label is {classes[0]!r}. If no label means the other class, name that with --default-label.")
    elif counts.lost:
        raise FileError(
            "No event was learned: these all still wait, and the model holds no records of the earlier ones. Give a "
            "longer history, or save the model with --keep-records."
        )
    elif counts.waiting and not counts.overdue and not any(counts.settled.values()):
        raise FileError(
            f"No event was learned: all still wait, as their times span less than label_wait ({settings.label_wait}) "
            "or no label is dated before the last of them. Give a longer history, or a shorter --label-wait."
        )
    elif not counts.settled["labelled"]:
        raise FileError(
            "No event was learned, as none got a label in time. Check that the two files belong together, that both "
            f"spell {settings.id_field!r} alike, and that --label-wait is long enough."
        )


def _cases(counts: Mapping[str, int], words: Mapping[str, str]) -> list[str]:
    return [f"{counts[case]:,} {said}" for case, said in words.items() if counts[case]]
