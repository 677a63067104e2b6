"""Logging: one line an event, as text or JSON, whatever the event quotes."""

import json
import logging
import sys
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

REPEATS_PER_WINDOW = 20
WINDOW_SECONDS = 60.0
LONGEST_MESSAGE = 2_000


def configure_logging(log_format: Literal["text", "json"] = "text", level: str = "info") -> None:
    """Send the process's logs to stderr."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines() if log_format == "json" else TextLines())
    handler.addFilter(RepeatLimit())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.getLogger("numba").setLevel(logging.WARNING)  # at debug level it prints every compiler pass
    for name in ("httpx", "httpx2", "httpcore", "httpcore2", "authlib"):  # they log URLs and tokens
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.captureWarnings(True)


@dataclass
class _Window:
    start: float
    lines: int = 0


class RepeatLimit(logging.Filter):
    """Lets each logging statement write so many lines a minute. Its next line says how many were left out."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, int, int], _Window] = {}  # keyed by statement, so its size is bounded
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        statement = (record.pathname, record.lineno, record.levelno)
        with self._lock:
            window = self._windows.setdefault(statement, _Window(record.created))
            if record.created - window.start >= WINDOW_SECONDS:
                record.left_out = max(0, window.lines - REPEATS_PER_WINDOW)
                window.start, window.lines = record.created, 0
            window.lines += 1
            return window.lines <= REPEATS_PER_WINDOW


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
        }
        if left_out := getattr(record, "left_out", 0):
            line["left_out"] = left_out
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_time(record)} {record.levelname:<7} {_printable(_message(record))}"
        if left_out := getattr(record, "left_out", 0):
            line += f" ({left_out} similar lines were left out)"
        if record.exc_info:  # indented, so that no line of it passes for an event
            line += "".join(f"\n    {_printable(part)}" for part in self.formatException(record.exc_info).split("\n"))
        return line


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    return message if len(message) <= LONGEST_MESSAGE else f"{message[:LONGEST_MESSAGE]}..."


def _printable(text: str) -> str:
    """Escape line breaks and terminal codes, so that a user's text can neither start a line nor repaint one."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
