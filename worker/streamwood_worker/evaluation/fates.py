"""What became of a replay's events and labels, for people. docs/events.md has the table of these cases."""

from collections.abc import Iterator, Mapping

from streamwood.events.counts import LABELS_IN_TIME
from streamwood.replaying import Fates
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.replaying import JoinedEvaluation
from streamwood_worker.files.dialect import FileError
from streamwood_worker.terminal import printable, warn

WORRYING_SHARE = 0.2  # of the labels, or of the events

ODD_EVENTS = {"repeated": "repeated an id", "no_id": "had no id", "unusable": "could not be read"}
ODD_TIMES = {
    "missing": "had no usable time",
    "out_of_order": "were out of order",
    "future": "were dated far ahead",
}
ODD_LABELS = {
    "early": "came before their event",
    "repeated": "repeated an earlier one",
    "corrected": "corrected an earlier one",
    "late": "came after the wait",
    "no_event": "found no event",
    "unusable": "could not be used",
}


def fate_lines(fates: Fates, settings: ModelSettings) -> Iterator[str]:
    """Of the odd cases, only those that happened."""
    settled, labels = fates["settled"], fates["labels"]
    outcomes = {
        "labelled": "got a label",
        "default": f"got the default {settings.default_label}",
        "unlabelled": "got none and were not learned",
        "dropped": "were dropped as too many waited",
    }
    usual = _cases(settled, outcomes)
    if fates["waiting"]:
        usual.append(f"{fates['waiting']:,} still wait, so are neither scored nor learned")
    yield printable(f"Events: {sum(fates['events'].values()):,}. {'; '.join(usual)}.")
    if odd := _cases(fates["events"], ODD_EVENTS):
        yield f"  Not learned: {'; '.join(odd)}."
    if odd := _cases(fates["odd_times"], ODD_TIMES):
        yield f"  Times: {'; '.join(odd)}."
    cases = [f"{labels['matched']:,} found their event within {settings.label_wait}", *_cases(labels, ODD_LABELS)]
    yield f"Labels: {sum(labels.values()):,}. {'; '.join(cases)}."
    if fates["labels_without_time"]:
        yield f"  Times: {fates['labels_without_time']:,} had no usable time."
    if settings.entities:
        forgotten = f"; {fates['entities_forgotten']:,} were forgotten for room" if fates["entities_forgotten"] else ""
        yield f"Entities: {fates['entities']:,} are remembered{forgotten}."


def check_fates(evaluation: JoinedEvaluation) -> None:
    """Warns of what makes the scores mean little, and refuses a replay in which nothing was learned."""
    fates, settings = evaluation.fates, evaluation.settings
    for row, error, count in evaluation.replay.label_rejections.values():
        warn(f"set aside {count:,} label(s). The first is row {row + 1:,} of the labels: {error.message}")
    for worry in (*_worries_about_events(fates, settings), *_worries_about_labels(fates, settings)):
        warn(worry)
    if evaluation.learned:
        if len(classes := evaluation.forest.classes) == 1 and settings.default_label is None:
            warn(f"every label is {classes[0]!r}. If no label means the other class, name that with --default-label.")
    elif not any(fates["settled"].values()) and fates["waiting"]:
        raise FileError(
            f"No event was learned: all still wait, as their times span less than label_wait ({settings.label_wait}). "
            "Give a longer history, or a shorter --label-wait."
        )
    elif not fates["settled"]["labelled"]:
        raise FileError(
            "No event was learned, as none that is settled got a label. Check that the two files belong together, "
            "and that --label-wait is long enough."
        )


def _worries_about_events(fates: Fates, settings: ModelSettings) -> Iterator[str]:
    events, times = fates["events"], fates["odd_times"]
    total = sum(events.values())
    if (unnamed := events["repeated"] + events["no_id"]) > WORRYING_SHARE * total:
        yield (
            f"{unnamed:,} of {total:,} events repeat an earlier {settings.id_field!r} or have none, and are not "
            "learned. Give --id-field a field that names each event."
        )
    if times["missing"] > WORRYING_SHARE * total:
        yield (
            f"{times['missing']:,} of {total:,} events have no usable {settings.time_field!r}, so the clock stood "
            "still for them. Write times as ISO or epoch, or give --date-format."
        )
    if (unsorted := times["out_of_order"] + times["future"]) > WORRYING_SHARE * total:
        yield (
            f"{unsorted:,} of {total:,} events are out of order, so their waits and features are wrong. "
            f"Sort both files by {settings.time_field!r}, oldest first."
        )
    if fates["settled"]["dropped"]:
        yield f"{fates['settled']['dropped']:,} events were dropped while they waited. Raise --max-waiting-events."
    if fates["overdue"]:
        yield (
            f"{fates['overdue']:,} events are past their wait, but are held since the labels stop long before them. "
            "Check that the labels cover the same time as the events."
        )


def _worries_about_labels(fates: Fates, settings: ModelSettings) -> Iterator[str]:
    labels = fates["labels"]
    total, in_time = sum(labels.values()), sum(labels[case] for case in LABELS_IN_TIME)
    missed = "got the default label" if settings.default_label is not None else "were not learned"
    if labels["late"] > WORRYING_SHARE * total:
        yield (
            f"{labels['late']:,} of {total:,} labels came after label_wait ({settings.label_wait}), so their events "
            f"{missed}. Raise --label-wait, and check that both files give times in the same zone."
        )
    if labels["no_event"] > WORRYING_SHARE * total:
        yield (
            f"only {in_time:,} of {total:,} labels found their event in time, and {labels['no_event']:,} found none. "
            f"Check that both files spell {settings.id_field!r} alike (007 is not 7), cover the same time and are "
            "sorted by it, and that --label-wait is long enough."
        )
    if labels["early"] > WORRYING_SHARE * total:
        yield (
            f"{labels['early']:,} of {total:,} labels are dated before their event. A label's {settings.time_field!r} "
            "must say when it became known, or the scores flatter. Check it, and both files' time zones."
        )
    if fates["labels_without_time"] > WORRYING_SHARE * total:
        yield (
            f"{fates['labels_without_time']:,} of {total:,} labels have no usable {settings.time_field!r}. "
            "Write times as ISO or epoch, or give --date-format."
        )


def _cases(counts: Mapping[str, int], words: Mapping[str, str]) -> list[str]:
    return [f"{counts[case]:,} {said}" for case, said in words.items() if counts[case]]
