"""The names of one model's topics, groups and transactional ids."""

from typing import NamedTuple

from streamwood_worker.config.settings import WorkerSettings

COMMAND = -1  # in a shard's place, for the commands that change a live model


class TaskNames(NamedTuple):
    """Those of one owned task. No two tasks share any."""

    noun: str  # for one of its shards, in the log
    owners: str  # for the workers that run it, in the log
    group: str
    topic: str  # of its snapshots; whoever holds partition i in the group owns shard i
    transactional_prefix: str

    def label(self, shard: int) -> str:
        return f"{self.noun} {shard}"

    def transactional_id(self, shard: int) -> str:
        return f"{self.transactional_prefix}{'command' if shard == COMMAND else shard}"

    @property
    def group_in_words(self) -> str:
        return f"the {self.owners}' group"


class Names:
    def __init__(self, settings: WorkerSettings) -> None:
        self.train = settings.topic("train")
        self.requests = settings.topic("requests")
        self.predictions = settings.topic("predictions")
        self.errors = settings.topic("errors")
        self.snapshots = settings.topic("snapshots")
        self.models = settings.topic("models")
        self.history = settings.topic("history")
        self.answered = settings.topic("answered")
        self.labels = settings.topic("labels")
        self.waiting = settings.topic("waiting")
        self.join = settings.topic("join")
        self.journal = settings.topic("journal")
        self.trainers = f"{settings.name}.trainers"
        self.predictors = f"{settings.name}.predictors"
        self.joiners = f"{settings.name}.joiners"
        self.monitor = f"{settings.name}.monitor"
        self.readers = f"{settings.name}.readers"  # nobody joins it: librdkafka wants a group even for manual reads
        self.training = TaskNames("Shard", "trainers", self.trainers, self.snapshots, f"{settings.name}.shard-")
        self.joining = TaskNames("Joiner", "joiners", self.joiners, self.join, f"{settings.name}.joiner-")
        # A large snapshot takes long to write, and the journal's transactions must not wait for it.
        self.join_snapshots = self.joining._replace(transactional_prefix=f"{settings.name}.joiner-snapshots-")
