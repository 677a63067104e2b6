"""What a role is, and what it is given."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from streamwood.events.journal import Journaled
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.observability.metrics import Metrics
from streamwood_worker.registry.unset_labels import UnsetLabels
from streamwood_worker.roles.delay.answered import AnsweredLog
from streamwood_worker.roles.served import ServedModel
from streamwood_worker.snapshots.join import JoinNotes
from streamwood_worker.snapshots.manifest import ModelVersion, Positions
from streamwood_worker.supervisor import Supervisor

if TYPE_CHECKING:
    from streamwood_worker.registry.client import Registry


class JoinReplica(Protocol):
    """This worker's copy of one shard of the join."""

    shard: int
    model_version: ModelVersion
    owned: bool  # this worker is taking its events

    @property
    def join(self) -> Journaled | None:
        """None until it has caught up. Any thread may `peek`."""

    @property
    def positions(self) -> Positions: ...

    @property
    def notes(self) -> JoinNotes: ...

    @property
    def heard_at(self) -> float:
        """When the journal last had an entry, by `time.monotonic`. An idle owner writes none."""

    @property
    def released(self) -> bool:
        """The last owner has said that it stops."""


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    settings: WorkerSettings  # with whatever was adopted from the stored model
    stored: ModelVersion | None  # the model that the topics held at the start
    metrics: Metrics
    supervisor: Supervisor
    served: ServedModel  # not followed by a worker that only trains
    registry: "Registry | None" = None
    measures_delay: bool = False  # through the answered topic
    answered: AnsweredLog | None = None  # a predictor's
    replicas: dict[int, JoinReplica] = field(default_factory=dict)  # of the join, by shard

    def __post_init__(self) -> None:
        if self.registry:  # it is opened before the settings are settled
            train, labels = map(self.settings.topic, ("train", "labels"))
            self.registry.labels = UnsetLabels(self.settings.target, (train, labels), self.settings.one_table)


class Role(Protocol):
    """Made from a Context before the kernels are compiled: the moment to refuse, and to note where "latest" is."""

    def run(self) -> None:
        """Work on a thread of its own until `supervisor.stop`. An exception takes the worker down."""

    def unready(self) -> list[str]:
        """Why it is not yet doing its job."""
