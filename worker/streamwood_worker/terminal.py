"""What commands tell the person at the terminal. It goes to stderr, so that stdout holds results alone."""

import difflib
import sys
from collections.abc import Sequence
from datetime import UTC, datetime


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a field's name cannot steer the terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def listing(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more


def nearest_names(name: str, names: Sequence[str]) -> str:
    ranked = sorted(names, key=lambda each: -difflib.SequenceMatcher(None, each.lower(), name.lower()).ratio())
    return ", ".join(repr(each[:40]) for each in ranked[:5])


def moment(seconds: float) -> str:
    """As a flag takes it. It is rounded up, so that it is not before what it names."""
    return datetime.fromtimestamp(min(-(-seconds // 1), 253_402_300_799), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    tell(f"Warning: {message}")
