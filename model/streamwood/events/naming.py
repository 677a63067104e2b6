"""The half-lives of entities' features, and the names that the features go by."""

from collections.abc import Sequence

from streamwood.durations import rounded
from streamwood.events import history
from streamwood.events.layout import BACKLOGS, HABITS
from streamwood.records.selection import OVERALL_FIELD
from streamwood.settings import ModelSettings

# As shares of `label_wait`: from what has just happened, to a habit that spans many waits.
_SHARES = (1 / 24, 1 / 5, 1, 8)


def half_lives(wait: int) -> list[tuple[int, str]]:
    """In milliseconds, and as they are written. They are round, so that a name tells the truth."""
    lives: list[tuple[int, str]] = []
    for share in _SHARES:
        life = rounded(wait * share)
        lives.append(rounded(2 * lives[-1][0]) if lives and life[0] <= lives[-1][0] else life)
    return lives


def with_derived(ignore: Sequence[str], settings: ModelSettings) -> tuple[str, ...]:
    """A running join keeps the amounts that it chose. So a field that is left out later takes its features along."""
    derived = [f"*.{glob}_vs_usual_*" for glob in ignore if settings.entities and "_vs_usual_" not in glob]
    return tuple(dict.fromkeys((*ignore, *derived)))


def feature_names(settings: ModelSettings, amounts: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Each feature's entity, and its place among that entity's features. The overall ones come as the last entity."""
    if not settings.entities:
        return {}
    target, lives = settings.target, [written for _, written in half_lives(settings.wait_ms)]
    mean = "rate" if settings.task == "classification" else "mean"
    shared = {f"{target}_{mean}_{life}": history.LABEL_MEANS + place for place, life in enumerate(lives)}
    shared |= {
        f"unlabelled_share_{life}": history.UNLABELLED_SHARES + place for place, life in enumerate(lives[:BACKLOGS])
    }
    own = shared | {f"count_{life}": history.COUNTS + place for place, life in enumerate(lives)}
    own |= {
        f"{amount}_vs_usual_{life}": history.AGAINST_HABITS + field * HABITS + place
        for field, amount in enumerate(amounts)
        for place, life in enumerate(lives[-HABITS:])
    }
    own |= {
        f"last_{target}": history.LAST_LABEL,
        f"recent_{target}_{mean}": history.RECENT,
        "seconds_since_event": history.SINCE_EVENT,
        "seconds_since_label": history.SINCE_LABEL,
    }
    if settings.task == "classification":
        own["seconds_since_label_changed"] = history.SINCE_CHANGE
    kinds = [*((entity, own) for entity in settings.entities), (OVERALL_FIELD, shared)]
    return {
        f"{entity}.{name}": (field, place)
        for field, (entity, places) in enumerate(kinds)
        for name, place in places.items()
    }
