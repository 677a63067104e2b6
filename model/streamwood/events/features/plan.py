"""The plan: the half-lives that are in use, and the names that the features go by."""

from collections.abc import Sequence
from typing import NamedTuple

from streamwood.durations import DAY, rounded
from streamwood.events.decoder import AMOUNTS
from streamwood.events.features.layout import HABITS
from streamwood.records.selection import OVERALL_FIELD
from streamwood.settings import ModelSettings

HalfLives = tuple[int, ...]  # in milliseconds, shortest first. They are round, so that a name tells the truth

# Where each feature stands among an entity's. Then come the counts, the label means and the unlabelled shares.
LAST_LABEL, RECENT, SINCE_EVENT, SINCE_LABEL, SINCE_CHANGE, AGAINST_HABITS = range(6)
COUNTS = AGAINST_HABITS + AMOUNTS * HABITS

# As shares of the time scale: from what has just happened, to a habit.
_SHARES = (1 / 24, 1 / 5, 1, 8)
_DELAYS_PER_SCALE = 24  # so that the shortest half-life is about the labels' usual delay


class Plan(NamedTuple):
    half_lives: HalfLives
    # The longest count and the longest overall mean grow with the stream's age, and trees take them for a calendar.
    # A forest of format 2 has learned from them.
    tells_age: bool = False
    # The half-lives may still change, so nothing that is named after one is served: a forest would keep room for it.
    provisional: bool = False

    @classmethod
    def first(cls, settings: ModelSettings) -> "Plan":
        """With a default label, most outcomes take the whole wait, however soon the others come."""
        plan = cls.for_scale(settings.wait_ms)
        return plan._replace(provisional=settings.default_label is None and plan != cls.for_labels(settings.wait_ms, 0))

    @classmethod
    def for_scale(cls, scale: int) -> "Plan":
        lives: list[int] = []
        for share in _SHARES:
            life = rounded(scale * share)[0]
            lives.append(rounded(2 * lives[-1])[0] if lives and life <= lives[-1] else life)
        return cls(tuple(lives))

    @classmethod
    def for_labels(cls, wait: int, delay: int) -> "Plan":
        """A wait that is far longer than the labels need is no time scale. A day is the least: habits are daily."""
        scale = rounded(max(_DELAYS_PER_SCALE * delay, DAY))[0]
        return cls.for_scale(scale if 2 * scale < wait else wait)


def features_per_entity(lives: HalfLives) -> int:
    return COUNTS + 3 * len(lives) - HABITS


def with_derived(ignore: Sequence[str], settings: ModelSettings) -> tuple[str, ...]:
    """A running join keeps the amounts that it chose. So a field that is left out later takes its features along."""
    derived = [f"*.{glob}_vs_usual_*" for glob in ignore if settings.entities and "_vs_usual_" not in glob]
    return tuple(dict.fromkeys((*ignore, *derived)))


def feature_names(settings: ModelSettings, plan: Plan, amounts: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Each feature's entity, and its place among that entity's features. The overall ones come as the last entity."""
    if not settings.entities:
        return {}
    target, lives = settings.target, [rounded(life)[1] for life in plan.half_lives]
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
    if not plan.tells_age:
        del own[f"count_{lives[-1]}"], shared[f"{target}_{mean}_{lives[-1]}"]
    if plan.provisional:
        own, shared = {}, {}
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
