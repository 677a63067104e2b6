"""The one way in. Bytes, file rows, frames and dicts become flat named columns, and only then rows of numbers.

Its only state is the fields' notations, and a record means the same whichever batch it comes in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from streamwood.records.batch import Batch, encode
from streamwood.records.by_column import flat_columns
from streamwood.records.by_shape import shaped_columns
from streamwood.records.columnar import ColumnarRecords
from streamwood.records.columns import Columns
from streamwood.records.features import Reading
from streamwood.records.notations import Notations
from streamwood.records.rules import VERSIONS
from streamwood.records.selection import AS_SENT, Selection
from streamwood.records.wire import decode_all
from streamwood.settings import ModelSettings

_RECORDS_AT_ONCE = 4096

Item = TypeVar("Item")


@dataclass(frozen=True)
class Payloads:
    """Records that are still bytes, as Kafka carries them."""

    values: Sequence[bytes | None]


Sent = (
    Payloads | Sequence[object]
)  # the second is ColumnarRecords; or dicts, with a RecordError for each unreadable one
Records = Sent | Columns | Batch  # at any stage of the way


class Decoder:
    """Each model has one: `rules` is the version of the record rules that it was made with."""

    def __init__(self, settings: ModelSettings, rules: int, notations: Notations | None = None) -> None:
        self._settings, self._selection = settings, Selection.of(settings)
        self._notations = Notations({}) if notations is None else notations
        self._reading = Reading(VERSIONS[rules], settings.missing)

    def batches(self, records: Records, labelled: bool = True, noting: bool = False) -> Iterator[Batch]:
        """The whole way. A record that cannot be used keeps its row, and is listed in `rejected`.

        `noting` is for records that are to be learned: what they show of their fields' notations is kept.
        """
        if isinstance(records, Batch):
            yield records
        else:
            for columns in [records] if isinstance(records, Columns) else self.columns(records):
                yield encode(columns, self._settings, self._reading, self._notations, labelled, noting)

    def columns(self, records: Sent) -> Iterator[Columns]:
        """The first half of the way, for those who read fields by name."""
        return to_columns(records, self._selection)


def to_columns(records: Sent, selection: Selection = AS_SENT) -> Iterator[Columns]:
    """The records in order, in as many parts as it takes to keep each small."""
    if isinstance(records, ColumnarRecords):
        yield records.as_columns()
    elif isinstance(records, Payloads):
        for values in _in_parts(records.values):
            shaped = shaped_columns(values, partial(_parsed, AS_SENT))
            yield from [shaped] if shaped else _parsed(selection, values)
    else:
        for objects in _in_parts(records):
            yield from flat_columns(objects, selection, {})


def _parsed(selection: Selection, values: Sequence[bytes | None]) -> Iterator[Columns]:
    objects, undecodable = decode_all(values)
    return flat_columns(objects, selection, undecodable)


def _in_parts(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + _RECORDS_AT_ONCE] for start in range(0, len(items), _RECORDS_AT_ONCE))
