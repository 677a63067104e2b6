"""What the errors topic says about a training record that could not be used."""

from confluent_kafka import Message

from streamwood.errors import RecordError
from streamwood.records.wire import encode_json

PAYLOAD_BYTES = 1024
MESSAGE_CHARACTERS = 1000


def dead_letter(message: Message, error: RecordError, with_payload: bool) -> tuple[bytes, bytes]:
    """Its key and value. A crash can repeat a letter, and repeats have the same key."""
    place = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    letter = {"code": error.code, "message": error.message[:MESSAGE_CHARACTERS], **place}
    if with_payload:
        letter["payload"] = (message.value() or b"")[:PAYLOAD_BYTES].decode(errors="backslashreplace")
    return place_of(message), encode_json(letter)


def place_of(message: Message) -> bytes:
    """A key that no other record has."""
    return f"{message.topic()}/{message.partition()}/{message.offset()}".encode()
