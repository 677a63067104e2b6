"""Local dates and numbers in the text of nested records, read as they are in the cells of a CSV file."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from streamwood.records.limits import MAX_NESTING
from streamwood.records.notation import PLAIN, Notation, shown_by
from streamwood_worker.files.cells import local_number
from streamwood_worker.files.dates import DateFormat
from streamwood_worker.files.dialect import Dialect, Record

Place = tuple[dict[str, Any], str]  # an object, and a key of it


class Texts:
    """The first batch settles how each field is written. One that comes later is left to the record rules."""

    def __init__(self, first: Sequence[Record], dialect: Dialect, id_fields: Sequence[str]) -> None:
        self.notations: dict[str, Notation] = {}
        self._decimal, self._whole_numbers = dialect.mark, dialect.date_format is not None  # as in 20260131
        self._dates: dict[str, DateFormat] = {}
        self._id_fields = id_fields
        for name, places in self._places(first).items():
            texts = list(dict.fromkeys(str(holder[key]).strip() for holder, key in places))
            if dates := DateFormat(name, texts, dialect):
                self._dates[name] = dates
            notation = Notation(dates.format, (not dates and self._decimal) or shown_by(texts).decimal)
            if notation != PLAIN:
                self.notations[name] = notation

    def convert(self, records: Sequence[Record]) -> None:
        """In place."""
        if not self._dates and not self._decimal:
            return
        for name, places in self._places(records).items():
            dates = self._dates.get(name)
            for holder, key in places if dates or self._decimal else ():
                text = str(holder[key]).strip()
                value = (dates and dates.as_iso(text)) or (self._decimal and local_number(text, self._decimal))
                if value is not None:
                    holder[key] = value

    def _places(self, records: Sequence[Record]) -> dict[str, list[Place]]:
        places = defaultdict(list)
        objects = [("", record, 1) for record in records]
        for prefix, holder, depth in objects:
            for key, value in holder.items():
                if type(value) is str or (self._whole_numbers and type(value) is int):
                    places[prefix + key].append((holder, key))
                elif type(value) is dict and depth < MAX_NESTING:
                    objects.append((f"{prefix}{key}.", value, depth + 1))
        return {name: own for name, own in places.items() if name not in self._id_fields}
