"""Protobuf, as the records that JSON would hold. The message classes are made from the registry's schemas."""

import re
import tempfile
from base64 import b64decode
from collections.abc import Callable, Sequence
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  # it loads the schemas that every registry takes as known
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from streamwood.envelopes.logical import bytes_as_text, decimal

_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")  # a compiled schema, as Python's producers register it
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']((?:google|confluent)/[^"']+)["']""")
_ANY_FRAME = bytes(5)
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String")
_KNOWN_MESSAGES: dict[str, Callable[[Any], object]] = {
    **{f"google.protobuf.{kind}Value": lambda wrapper: wrapper.value for kind in _WRAPPED},
    **dict.fromkeys(
        (f"google.protobuf.{name}" for name in ("Timestamp", "Struct", "Value")), json_format.MessageToDict
    ),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
    "google.type.TimeOfDay": lambda time: f"{time.hours:02}:{time.minutes:02}:{time.seconds:02}",
    "google.type.Money": lambda money: {"amount": money.units + money.nanos / 1e9, "currency": money.currency_code},
    "confluent.type.Decimal": lambda number: decimal(number.value, number.scale),
}


def protobuf_reader(schemas: Sequence[tuple[str, str]]) -> Callable[[bytes], object]:
    """From a schema's name and text, after all those that it imports."""
    files: dict[str, FileDescriptorProto] = {}
    for name, text in schemas:
        files.setdefault(name, _described(name, text, files))
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)
    root = files[schemas[-1][0]]

    @cache
    def class_at(places: tuple[int, ...]) -> Any:
        names, choices = [root.package], root.message_type
        for place in places:
            names.append(choices[place].name)
            choices = choices[place].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(filter(None, names))))

    def record_in(payload: bytes) -> object:
        frame = SchemaId("PROTOBUF")  # the payload starts by saying which of the file's messages it is
        body = frame.from_bytes(BytesIO(_ANY_FRAME + payload)).read()
        return _plain(class_at(tuple(frame.message_indexes or ())).FromString(body))

    return record_in


def _described(name: str, text: str, files: dict[str, FileDescriptorProto]) -> FileDescriptorProto:
    """The known schemas that it imports are added to `files`."""
    if _BASE64.fullmatch(text):
        file = FileDescriptorProto.FromString(b64decode(text))
        _add_known(file.dependency, files)
    else:
        _add_known(_IMPORT.findall(text), files)
        with tempfile.TemporaryDirectory() as folder:
            source, known, compiled = (Path(folder, own) for own in ("registered-schema.proto", "known", "compiled"))
            source.write_text(text, encoding="utf-8")
            known.write_bytes(FileDescriptorSet(file=files.values()).SerializeToString())
            options = [f"--proto_path={folder}", f"--descriptor_set_in={known}", f"--descriptor_set_out={compiled}"]
            if protoc.main(["protoc", *options, source.name]):
                raise ValueError("protoc cannot compile it")
            (file,) = FileDescriptorSet.FromString(compiled.read_bytes()).file
    file.name = name
    return file


def _add_known(names: Sequence[str], files: dict[str, FileDescriptorProto]) -> None:
    for name in names:
        if name not in files:
            file = FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
            _add_known(file.dependency, files)
            files[name] = file


def _plain(message: Any) -> object:
    """A field that cannot say whether it was set has its default: a label that is false is not sent at all."""
    if known := _KNOWN_MESSAGES.get(message.DESCRIPTOR.full_name):
        return known(message)
    return {
        field.name: None if field.has_presence and not message.HasField(field.name) else _of_field(message, field)
        for field in message.DESCRIPTOR.fields
    }


def _of_field(message: Any, field: Any) -> object:
    value = getattr(message, field.name)
    if not field.is_repeated:
        return _value(value, field)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return {str(key): _value(value[key], field.message_type.fields_by_name["value"]) for key in value}
    return [_value(each, field) for each in value]


def _value(value: Any, field: Any) -> object:
    if field.message_type:
        return _plain(value)
    if field.enum_type:  # one that the schema lacks still must not pass for a quantity
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else f"{field.enum_type.name}_{value}"
    return bytes_as_text(value) if isinstance(value, bytes) else value
