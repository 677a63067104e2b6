"""From outcomes and their pages to the records of the training topic. No Kafka call is made here."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamwood.errors import RecordError
from streamwood.events.join import Join
from streamwood.events.pages import Page
from streamwood.events.sharing import Share
from streamwood.records.selection import DELAY_FIELD, WEIGHT_FIELD
from streamwood.results import Label
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.roles.joiner.examples import examples
from streamwood_worker.roles.joiner.served import LOSSES_HEADER, TOLD, TOLD_HEADER
from streamwood_worker.roles.joiner.waiting import Released

Score = Callable[[Page, list[Label]], dict[int, bytes]]  # by row, how wrong each prediction was


class Training(NamedTuple):
    records: list[Record]  # in the order of the outcomes
    refused: list[tuple[int, RecordError]]  # each with its event's number


def training_records(
    join: Join, released: Released, score: Score, topic: str, partitions: int, share: Share
) -> Training:
    records, refused = dict[int, Record](), list[tuple[int, RecordError]]()
    for places, page in released.pages:
        outcomes = released.outcomes[places]
        labels, numbers, told = join.labels_of(outcomes), outcomes["number"].tolist(), outcomes["told"].tolist()
        given: dict[str, Sequence[object]] = {join.settings.target: labels}
        given[DELAY_FIELD] = [delay or None for delay in outcomes["delay"].tolist()]
        if (outcomes["weight"] != 1).any():
            given[WEIGHT_FIELD] = [None if weight == 1 else weight for weight in outcomes["weight"].tolist()]
        losses = score(page, labels)
        for row, (number, example) in enumerate(zip(numbers, examples(page, given), strict=True)):
            if isinstance(example, bytes):
                headers = [(TOLD_HEADER, TOLD.pack(told[row]))]
                headers += [(LOSSES_HEADER, losses[row])] if row in losses else []
                key = b"%d" % share.serial(number)
                records[places[row]] = Record(topic, number % partitions, key, example, headers)
            elif example is not None:
                refused.append((number, example))
    return Training([records[place] for place in sorted(records)], refused)
