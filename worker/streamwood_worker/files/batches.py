"""A file's rows in the form that the model learns from."""

from collections.abc import Iterator

from streamwood.records.batch import Batch, read_batch
from streamwood.settings import ModelSettings
from streamwood_worker.files.source import Source


def labelled_batches(source: Source, settings: ModelSettings) -> Iterator[Batch]:
    return (read_batch(records, settings) for records in source.batches())
