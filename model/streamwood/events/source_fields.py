"""Which fields of a table or a stream name entities."""

from streamwood.settings import ModelSettings
from streamwood.source_settings import table_of


def paired_fields(settings: ModelSettings, source: str) -> dict[str, str]:
    """By entity: a stream's field of that name, such as the product in a customer's purchases."""
    own = settings.streams.get(source)
    fields = {entity: entity.rpartition(".")[2] for entity in settings.entities if own and entity != own.event_field}
    return {entity: field for entity, field in fields.items() if own and field != own.key}


def entities_in(settings: ModelSettings, source: str) -> dict[str, str]:
    """By the source's field, other than its key: the entity that it names."""
    added = (name for name in settings.entities if source in settings.tables and table_of(name, (source,)))
    paired = {field: entity for entity, field in paired_fields(settings, source).items()}
    return paired | {name.removeprefix(f"{source}."): name for name in added}
