"""Results are printed as Markdown tables, a row at a time, ready for the docs."""

from collections.abc import Iterable, Sequence


def header(*names: str) -> None:
    row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    header(*names)
    for cells in rows:
        row(*cells)
