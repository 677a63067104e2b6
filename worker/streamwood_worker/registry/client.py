"""Ask the registry, on another thread and for as long as it takes. Only a schema, or "there is none", ends that."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from streamwood.errors import RecordError, SettingsError
from streamwood.records.wire import decode
from streamwood_worker.background import in_background
from streamwood_worker.registry.answers import ANSWER_SCHEMA, LET_THROUGH_SCHEMA, answer_writer
from streamwood_worker.registry.avro import avro_reader

Read = Callable[[bytes], object]  # a payload without its frame. It may raise anything
Write = Callable[[dict[str, Any]], bytes]
Result = TypeVar("Result")

SLOW_SECONDS = 2.0
LOG_SECONDS = 30.0
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.2, 3.0
UNKNOWN_SECONDS = 10.0  # that a schema stays unknown without being asked for again
MOST_SCHEMAS = 1_000
_DEFAULTS = {"timeout": 30, "max.retries": 0}  # the waiting is ours, so that it can be seen and ended
_NUMERIC_KEYS = re.compile(r"timeout|max\.retries|cache\..*|retries\..*")
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema. Any other 404 comes from a wrong url
_CREDENTIALS = re.compile(r"(?<=//)[^/\s]*@")
log = logging.getLogger(__name__)


@dataclass
class _LookUp:
    what: str
    outcome: Future[Any] = field(default_factory=Future)
    started: float = field(default_factory=time.monotonic)
    trouble: str | None = None  # with the last try
    logged_at: float | None = None

    def reason(self) -> str | None:
        """Why it keeps anyone waiting, if it does."""
        if self.outcome.done() or not (self.trouble or time.monotonic() - self.started > SLOW_SECONDS):
            return None
        return f"waiting for the schema registry, for {self.what}: {self.trouble or 'it is slow to answer'}"


class Registry:
    """One for all the threads of a process."""

    def __init__(self, given: Mapping[str, str], stop: threading.Event) -> None:
        self._stop, self._lock = stop, threading.Lock()
        self._look_ups: dict[bytes | str, _LookUp] = {}
        try:
            numbers = {key: float(value) for key, value in given.items() if _NUMERIC_KEYS.fullmatch(key)}
            self._client = SchemaRegistryClient({**_DEFAULTS, **given, **numbers})
        except (ValueError, TypeError, OSError) as error:
            cause = "its url must start with http:// or https://" if "Invalid url" in str(error) else str(error)
            raise SettingsError(
                f"[schema_registry] cannot be used: {cause}. docs/registry.md lists its keys."
            ) from None

    def reader(self, frame: bytes, seconds: float) -> Read | RecordError | None:
        """For the records that start with this frame. None if the registry has not told within that time."""
        number = int.from_bytes(frame[1:])
        what = f"schema {UUID(int=number) if frame[0] else number}"
        found: Read | RecordError | None = self._outcome(frame, what, partial(self._reader, frame, what), seconds)
        return found

    def writer(self, subject: str, seconds: float, lets_through: bool = False) -> Write | None:
        """For answers, whose schema is registered under the subject if it is not there."""
        ask = partial(self._writer, subject, LET_THROUGH_SCHEMA if lets_through else ANSWER_SCHEMA)
        found: Write | None = self._outcome(f"{subject} {lets_through}", f"the subject {subject}", ask, seconds)
        return found

    def waits(self) -> list[str]:
        with self._lock:
            return list(filter(None, map(_LookUp.reason, self._look_ups.values())))

    def _outcome(self, key: bytes | str, what: str, ask: Callable[[], object], seconds: float) -> Any:
        with self._lock:
            if (look_up := self._look_ups.get(key)) is None or _has_expired(look_up):
                if len(self._look_ups) >= MOST_SCHEMAS:
                    self._forget_some()
                look_up = self._look_ups[key] = _LookUp(what)
                look_up.outcome = in_background("registry", partial(self._until_answered, look_up, ask))
        try:
            return look_up.outcome.result(seconds)
        except TimeoutError:
            now = time.monotonic()
            if (reason := look_up.reason()) and (look_up.logged_at is None or now - look_up.logged_at > LOG_SECONDS):
                look_up.logged_at = now
                log.warning("Still %s", reason)
            return None

    def _forget_some(self) -> None:
        """Junk goes first: the known schemas are what carries a worker through an outage."""
        done = [key for key, each in self._look_ups.items() if each.outcome.done()]
        for key in [key for key in done if _is_unknown(self._look_ups[key])] or done[:1]:
            del self._look_ups[key]

    def _until_answered(self, look_up: _LookUp, ask: Callable[[], Result]) -> Result | None:
        pause = FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            try:
                found = ask()
            except Exception as error:  # of the network, of TLS, of a token's provider, or in a reply
                look_up.trouble = _explained(error)
                # Or it would keep a reply that made no sense.
                self._client.clear_caches()  # type: ignore[no-untyped-call]
                self._stop.wait(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
            else:
                if look_up.logged_at is not None:
                    log.info("The schema registry answers again")
                return found
        return None

    def _reader(self, frame: bytes, what: str) -> Read | RecordError:
        unknown = RecordError(
            "unknown_schema",
            f"The registry has no {what}, or lacks a schema that it refers to. Check that [schema_registry] names "
            "the registry that the producer uses.",
        )
        number = int.from_bytes(frame[1:])
        if not frame[0] and not 0 < number < 2**31:  # a registry would not take it for a schema's number at all
            return unknown
        try:
            ask = partial(self._client.get_schema_by_guid, str(UUID(int=number)))
            schema = ask() if frame[0] else self._client.get_schema(number)
            texts = [] if schema.schema_type == "JSON" else list(self._with_references("record.proto", schema, set()))
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                return unknown
            raise
        try:
            return _reader_of(schema.schema_type or "AVRO", texts)
        except Exception as error:  # whatever a parser makes of it
            return RecordError("unknown_schema", f"The registry's {what} cannot be read ({str(error)[:200]}). Mend it.")

    def _with_references(self, name: str, schema: Schema, seen: set[str]) -> Iterator[tuple[str, str]]:
        """Each name and text once, after those that it refers to."""
        for reference in schema.references or ():
            if reference.name and reference.name not in seen:
                seen.add(reference.name)
                found = self._client.get_version(reference.subject or "", reference.version or "latest", deleted=True)
                yield from self._with_references(reference.name, found.schema, seen)
        if schema.schema_str is None:
            raise ValueError("its reply holds no schema")
        yield name, schema.schema_str

    def _writer(self, subject: str, text: str) -> Write:
        schema = Schema(text, "AVRO")
        try:  # first, since it takes no right to write
            number = self._client.lookup_schema(subject, schema).schema_id
        except SchemaRegistryError as error:
            if error.error_code not in _NOT_FOUND:
                raise
            number = self._client.register_schema(subject, schema)
        return answer_writer(b"\0" + int(number or 0).to_bytes(4), text)


def _reader_of(kind: str, schemas: list[tuple[str, str]]) -> Read:
    if kind == "JSON":
        return decode
    if kind == "PROTOBUF":
        from streamwood_worker.registry.protobuf import protobuf_reader  # slow to load

        return protobuf_reader(schemas)
    return avro_reader([text for _, text in schemas])


def _is_unknown(look_up: _LookUp) -> bool:
    return look_up.outcome.done() and isinstance(look_up.outcome.result(), RecordError)


def _has_expired(look_up: _LookUp) -> bool:
    return _is_unknown(look_up) and time.monotonic() - look_up.started > UNKNOWN_SECONDS


def _explained(error: Exception) -> str:
    if not isinstance(error, SchemaRegistryError):
        cause = _CREDENTIALS.sub("", f"{type(error).__name__}: {error}")[:300]
        remedy = "ssl.ca.location" if "CERTIFICATE" in cause else "url"
        return f"it cannot be reached ({cause}). Check that it runs, and {remedy} under [schema_registry]"
    remedies = {
        401: "Check basic.auth.user.info under [schema_registry]",
        403: "Give this user the right to read the subjects, and to write that of the answers",
        404: "Check url under [schema_registry]: it must lead to Confluent's API",
        409: "The subject holds another schema. Delete it, or name another predictions topic",
    }
    # Its own words are left out: a proxy's page can repeat the request, credentials and all.
    return f"it replies with status {error.http_status_code}. {remedies.get(error.http_status_code, 'See its log')}"
