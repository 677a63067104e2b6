"""The names of one model's topics, groups and transactional ids."""

from streamwood_worker.config.settings import WorkerSettings


class Names:
    def __init__(self, settings: WorkerSettings) -> None:
        self.train = settings.topic("train")
        self.requests = settings.topic("requests")
        self.predictions = settings.topic("predictions")
        self.errors = settings.topic("errors")
        self.snapshots = settings.topic("snapshots")
        self.models = settings.topic("models")
        self.trainers = f"{settings.name}.trainers"
        self.predictors = f"{settings.name}.predictors"
        self.monitor = f"{settings.name}.monitor"
        self.readers = f"{settings.name}.readers"  # nobody joins it: librdkafka wants a group even for manual reads
        self.transactional_prefix = f"{settings.name}.shard-"

    def transactional_id(self, shard: int) -> str:
        return f"{self.transactional_prefix}{shard}"
