import csv
from itertools import islice

import pytest

from streamwood.records.flatten import flatten
from streamwood_worker.demo.stream import drifting_records


@pytest.fixture
def payments_csv(tmp_path):
    """Writes made-up payments as a CSV file, and gives its path and the records."""

    def write(task="classification", rows=1500, flip_every=None):
        records = list(islice(drifting_records(task, flip_every), rows))
        path = tmp_path / f"{task}-{rows}.csv"
        with path.open("w", newline="") as file:
            flat = [flatten(record) for record in records]
            csv.writer(file).writerows([flat[0], *(row.values() for row in flat)])
        return path, records

    return write
