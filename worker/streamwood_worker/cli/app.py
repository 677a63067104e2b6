"""The `streamwood` program: its commands, and how it ends when the input is bad."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from streamwood.errors import StreamwoodError
from streamwood_worker.cli.change import change
from streamwood_worker.cli.compare import compare
from streamwood_worker.cli.demo import demo
from streamwood_worker.cli.errors import errors
from streamwood_worker.cli.evaluate import evaluate
from streamwood_worker.cli.export import export
from streamwood_worker.cli.fit import fit
from streamwood_worker.cli.forget import forget
from streamwood_worker.cli.import_ import import_
from streamwood_worker.cli.inspect import inspect
from streamwood_worker.cli.predict import predict
from streamwood_worker.cli.produce import produce
from streamwood_worker.cli.promote import promote
from streamwood_worker.cli.rewind import rewind
from streamwood_worker.cli.run import run
from streamwood_worker.cli.status import status
from streamwood_worker.cli.tail import tail
from streamwood_worker.cli.topics import topics
from streamwood_worker.cli.why import why

# In the order of `--help`. Each is a function of the same name, in the module of the same name.
COMMANDS: list[Callable[..., None]] = [
    demo,
    run,
    topics,
    produce,
    tail,
    status,
    why,
    change,
    compare,
    promote,
    rewind,
    forget,
    errors,
    export,
    import_,
    evaluate,
    fit,
    predict,
    inspect,
]

BAD_INPUT = 2


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamwood {version('streamwood')}")
        raise typer.Exit


def _streamwood(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Predict events on Kafka, and learn from their later labels. Try: streamwood demo"""


def build_app() -> typer.Typer:
    # Plain help and tracebacks: the rich ones are slow to load, and take [kafka] for markup.
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_streamwood)
    for command in COMMANDS:
        app.command(command.__name__.rstrip("_"))(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. Always ends in `SystemExit`; typer keeps Ctrl-C and a closed pipe quiet."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # answers are JSON, whatever the locale
    # Before numpy is loaded. A fork for a snapshot could hang on those threads, and no product here is large.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(50_000)  # imports and records make many objects, and hardly any cycles to collect
    try:
        build_app()(args=arguments, prog_name="streamwood")
    except StreamwoodError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
