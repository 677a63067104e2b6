"""How `entity_memory_mb` is shared out. It follows from the settings alone, so a replay forgets the same keys."""

from typing import NamedTuple

from streamwood.settings import ModelSettings

MOST_TEXTS = 16  # fields whose words have a model


class Memory(NamedTuple):
    """In bytes."""

    entities: int
    histories: int
    table: int  # each
    stream: int
    text: int
    effects: int  # the linear model of the entities
    waiting_keys: int

    @classmethod
    def of(cls, settings: ModelSettings, finds: bool = True) -> "Memory":
        """A join of format 2 finds no features, and its entities have all the room."""
        whole, has_entities = settings.entity_memory_mb * 2**20, bool(settings.entities)
        if not finds:
            return cls(int(whole), 0, 0, 0, 0, 0, 0)
        shares = (8 * has_entities, 3 * has_entities, 8, 8, 2 / MOST_TEXTS, has_entities, 1)
        counts = (1, 1, len(settings.tables), len(settings.streams), MOST_TEXTS, 1, 1)
        total = sum(share * count for share, count in zip(shares, counts, strict=True))
        return cls(*(int(whole * share / total) for share in shares))
