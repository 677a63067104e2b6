"""The flags that commands share. Those for settings are made from the settings themselves, so none can be forgotten."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from streamwood.events import cache
from streamwood.settings import ModelSettings
from streamwood_worker.config.fields import SETTINGS, Setting
from streamwood_worker.config.load import load_settings
from streamwood_worker.files.dialect import DELIMITER_NAMES, Dialect
from streamwood_worker.terminal import listing, warn

Command = Callable[..., None]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
DataFile = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSON Lines, Parquet, Avro, or a folder of them.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]
KeepRecords = Annotated[
    bool,
    typer.Option(
        "--keep-records",
        help="Save training records too, in a file that only you can read.",
    ),
]
WaitSeconds = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait until it is published.")]

CLUSTER_SETTINGS = ("name", "brokers", "create_topics", "connect_timeout_seconds")
MODEL_SETTINGS = ModelSettings.__struct_fields__
ALL_SETTINGS = tuple(SETTINGS)


def setting_flags(*names: str, adding: bool = False) -> Callable[[Command], Command]:
    """Give a command `--config` and a flag for each named setting. It receives them as `given: Given`.

    `adding` is for a command whose flags add to a stored model's lists, and so replace none.
    """
    settings = [SETTINGS[name] for name in names if not SETTINGS[name].is_table]
    config = typer.Option("--config", metavar="TOML", help="A settings file. Variables, then flags, override it.")
    flags = [_parameter("config", Path | None, config), *map(_setting_parameter, settings)]

    def gather(config: Path | None, **values: list[str] | str | bool | None) -> object:
        texts = {name: ",".join(value) if isinstance(value, list) else value for name, value in values.items()}
        given = load_settings(config, {name: text for name, text in texts.items() if text is not None})
        cache.use_folder(given.get("cache_dir"))
        if given.let_in and "ignore" in names and not adding:
            warn(
                f"ignore is given in two places, and one list replaces the other, so {listing(given.let_in)} is no "
                "longer left out. If it should be, give one list that holds all the names."
            )
        return given

    return functools.partial(_replace_parameter, "given", flags, gather)


def file_flags(command: Command) -> Command:
    """Give a command the flags that say how its file is written. It receives them as `dialect: Dialect`."""
    flags = [
        _parameter(name, str | None, typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=text))
        for name, metavar, text in (
            ("delimiter", "CHAR", "What separates columns, such as ';', tab or space.  [default: detected]"),
            ("decimal", ".|,", "The decimal mark.  [default: .]"),
            ("encoding", "NAME", "The text encoding, such as cp1252 or utf-16.  [default: utf-8]"),
            ("date_format", "FORMAT", "How dates that are not ISO are written, such as %d/%m/%Y.  [default: detected]"),
        )
    ]
    header = typer.Option("--header/--no-header", help="Without a header, columns are named column0, column1, ...")
    flags.append(_parameter("header", bool | None, header))

    def gather(delimiter: str | None, **others: Any) -> Dialect:
        return Dialect(DELIMITER_NAMES.get(delimiter or "", delimiter), **others)

    return _replace_parameter("dialect", flags, gather, command)


def _setting_parameter(setting: Setting) -> inspect.Parameter:
    default = f"  [default: {setting.default_text}]" if setting.default_text else ""
    text = setting.description + default
    if setting.is_switch:
        option = typer.Option(f"{setting.flag}/--no-{setting.flag[2:]}", help=text, show_default=False)
        return _parameter(setting.name, bool | None, option)
    # Taken as text, so that a flag and a variable are read, and refused, by the same code.
    kind = list[str] | None if setting.is_list else str | None
    return _parameter(setting.name, kind, typer.Option(setting.flag, metavar=setting.metavar, help=text))


def _parameter(name: str, kind: Any, option: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])


def _replace_parameter(
    name: str, flags: Iterable[inspect.Parameter], gather: Callable[..., object], command: Command
) -> Command:
    """Show typer `flags` in place of the command's parameter `name`, which gets `gather(**flags)`."""
    added = {flag.name: flag for flag in flags}

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        gathered = gather(**{flag: arguments.pop(flag) for flag in added})
        command(**arguments, **{name: gathered})

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [*(parameter for parameter in own if parameter.name != name), *added.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
