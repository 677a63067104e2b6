"""From a batch of requests to their answers as bytes. No Kafka call is made here."""

import time
from collections.abc import Callable, Sequence

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import Prediction, error_answer
from streamwood.errors import RecordError
from streamwood.records.decoder import Records
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.wire import encode_json, encode_messagepack, is_framed, is_messagepack
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.roles.delay.answered import AnsweredLog
from streamwood_worker.roles.intake import Headers, has_flag
from streamwood_worker.roles.served import Served

EXPLAIN_HEADER = "streamwood-explain"
UNSENDABLE = RecordError("unsendable", "The answer cannot be sent: the request's id, key or headers do not fit in it.")


class Replies:
    def __init__(self, settings: WorkerSettings, answered: AnsweredLog | None = None) -> None:
        self._settings, self._answered, self._budget = settings, answered, ReviewBudget()
        self.write_framed: Callable[[Prediction], bytes] = encode_json  # for the requests that came through a registry
        # It answers until a model is published: not_ready, or error for a request that no model could use.
        self._blank = Ensemble(msgspec.structs.replace(settings.model_settings(), trees=1))

    def answers(
        self, requests: Records, headers: Sequence[Headers], served: Served | None, budget: ReviewBudget | None = None
    ) -> list[Prediction]:
        """`budget` is the join's. Without a join, each predictor keeps its own predictions within it."""
        explain = self._settings.explain or (any(headers) and [has_flag(each, EXPLAIN_HEADER) for each in headers])
        forest = served.forest if served else self._blank
        return self._noted(forest.answers(requests, explain, budget or self._budget), headers, served)

    def quick_answers(self, requests: Records, headers: Sequence[Headers], served: Served) -> list[Prediction] | None:
        """As `Ensemble.quick_answers`."""
        if self._settings.explain or any(headers) or (answers := served.forest.quick_answers(requests)) is None:
            return None
        return self._noted(answers, headers, served)

    def _noted(self, answers: list[Prediction], headers: Sequence[Headers], served: Served | None) -> list[Prediction]:
        if self._answered and served:  # before they are sent, so that no label can overtake it
            self._answered.note(answers, headers, served)
        return answers

    def encoded(
        self, answers: Sequence[Prediction], values: Sequence[bytes | None], served: Served | None
    ) -> tuple[list[bytes], list[str]]:
        """Each answer in the encoding of its request, and its status."""
        model = self._about(served)
        encoded = []
        for value, answer in zip(values, answers, strict=True):
            answer["model"] = model
            try:
                encoded.append(self._encode(answer, value))
            except (TypeError, ValueError, OverflowError, RecursionError):  # an id or a label that has no such form
                answer["status"] = "error"
                encoded.append(self.refusal(value, served))
        return encoded, [answer["status"] for answer in answers]

    def refusal(self, value: bytes | None, served: Served | None) -> bytes:
        """The answer that stands in for one that cannot be sent."""
        return self._encode(error_answer(UNSENDABLE) | {"model": self._about(served)}, value)

    def _about(self, served: Served | None) -> dict[str, object]:
        return {
            "name": self._settings.name,
            "version": served.version if served else None,
            "age_seconds": round(max(0.0, time.time() - served.published_at), 1) if served else None,
            "shards": served.shards if served else 0,
            "shards_total": served.model_version.setup.shards if served else self._settings.shards,
        }

    def _encode(self, answer: Prediction, request: bytes | None) -> bytes:
        if is_messagepack(request):
            return encode_messagepack(answer)
        return self.write_framed(answer) if is_framed(request) else encode_json(answer)
