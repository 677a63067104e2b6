"""A file's rows in the form that the model learns from."""

from collections.abc import Iterator, Sequence

from streamwood.records.batch import Batch, batch_of_arrays, batches_of
from streamwood.settings import ModelSettings
from streamwood_worker.files.columnar import ColumnarRecords
from streamwood_worker.files.dialect import Record
from streamwood_worker.files.source import Source


def as_batches(records: Sequence[Record], settings: ModelSettings) -> Iterator[Batch]:
    if isinstance(records, ColumnarRecords):
        yield batch_of_arrays(records.columns, settings)
    else:
        yield from batches_of(records, settings)


def labelled_batches(source: Source, settings: ModelSettings) -> Iterator[Batch]:
    for records in source.batches():
        yield from as_batches(records, settings)
