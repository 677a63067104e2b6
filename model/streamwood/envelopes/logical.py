"""Logical types: what Kafka Connect, Debezium and Avro mean by a number or by bytes, as a value of JSON."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

Convert = Callable[[Any, int], object]  # a value, and the scale of a decimal

_EPOCH = datetime(1970, 1, 1)
_MOST_DECIMAL_BYTES = 128  # beyond any float
_MOST_SCALE = 1_000


def decimal(value: bytes | str | float, scale: int) -> float | None:
    """Big-endian bytes, which JSON has in base64. With `decimal.format=NUMERIC` it is a number already."""
    if isinstance(value, int | float):
        return value
    data = b64decode(value, validate=True) if isinstance(value, str) else value
    if len(data) > _MOST_DECIMAL_BYTES or abs(scale) > _MOST_SCALE:
        return None
    unscaled = int.from_bytes(data, "big", signed=True)
    return unscaled if scale == 0 else float(Decimal(unscaled).scaleb(-scale))


def own_scale_decimal(value: Mapping[str, Any], _: int = 0) -> float | None:
    return decimal(value["value"], int(value["scale"]))


def bytes_as_text(value: bytes, _: int = 0) -> str:
    return b64encode(value).decode()


def since_1970(microseconds: float, form: Callable[[datetime], str]) -> Convert:
    def convert(value: int, _: int) -> str | None:
        try:
            return form(_EPOCH + timedelta(microseconds=value * microseconds if microseconds >= 1 else value // 1000))
        except OverflowError:  # a database's "infinity"
            return None

    return convert


def _instant(microseconds: float) -> Convert:
    return since_1970(microseconds, lambda moment: f"{moment.isoformat()}Z")


def _time_of_day(microseconds: float) -> Convert:
    return since_1970(microseconds, lambda moment: moment.time().isoformat())


_DAY = since_1970(86_400_000_000, lambda moment: moment.date().isoformat())
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."
_NAMES: list[tuple[Convert, tuple[str, ...]]] = [
    (decimal, ("decimal", f"{_CONNECT}Decimal")),
    (own_scale_decimal, (f"{_DEBEZIUM}data.VariableScaleDecimal",)),
    (_DAY, ("date", f"{_CONNECT}Date", f"{_DEBEZIUM}time.Date")),
    (_time_of_day(1000), ("time-millis", f"{_CONNECT}Time", f"{_DEBEZIUM}time.Time")),
    (_time_of_day(1), ("time-micros", f"{_DEBEZIUM}time.MicroTime")),
    (_time_of_day(0.001), (f"{_DEBEZIUM}time.NanoTime",)),
    (
        _instant(1000),
        ("timestamp-millis", "local-timestamp-millis", f"{_CONNECT}Timestamp", f"{_DEBEZIUM}time.Timestamp"),
    ),
    (_instant(1), ("timestamp-micros", "local-timestamp-micros", f"{_DEBEZIUM}time.MicroTimestamp")),
    (_instant(0.001), ("timestamp-nanos", "local-timestamp-nanos", f"{_DEBEZIUM}time.NanoTimestamp")),
]
LOGICAL_TYPES = {name: convert for convert, names in _NAMES for name in names}
instant_from_milliseconds = LOGICAL_TYPES["timestamp-millis"]
