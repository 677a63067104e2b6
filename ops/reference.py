"""Write the manual's lists of settings, commands and metrics from the code: python -m ops.reference"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import typer.main

from streamwood.settings import ModelSettings
from streamwood_worker.cli.app import build_app
from streamwood_worker.config.fields import SETTINGS, Setting
from streamwood_worker.observability.catalog import CATALOG, PREFIX

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- generated -->\n"  # what stands above it is written by hand
_SAID_ABOVE = ("config", "as_json")
_SHARED_BY = 3  # commands, from which a flag is listed once for all of them


def settings() -> Iterator[str]:
    def line(setting: Setting) -> str:
        default = f" (default `{setting.default_text}`)" if setting.default_text else ""
        are_named = all(own in setting.description for own in setting.choices)
        others = "" if are_named else f" One of {', '.join(f'`{own}`' for own in setting.choices)}."
        return f"- `{setting.name}`{default}: {setting.description}{others}"

    for of_model, own in groupby(SETTINGS.values(), lambda own: own.name in ModelSettings.__struct_fields__):
        yield from _section("The model" if of_model else "The worker", map(line, own))


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(build_app())
    takers = defaultdict[str, list[str]](list)
    for name, command in group.commands.items():
        for flag in _flags(command):
            takers[flag].append(name)
    for name, command in group.commands.items():
        arguments = (own.metavar for own in command.params if own.param_type_name == "argument")
        own_flags = [flag for flag in _flags(command) if len(takers[flag]) < _SHARED_BY]
        usage = f"`{' '.join([name, *arguments])}`: {command.help}"
        yield from _section(name, [usage, "", *own_flags] if own_flags else [usage])
    shared = defaultdict[str, list[str]](list)
    for flag, names in takers.items():
        if len(names) >= _SHARED_BY:
            shared[", ".join(names)].append(flag)
    for names, flags in shared.items():
        yield from _section(f"Flags of {names}", flags)


def metrics() -> Iterator[str]:
    for topic, own in groupby(CATALOG, attrgetter("topic")):
        lines = []
        for metric in own:
            labels = f"{{{','.join(metric.labels)}}}" if metric.labels else ""
            kind = " (histogram)" if metric.kind == "histogram" else ""
            lines.append(f"- `{PREFIX}{metric.name}{labels}`{kind}: {metric.help}")
        yield from _section(topic, lines)


def _flags(command: Any) -> Iterator[str]:
    for own in command.params:
        is_setting = own.name in SETTINGS and own.help.startswith(SETTINGS[own.name].description)
        if own.param_type_name == "option" and not is_setting and own.name not in _SAID_ABOVE:
            usage = " ".join(filter(None, ["/".join([*own.opts, *own.secondary_opts]), own.metavar]))
            default = f" [default: {own.default}]" if own.default else ""
            yield f"- `{usage}`: {' '.join(own.help.split())}{default}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return ["", f"## {title}", "", *lines]


def pages() -> Iterator[tuple[Path, str]]:
    for write in (settings, commands, metrics):
        path = DOCS / f"{write.__name__}.md"
        yield path, path.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(write()) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, encoding="utf-8")
