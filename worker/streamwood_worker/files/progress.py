"""A progress bar on the terminal, if there is one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(known: bool, wanted: bool = True) -> Iterator[Callable[[int, float | None], None]]:
    """It is told the rows that are done, and their share if the total is `known`."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.fields[rows]:,} rows"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    hidden = not (wanted and console.is_terminal)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task("", total=1 if known else None, rows=0)
        yield lambda rows, share: bar.update(task, completed=share, rows=rows)
