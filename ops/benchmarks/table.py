"""Results are printed as Markdown tables, a row at a time, ready for the docs."""


def header(*names: str) -> None:
    row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
