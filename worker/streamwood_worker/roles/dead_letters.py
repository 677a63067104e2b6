"""What the errors topic says about a training record that could not be used."""

from confluent_kafka import Message

from streamwood.errors import RecordError
from streamwood.records.wire import encode_json

PAYLOAD_BYTES = 1024
MESSAGE_CHARACTERS = 1000


def dead_letter(message: Message, error: RecordError, with_payload: bool) -> tuple[bytes, bytes]:
    """Its key and value. A crash can repeat a letter, and repeats have the same key."""
    place: dict[str, object] = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    payload = (message.value() or b"") if with_payload else None
    return place_of(message), letter_about(place, error, payload)


def letter_about(place: dict[str, object], error: RecordError, payload: bytes | None = None) -> bytes:
    letter = {"code": error.code, "message": error.message[:MESSAGE_CHARACTERS], **place}
    if payload is not None:
        letter["payload"] = payload[:PAYLOAD_BYTES].decode(errors="backslashreplace")
    return encode_json(letter)


def place_of(message: Message) -> bytes:
    """A key that no other record has."""
    return f"{message.topic()}/{message.partition()}/{message.offset()}".encode()
