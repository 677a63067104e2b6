"""From messages to a table's changes. No Kafka call is made here."""

from collections.abc import Sequence

import numpy as np

from streamwood.envelopes import flattened
from streamwood.envelopes.change import Change
from streamwood.events.changes.rows import Changelog
from streamwood_worker.roles.intake import Headers, Received, headers_of
from streamwood_worker.roles.joiner.times import stamps_of

ASKED_HEADER = "streamwood-http"  # on an event that was asked over HTTP, and on its answer


def log_of(received: Received, rows: Sequence[int]) -> Changelog:
    """Of records that have been opened."""
    assert isinstance(received.records, Sequence)
    messages, records = [received.messages[row] for row in rows], [received.records[row] for row in rows]
    direct = np.zeros(len(rows), np.bool_)
    for place, headers in enumerate(map(headers_of, messages)):
        if headers:
            direct[place] = any(name == ASKED_HEADER for name, _ in headers)
            if isinstance(change := records[place], Change):
                fill_in(change, headers)
    return Changelog(records, stamps_of(messages), direct)


def fill_in(change: Change, headers: Headers) -> None:
    """From `add.headers`. Connect writes a header as plain text, or with its JSON converter in quotes."""
    added = {name: value.decode(errors="replace").strip('"') for name, value in headers or () if value}
    change.op, change.made_at = change.op or flattened.op_in(added), change.made_at or flattened.time_in(added)
