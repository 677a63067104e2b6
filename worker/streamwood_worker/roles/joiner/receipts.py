"""A receipt says what an event was served with, by a worker other than the one that logs it. No Kafka call is made."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np
from confluent_kafka import Message

from streamwood.ensemble.answers import Prediction
from streamwood.records.columns import Values
from streamwood.results import THRESHOLD, Predictions, joined_predictions
from streamwood.settings import Task
from streamwood_worker.roles.intake import RECEIPT_HEADER, all_headers_of
from streamwood_worker.roles.joiner.decisions import Decisions

_NUMBER = np.dtype("<f8")
_CHECK_BYTES = 4


class Receipt(msgspec.Struct, frozen=True, array_like=True, gc=False):
    names: tuple[str, ...]  # of the features that are numbers
    numbers: bytes
    texts: dict[str, str | None]  # the other features
    classes: tuple[str, ...]
    values: tuple[float, ...]  # their probabilities; or a number, and half its interval; or none, if none was predicted
    answer: bytes | None  # as its caller got it, unless it is on the predictions topic already
    threshold: float | None = None  # under a budget or costs
    decision: Decisions | None = None

    def __post_init__(self) -> None:
        values = len(self.classes) or 2
        if len(self.numbers) != _NUMBER.itemsize * len(self.names) or len(self.values) not in (0, values):
            raise ValueError("the parts do not fit each other")


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Receipt).decode


class Seal:
    """Makes and reads the header. It holds for one event and one join: a challenger may read the same topic."""

    def __init__(self, name: str, lineage: str) -> None:
        self._start = zlib.crc32(f"{name}/{lineage}".encode())

    def header(self, receipt: Receipt, event: bytes) -> tuple[str, bytes]:
        body = _encode(receipt)
        return RECEIPT_HEADER, self._check(body, event) + body

    def read(self, message: Message) -> Receipt | None:
        """None too if it is damaged, or is another's."""
        for name, value in all_headers_of(message) or ():
            if name == RECEIPT_HEADER and value:
                check, body = value[:_CHECK_BYTES], value[_CHECK_BYTES:]
                try:
                    return _decode(body) if check == self._check(body, message.value() or b"") else None
                except ValueError:
                    return None
        return None

    def _check(self, body: bytes, event: bytes) -> bytes:
        return zlib.crc32(body, zlib.crc32(event, self._start)).to_bytes(_CHECK_BYTES)


def receipts_for(
    features: Mapping[str, Values],
    answers: Sequence[Prediction],
    encoded: Sequence[bytes | None],
    decisions: Iterable[Decisions] = (),
) -> Iterator[Receipt]:
    numeric = {name: values for name, values in features.items() if isinstance(values, np.ndarray)}
    texts = {name: values for name, values in features.items() if name not in numeric}
    names, numbers = tuple(numeric), np.array(list(numeric.values()), _NUMBER).reshape(len(numeric), len(answers))
    by_row = {row: each.part([place]) for each in decisions for place, row in enumerate(each.numbers)}
    for row, answer in enumerate(answers):
        own = {name: values[row] for name, values in texts.items()}
        yield Receipt(
            names,
            numbers[:, row].tobytes(),
            own,
            *_predicted(answer),
            encoded[row],
            answer.get("threshold"),
            by_row.get(row),
        )


def features_with(features: dict[str, Values], receipts: Mapping[int, Receipt], size: int) -> dict[str, Values]:
    """Of `size` events. Those with a receipt, by row, have its features and no others."""
    if not receipts:
        return features
    alike = defaultdict(list)
    for row, receipt in receipts.items():
        alike[receipt.names].append(row)
    numeric = {name: values for name, values in features.items() if isinstance(values, np.ndarray)}
    texts = {name: list(values) for name, values in features.items() if name not in numeric}
    names = dict.fromkeys([*numeric, *(name for own in alike for name in own)])
    places, numbers = {name: place for place, name in enumerate(names)}, np.full((len(names), size), np.nan)
    if numeric and len(receipts) < size:
        numbers[: len(numeric)] = list(numeric.values())
        numbers[:, list(receipts)] = np.nan
    for own, rows in alike.items():
        served = np.frombuffer(b"".join(receipts[row].numbers for row in rows), _NUMBER).reshape(len(rows), len(own))
        numbers[np.ix_([places[name] for name in own], rows)] = served.T
    texts |= {name: [None] * size for receipt in receipts.values() for name in receipt.texts if name not in texts}
    for name, column in texts.items():
        for row, receipt in receipts.items():
            column[row] = receipt.texts.get(name)
    return {**dict(zip(names, numbers, strict=True)), **texts}


def predictions_with(predictions: Predictions, receipts: Mapping[int, Receipt], task: Task) -> Predictions:
    """The same for their predictions."""
    if not receipts:
        return predictions
    classes = tuple(dict.fromkeys([*predictions.classes, *(name for own in receipts.values() for name in own.classes)]))
    whole = joined_predictions([predictions], classes, task).of_rows(np.arange(len(predictions.ready)))  # a copy
    for row, receipt in receipts.items():
        whole.ready[row] = bool(receipt.values)
        if whole.half_widths is None:
            shares = dict(zip(receipt.classes, receipt.values, strict=False))
            whole.values[row] = [shares.get(name, 0.0) for name in classes]
        else:
            whole.values[row], whole.half_widths[row] = (*receipt.values, 0.0, 0.0)[:2]
    if thresholds := {row: own.threshold for row, own in receipts.items() if own.threshold is not None}:
        (stakes := whole.own_stakes())[list(thresholds), THRESHOLD] = list(thresholds.values())
        return replace(whole, stakes=stakes)
    return whole


def _predicted(answer: Prediction) -> tuple[tuple[str, ...], tuple[float, ...]]:
    if answer["status"] != "ok":
        return (), ()
    if "probabilities" in answer:
        return tuple(answer["probabilities"]), tuple(answer["probabilities"].values())
    return (), (answer["prediction"], answer["interval"]["high"] - answer["prediction"])
