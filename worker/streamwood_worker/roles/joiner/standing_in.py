"""A standby gives predictions while the owner is silent."""

from streamwood_worker.kafka.plan import AnswerLimits
from streamwood_worker.roles.role import Context, Replica


class StandIn:
    def __init__(self, context: Context, replica: Replica, limits: AnswerLimits) -> None:
        pass

    def step(self) -> None:
        pass

    def close(self) -> None:
        pass
