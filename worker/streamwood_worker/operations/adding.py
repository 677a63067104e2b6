"""More entities, tables and streams for a running join. It can lose none. No Kafka call is made here."""

from collections.abc import Collection, Mapping
from typing import Any

from streamwood.errors import SettingsError
from streamwood.source_settings import SOURCE_KINDS, Source
from streamwood_worker.snapshots.adoption import ADDABLE, essence, shown
from streamwood_worker.snapshots.manifest import Setup


def with_additions(setup: Setup, given: Mapping[str, Any], flags: Collection[str]) -> dict[str, Any]:
    """The whole of each of those settings that is given: what is stored, and then what is new."""
    whole: dict[str, Any] = {}
    for kind in filter(given.__contains__, ADDABLE):
        stored, wanted = getattr(setup.settings, kind), given[kind]
        new, lacking = (
            [name for name in one if name not in other] for one, other in ((wanted, stored), (stored, wanted))
        )
        # A flag may name just what it adds, and a file may be from before an earlier command.
        if lacking and not (new if kind in flags else kind in setup.overruled):
            raise SettingsError(
                f"{kind} would lose {lacking[0]}, but the join's state and its waiting events rest on it. Nothing was "
                f"changed. Keep it there, and stop using its features with --ignore '{lacking[0]}.*'."
            )
        if kind in SOURCE_KINDS:
            _refuse_other_keys(kind, essence(kind, stored), essence(kind, wanted))
            whole[kind] = stored | {name: wanted[name] for name in new}
        else:
            whole[kind] = (*stored, *new)
    return whole


def _refuse_other_keys(kind: str, stored: Mapping[str, Source], wanted: Mapping[str, Source]) -> None:
    for name, source in wanted.items():
        if stored.get(name, source) != source:
            raise SettingsError(
                f"[{kind}.{name}] cannot change from {shown(stored[name])} to {shown(source)}, since its rows are kept "
                f"by those fields. Nothing was changed. Add it under another name, with the same topic, and give "
                f"--ignore '{name}.*'."
            )
