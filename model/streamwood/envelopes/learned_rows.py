"""Which label each row was last learned with. An update that lacks its `before` cannot say whether the label is new."""

from hashlib import blake2b
from typing import Any

EXTRA_KEY = "learned_rows"
GENERATION = 250_000  # rows. Two generations are kept


class LearnedRows:
    """It lives in a model's `extra` as plain data, so it is stored in the same snapshot as what was learned."""

    def __init__(self, extra: dict[str, Any]) -> None:
        held = extra.get(EXTRA_KEY)
        if not (isinstance(held, list) and list(map(type, held)) == [dict, dict]):
            held = extra[EXTRA_KEY] = [{}, {}]
        self._generations: list[dict[str, int]] = held  # the newer first

    def swap(self, row: bytes, label: str | None) -> bool:
        """Remember the label, or with None forget the row. Says whether it was last learned with the same."""
        key, (newer, older) = blake2b(row, digest_size=6).hexdigest(), self._generations
        earlier = newer.pop(key, older.pop(key, None))
        if label is None:
            return False
        newer[key] = mark = int.from_bytes(blake2b(label.encode(), digest_size=4).digest())
        if len(newer) >= GENERATION:
            self._generations[:] = {}, newer
        return mark == earlier
