import json
import logging
import subprocess
import sys

from streamwood_worker.observability.logs import REPEATS_PER_WINDOW, WINDOW_SECONDS, JsonLines, RepeatLimit, TextLines

AWKWARD = "a\n2026-01-01T00:00:00.000Z ERROR   forged\r\x1b[2J\u2028\x85 größe"


def event(message="field %s", *arguments, line=1, created=0.0, error=None):
    exc_info = error and (type(error), error, None)
    record = logging.LogRecord("streamwood", logging.WARNING, "roles.py", line, message, arguments, exc_info)
    record.created = created
    return record


def test_a_users_text_stays_on_its_line():
    line = TextLines().format(event("field %s", AWKWARD))
    assert line.isprintable()
    assert line.startswith("1970-01-01T00:00:00.000Z WARNING field a\\n2026")
    assert line.endswith("größe")


def test_a_traceback_cannot_start_a_line_either():
    _, *others = TextLines().format(event("failed", error=ValueError(AWKWARD))).splitlines()
    assert others
    assert all(line.startswith("    ") for line in others)


def test_json_keeps_the_text_as_it_was():
    (line,) = JsonLines().format(event("field %s", AWKWARD, error=ValueError("why"))).splitlines()
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00.000Z",
        "level": "warning",
        "logger": "streamwood",
        "message": f"field {AWKWARD}",
        "traceback": "ValueError: why",
    }


def test_a_huge_message_is_cut():
    assert len(TextLines().format(event("field %s", "x" * 10**6))) < 2100


def test_repeats_are_limited_for_each_statement_and_then_counted():
    limit = RepeatLimit()
    assert sum(limit.filter(event("offset %d", offset)) for offset in range(500)) == REPEATS_PER_WINDOW
    assert limit.filter(event("something else", line=2))
    later = event("offset %d", 500, created=WINDOW_SECONDS)
    assert limit.filter(later)
    assert TextLines().format(later).endswith("offset 500 (480 similar lines were left out)")
    assert json.loads(JsonLines().format(later))["left_out"] == 480


def test_a_configured_process_writes_only_json_to_stderr():
    program = """
import logging, warnings
from streamwood_worker.observability.logs import configure_logging
configure_logging("json")
logging.getLogger("a").debug("hidden")
logging.getLogger("a").info("shown")
warnings.warn("from a library")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert [json.loads(line)["level"] for line in done.stderr.splitlines()] == ["info", "warning"]
