"""The features that a forest knows, and that its join no longer serves. Requests lack those through nobody's fault."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from streamwood.errors import ModelFileError
from streamwood.events.finding.histories import pairs_of
from streamwood.events.pages import Page
from streamwood.records.decoder import Payloads, to_columns
from streamwood.records.selection import OVERALL_FIELD
from streamwood.settings import ModelSettings


def retired_features(fields: Iterable[str], pages: Sequence[bytes | None], settings: ModelSettings) -> set[str]:
    """`pages` are records of the waiting log. If an event's field goes, what was made of it is lacking, not retired."""
    fields, retired = set(fields), set[str]()
    for value in pages:
        with suppress(ModelFileError):  # the joiner reports it
            page = Page.from_bytes(value or b"")
            sent = {name for columns in to_columns(Payloads(page.payloads)) for name in columns.values}
            origins = (*sent, *settings.entities, *pairs_of(settings.entities), *settings.sources, OVERALL_FIELD)
            made = tuple(f"{origin}." for origin in origins)
            retired |= {name for name in fields.difference(sent, page.names, page.texts) if name.startswith(made)}
    return retired
