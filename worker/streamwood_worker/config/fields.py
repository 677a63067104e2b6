"""Each top-level setting as a user meets it: its flag, its variable, and how its value is read and checked."""

import contextlib
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any, get_args

import msgspec
from msgspec import inspect as types

from streamwood.errors import SettingsError
from streamwood_worker.config.settings import WorkerSettings

VARIABLE_PREFIX = "STREAMWOOD_"
# No flags for these: any user of a machine can read a command line, passwords included.
TABLES = ("topics", "labels", "tables", "streams", "kafka", "schema_registry")


@dataclass(frozen=True)
class Setting:
    name: str
    annotation: Any
    default: Any  # msgspec.NODEFAULT where the setting is required
    description: str
    kinds: tuple[types.Type, ...]  # the alternatives of its type

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return VARIABLE_PREFIX + self.name.upper()

    @property
    def is_table(self) -> bool:
        return self.name in TABLES

    @property
    def is_switch(self) -> bool:
        return self._allows(types.BoolType)

    @property
    def is_list(self) -> bool:
        """Whether its text is items with commas between them, so that a repeated flag adds up."""
        return self._allows(types.VarTupleType, types.DictType) or self.name == "brokers"

    @property
    def choices(self) -> list[str]:
        return [str(value) for kind in self.kinds if isinstance(kind, types.LiteralType) for value in kind.values]

    @property
    def metavar(self) -> str:
        shapes = {types.VarTupleType: "A,B", types.DictType: "A=X,B=Y", types.IntType: "N", types.FloatType: "X"}
        others = [kind for kind in self.kinds if not isinstance(kind, types.LiteralType | types.NoneType)]
        return "|".join(self.choices + [shapes.get(type(kind), "TEXT") for kind in others])

    @property
    def default_text(self) -> str:
        """The default as it would be typed; empty if there is none."""
        if self.default in (msgspec.NODEFAULT, None, {}) or self.is_table:
            return ""
        if isinstance(self.default, tuple):
            return ",".join(self.default)
        return str(self.default).lower() if self.is_switch else str(self.default).removesuffix(".0")

    def from_text(self, text: str, source: str) -> Any:
        """What a flag's or a variable's text would be in the settings file."""
        items = [item.strip() for item in text.split(",") if item.strip()]
        if self._allows(types.VarTupleType):
            return list(dict.fromkeys(items))
        if self._allows(types.DictType):
            if not all("=" in item for item in items):
                raise SettingsError(f"{source} takes name=value pairs with commas between them.")
            return {key.strip(): value.strip() for key, _, value in (item.rpartition("=") for item in items)}
        if self._allows(types.IntType, types.FloatType):
            for number in (int, float):
                with contextlib.suppress(ValueError):
                    return number(text)
            with contextlib.suppress(ValueError):
                return float(text[:-1] + "e-2") if text.endswith("%") else text
        return text

    def check(self, value: Any, source: str) -> Any:
        """`value` in the setting's own type. `source` says where the user gave it."""
        if self._allows(types.StrType) and not self._allows(types.FloatType):
            value = _as_text(value)
        elif self._allows(types.VarTupleType) and isinstance(value, list):
            value = [_as_text(item) for item in value]
        try:
            return msgspec.convert(value, self.annotation, strict=False)
        except msgspec.ValidationError as error:
            remedy = str(error).replace("`", "")
            if self.metavar == "|".join(self.choices):
                remedy = f"Give {' or '.join(self.choices)}"
            elif "regex" in remedy:
                remedy = "Use up to 200 letters, digits, dots, underscores and hyphens"
            found = "not usable" if self.name == "http_token" else repr(value)
            raise SettingsError(f"{self.name} is {found} ({source}). {remedy}. {self.description}") from None

    def _allows(self, *kinds: type[types.Type]) -> bool:
        return any(isinstance(kind, kinds) for kind in self.kinds)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    return next(iter(difflib.get_close_matches(name, list(known), n=1)), None)


def _as_text(value: Any) -> Any:
    """TOML has booleans, numbers and times of its own: `positive_class = true`, `missing = [-200]`."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | date) else value


def _describe(field: msgspec.structs.FieldInfo) -> Setting:
    def plain(kind: types.Type) -> types.Type:
        return kind.type if isinstance(kind, types.Metadata) else kind

    kind = plain(types.type_info(field.type))
    kinds = tuple(map(plain, kind.types)) if isinstance(kind, types.UnionType) else (kind,)
    description = "".join(meta.description or "" for meta in get_args(field.type) if isinstance(meta, msgspec.Meta))
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return Setting(field.name, field.type, default, description, kinds)


SETTINGS = {field.name: _describe(field) for field in msgspec.structs.fields(WorkerSettings)}
