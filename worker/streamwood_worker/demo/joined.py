"""Plays the user of a worker with a join: sends payments, shops and logins, and chargebacks days later."""

from typing import Any

from streamwood.records.wire import encode_json
from streamwood.scoring.scorer import Scorer
from streamwood_worker.demo.payments import Happening
from streamwood_worker.demo.pipeline import Pipeline

MOST_BEHIND = 2_500  # records that a role has still to read; the built-in cluster keeps only 5 MiB of a partition
SAMPLE_EVERY = 25  # of the honest payments. All the frauds are shown


class JoinedPipeline(Pipeline):
    _events = 0  # sent

    @property
    def scorer(self) -> Scorer:
        return self._worker.metrics.answered_scorer() or Scorer(self.settings)

    @property
    def headline(self) -> str:
        return "pr_auc"

    @property
    def caption(self) -> str:
        return f"The answers really given, against the chargebacks. {self.total('events_waiting'):,} payments wait"

    def catch_up(self) -> None:
        self._wait("catch up", lambda: not self._behind())

    def ask_the_final_model(self) -> None:
        """Every payment was a request already."""

    def importances(self) -> dict[str, float]:
        served = self._worker.served.current
        return served.forest.importances() if served else {}

    def _has_room(self) -> bool:
        return self.sent % 100 != 0 or self._behind() < MOST_BEHIND

    def _behind(self) -> int:
        unjoined = self._events - self.total("events_total")
        to_learn = sum(self.total("events_settled_total", outcome=kind) for kind in ("labelled", "default"))
        return max(unjoined, to_learn - self.total("input_records_total"))

    def _send(self, record: Any) -> None:
        assert isinstance(record, Happening)
        if source := self.settings.sources.get(record.topic):
            topic, key = self.settings.source_topic(record.topic), record.record[source.key].encode()
        else:
            topic, key = self.settings.topic(record.topic), record.record["id"].encode()
        self._outbox.send(topic, encode_json(record.record), key, partition=0)
        self.sent += 1
        if record.topic == "requests":
            self._events += 1
            if record.fraud or self._events % SAMPLE_EVERY == 0:
                self._asked[key] = record.record, record.fraud

    def _follow(self) -> None:
        self.answered = self.total("predictions_total", status="ok")
