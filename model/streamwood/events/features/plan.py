"""The plan: the half-lives that are in use, and the names that the features go by."""

import math
from collections.abc import Sequence

from streamwood.durations import rounded
from streamwood.events.decoder import AMOUNTS
from streamwood.events.features.layout import HABITS
from streamwood.records.selection import OVERALL_FIELD
from streamwood.settings import ModelSettings

HalfLives = tuple[int, ...]  # in milliseconds, shortest first. They are round, so that a name tells the truth

# Where each feature stands among an entity's. Then come the counts, the label means and the unlabelled shares.
LAST_LABEL, RECENT, SINCE_EVENT, SINCE_LABEL, SINCE_CHANGE, AGAINST_HABITS = range(6)
COUNTS = AGAINST_HABITS + AMOUNTS * HABITS

# As shares of `label_wait`: from what has just happened, to a habit that spans many waits.
_SHARES = (1 / 24, 1 / 5, 1, 8)
_STEP = 5  # about the ratio of one half-life to the last


def first_half_lives(wait: int) -> HalfLives:
    lives: list[int] = []
    for share in _SHARES:
        life = rounded(wait * share)[0]
        lives.append(rounded(2 * lives[-1])[0] if lives and life <= lives[-1] else life)
    return tuple(lives)


def shorter_half_lives(lives: HalfLives, delay: int) -> HalfLives:
    """Those to add if labels come far sooner than the wait allows: down to their usual delay. At most two."""
    if len(lives) > len(_SHARES) or lives[0] < _STEP * delay:
        return ()
    return rounded(delay)[0], rounded(math.sqrt(delay * lives[0]))[0]


def features_per_entity(lives: HalfLives) -> int:
    return COUNTS + 3 * len(lives) - HABITS


def with_derived(ignore: Sequence[str], settings: ModelSettings) -> tuple[str, ...]:
    """A running join keeps the amounts that it chose. So a field that is left out later takes its features along."""
    derived = [f"*.{glob}_vs_usual_*" for glob in ignore if settings.entities and "_vs_usual_" not in glob]
    return tuple(dict.fromkeys((*ignore, *derived)))


def feature_names(settings: ModelSettings, half_lives: HalfLives, amounts: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Each feature's entity, and its place among that entity's features. The overall ones come as the last entity."""
    if not settings.entities:
        return {}
    target, lives = settings.target, [rounded(life)[1] for life in half_lives]
    mean = "rate" if settings.task == "classification" else "mean"
    means, shares = COUNTS + len(lives), COUNTS + 2 * len(lives)
    shared = {f"{target}_{mean}_{life}": means + place for place, life in enumerate(lives)}
    shared |= {f"unlabelled_share_{life}": shares + place for place, life in enumerate(lives[:-HABITS])}
    own = shared | {f"count_{life}": COUNTS + place for place, life in enumerate(lives)}
    own |= {
        f"{amount}_vs_usual_{life}": AGAINST_HABITS + field * HABITS + place
        for field, amount in enumerate(amounts)
        for place, life in enumerate(lives[-HABITS:])
    }
    own |= {
        f"last_{target}": LAST_LABEL,
        f"recent_{target}_{mean}": RECENT,
        "seconds_since_event": SINCE_EVENT,
        "seconds_since_label": SINCE_LABEL,
    }
    if settings.task == "classification":
        own["seconds_since_label_changed"] = SINCE_CHANGE
    kinds = [*((entity, own) for entity in settings.entities), (OVERALL_FIELD, shared)]
    return {
        f"{entity}.{name}": (field, place)
        for field, (entity, places) in enumerate(kinds)
        for name, place in places.items()
    }
