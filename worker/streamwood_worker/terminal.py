"""What commands tell the person at the terminal. It goes to stderr, so that stdout holds results alone."""

import sys


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a field's name cannot steer the terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    tell(f"Warning: {message}")
