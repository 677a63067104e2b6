"""Two shards of the join against one: the average precision on payments, and the rate through a real broker.

    python -m ops.benchmarks.join_shards [--only accuracy|rate] [--seeds 2] [--events 300000]

For accuracy, the shards' joins feed one forest, with no broker. The last two rows show why every shard counts every
event: there each sees only its own. For the rate, two workers take a backlog of the demo's made-up payments.
"""

import argparse
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ops.benchmarks.events import Case, shared_cases
from ops.benchmarks.events_faults import BLOCKED_FROM, LET_THROUGH
from ops.benchmarks.table import header, row
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.events import payments
from ops.rig.process import wait_for
from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import Prediction
from streamwood.events.join import Join
from streamwood.events.pages import Page
from streamwood.events.replay import Replay
from streamwood.events.sharing import WHOLE, Share
from streamwood.events.waiting import WaitingRecords
from streamwood.records.decoder import Payloads, to_columns
from streamwood.records.keys import read_keys
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.roles.joiner.others import with_others
from streamwood_worker.roles.joiner.served import predictions_in
from streamwood_worker.roles.joiner.training import training_records
from streamwood_worker.roles.joiner.waiting import Released
from streamwood_worker.snapshots.status import join_status
from streamwood_worker.snapshots.transfer import import_model

TURN = 256  # events, which the shards take in turn before the forest learns what has settled
HISTORY = 30_000

Record = dict[str, Any]


class Shard:
    """A joiner's work without Kafka."""

    def __init__(self, forest: Ensemble, share: Share) -> None:
        self._forest, self._share, self._join, self._records = forest, share, Join(forest.settings), WaitingRecords()

    def predict(self, events: Sequence[Record]) -> list[Prediction]:
        """Its own among them."""
        join, payloads, given = self._join, list(map(msgspec.json.encode, events)), list[Prediction]()
        (columns,) = to_columns(events)
        for taken in join.take(columns, lambda: False):
            owned = self._share.owns(join.decoder.ids(taken.columns, "id"))
            rows = owned.nonzero()[0].tolist()
            answers = self._forest.answers(taken.columns.of_rows(rows))
            predictions = predictions_in(answers, rows, len(owned), "classification")
            others = (~owned).nonzero()[0].tolist()
            join.note_predictions(taken, with_others(predictions, self._forest, taken.columns, others))
            if page := Page.of_joined(
                np.where(owned, taken.numbers, -1), payloads[taken.rows], taken.added, predictions
            ):
                self._records.add(page)
            given += answers
        return given

    def teach(self, labels: Sequence[Record]) -> None:
        """The labels wait for their time."""
        join = self._join
        for columns in to_columns(labels) if labels else ():
            join.add_labels(columns)
        due = join.outcomes[self._share.owns(join.outcomes["key"])]
        released = Released(due, list(self._records.gather(due["number"])), 0)
        records = training_records(join, released, lambda *_: {}, "", 1, self._share).records
        self._forest.learn(Payloads([record.value for record in records]))
        join.release(len(join.outcomes))
        self._records.drop_before(join.first_open)


def score(case: Case, seed: int, count: int, split_by: str | None = None, blocks: bool = False, **given: Any) -> float:
    """With `split_by`, a shard sees only the events whose value of that field is its own.

    If the caller `blocks`, a payment that is predicted to be fraud and is not let through is never charged back.
    """
    forest = Ensemble(ModelSettings.parse(case.settings | {"seed": seed} | given))
    chargebacks, risks = {each["id"]: each for each in case.labels.to_dict("records")}, {}
    shares = [Share(shard, count) for shard in range(count)]
    shards = [Shard(forest, WHOLE if split_by else share) for share in shares]
    for start in range(0, len(case.events), TURN):
        turn, answers = case.events[start : start + TURN], list[Prediction]()
        for shard, share in zip(shards, shares, strict=True):
            seen = turn[share.owns(read_keys(turn[split_by].tolist(), ()))] if split_by else turn
            answers += shard.predict(seen.to_dict("records"))
        risks |= {each["id"]: each.get("probabilities", {}).get("true", 0.0) for each in answers}
        paid = (own["id"] for own in answers if not blocks or risks[own["id"]] < BLOCKED_FROM or own.get("let_through"))
        labels = [chargebacks[each] for each in paid if each in chargebacks]
        for shard in shards:
            shard.teach(labels)
    return case.score(case.events["id"].map(risks).to_numpy())


def accuracy(seeds: Sequence[int]) -> None:
    case = next(shared_cases())
    runs: dict[str, dict[str, Any]] = {
        "as built": {},
        "blocked, and nothing said": {"blocks": True},
        "blocked, with let_through": {"blocks": True, "let_through": LET_THROUGH, "threshold": BLOCKED_FROM},
        "if each saw only its own customers": {"split_by": "customer"},
        "if each saw only its own ids": {"split_by": "id"},
    }
    header("average precision on payments", "one shard", "two shards", "loss")
    alone = {}
    for name, given in runs.items():
        one = alone[name] = (
            alone["as built"] if "split_by" in given else np.mean([score(case, seed, 1, **given) for seed in seeds])
        )
        two = np.mean([score(case, seed, 2, **given) for seed in seeds])
        row(name, f"{one:.3f}", f"{two:.3f}", f"{1 - two / one:.1%}")


def events_a_second(model: Deployment, events: Sequence[Record]) -> float:
    """From the first prediction until the last of them, and of the training records, is written."""
    count = model.settings.join_shards
    workers = [model.start("predict") for _ in range(2)]
    for worker in workers:
        worker.ready()
    wait_for(lambda: len({own.owner for own in join_status(model.cluster).shards} - {None}) == count, "the owners")
    model.send("requests", events, partition=0)
    wait_for(lambda: model.cluster.offsets(model.names.predictions, "latest")[0] >= len(events), "the answers", 600, 1)
    ends = [-1, 0]
    while ends[-1] != ends[-2]:
        time.sleep(3)
        ends.append(model.cluster.offsets(model.names.train, "latest", uncommitted=True)[0])
    times = [message.timestamp()[1] for kind in ("predictions", "train") for message in model.messages(kind)]
    return 1000 * len(events) / (max(times) - min(times))


def rate(count: int) -> None:
    events, labels = payments(HISTORY + count)
    forest, cut = Ensemble(ModelSettings.parse(SETTINGS)), events[HISTORY]["time"]
    list(Replay(forest).run([events[:HISTORY]], [[label for label in labels if label["time"] <= cut]]))
    header("two workers", "one shard, events/s", "two shards", "ratio")
    with broker_and_folder() as (brokers, folder):
        for name, explain, share in (("predictions", False, 1), ("with explanations", True, 4)):
            rates = []
            for shards in (1, 2):
                with Deployment(brokers, folder, **SETTINGS, explain=explain, join_shards=shards) as model:
                    model.create_topics()
                    copy = Ensemble.from_bytes(forest.to_bytes())
                    import_model(model.cluster, ("join_shards",), copy, replace=False, train_from=None)
                    model.send("labels", (label for label in labels if label["time"] > cut))
                    rates.append(events_a_second(model, events[HISTORY : HISTORY + count // share]))
            row(name, *(f"{each:,.0f}" for each in rates), f"{rates[1] / rates[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=("accuracy", "rate"))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--events", type=int, default=300_000)
    options = parser.parse_args()
    if options.only != "rate":
        accuracy(range(1, options.seeds + 1))
    if options.only != "accuracy":
        rate(options.events)


if __name__ == "__main__":
    main()
