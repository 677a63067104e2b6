"""A predictor that serves no HTTP can give a prediction only while Kafka takes it."""

from streamwood_worker.kafka.pulse import Pulse
from streamwood_worker.roles.role import Context


class DeliveryWatch:
    def __init__(self, context: Context) -> None:
        self._stop = context.supervisor.stop
        self._pulse = Pulse(context.cluster.producer({}), context.cluster.names.predictions)

    def run(self) -> None:
        self._pulse.follow(self._stop)

    def unready(self) -> list[str]:
        return [] if self._pulse.beats else ["Kafka is not taking predictions"]
