"""The faults, and the order in which they come."""

import logging
import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ops.broker.trio import NODES, Trio
from ops.chaos.fleet import CACHE_HARMS, OWNS_JOIN, Fleet, Member, harm_cache
from ops.rig.deployment import Deployment
from ops.rig.process import wait_for
from streamwood_worker.snapshots.status import join_status

SESSION_SECONDS = 2
BROKER_SESSION_SECONDS = 4
WORKERS = 3  # or one fewer
WORKER_FAULTS = ("kill", "pause", "rebalance")
CACHE_FAULTS = ("cache", "kill and cache")  # under a live worker, and between a kill and a start
KAFKA_FAULTS = ("broker kill", "broker pause", "cut", "silent drop")
DECK = (*WORKER_FAULTS * 2, *KAFKA_FAULTS)  # dealt whole, so that a short run has every kind
JOIN_DECK = (*WORKER_FAULTS * 4, *CACHE_FAULTS * 2, *KAFKA_FAULTS)
MOST_OVERLAPPING = 3  # workers' faults during one of Kafka's
log = logging.getLogger(__name__)


class Monkey:
    def __init__(self, model: Deployment, kafka: Trio, fleet: Fleet, seed: int) -> None:
        self._model, self._kafka, self._fleet = model, kafka, fleet
        self._draw, self._junk = random.Random(seed), random.Random(seed)  # how much junk is drawn depends on timing
        self._joins = bool(model.settings.label_wait)
        self.faults: Counter[str] = Counter()
        self.on_join_owner = self.cache_files = 0
        self.recovery_seconds: list[float] = []

    def strike(self, count: int) -> None:
        """The workers' faults that are dealt right after one of Kafka's come while that one lasts."""
        deck = JOIN_DECK if self._joins else DECK
        faults = [fault for _ in range(0, count, len(deck)) for fault in self._draw.sample(deck, len(deck))][:count]
        while faults:
            if faults[0] not in KAFKA_FAULTS:
                self._harm_worker(faults.pop(0))
                continue
            self._fleet.up()
            with self._kafka_harmed(faults.pop(0)):
                for _ in range(MOST_OVERLAPPING):
                    if faults and faults[0] not in KAFKA_FAULTS:
                        self._harm_worker(faults.pop(0))
            self._await_recovery()

    def _victim(self) -> tuple[Member, bool]:
        """Also whether it owns the join. A worker is the likelier for owning a shard, and more so for the join."""
        owned = {member: member.owned() for member in self._fleet.up()}
        weights = [1 + 2 * len(names) + 2 * (OWNS_JOIN in names) for names in owned.values()]
        (victim,) = self._draw.choices(list(owned), weights)
        return victim, OWNS_JOIN in owned[victim]

    def _harm_worker(self, fault: str) -> None:
        fleet = self._fleet
        time.sleep(self._draw.uniform(0, 1.5))
        if fault == "rebalance" and len(fleet.members) < WORKERS:
            self._note("join", "a new worker")
            fleet.add()
            return
        victim, owns_join = self._victim()
        self.on_join_owner += owns_join
        fault, harm = "leave" if fault == "rebalance" else fault, self._draw.choice(CACHE_HARMS)
        whom = f"worker {self._model.processes.index(victim.worker)}" + ", the join's owner" * owns_join
        self._note(fault, whom + f", {harm}" * (fault in CACHE_FAULTS))
        if fault == "pause":
            fleet.pause(victim, SESSION_SECONDS * self._draw.uniform(0.5, 2.5))  # usually back as a zombie
        elif fault == "leave":
            fleet.stop(victim)
        elif fault == "cache":
            self.cache_files += harm_cache(victim.cache, harm, self._junk)
        else:
            fleet.kill(victim)
            if fault == "kill and cache":
                self.cache_files += harm_cache(victim.cache, harm, self._junk)
            fleet.add(victim.cache)

    @contextmanager
    def _kafka_harmed(self, fault: str) -> Iterator[None]:
        """It heals on time, whatever the block waits for."""
        number = self._draw.randrange(NODES)
        seconds = BROKER_SESSION_SECONDS * self._draw.uniform(0.3, 2.5)  # usually long enough for new leaders
        node, relay = self._kafka.nodes[number], self._kafka.relays[number]
        harm, heal = {
            "broker kill": (node.kill, node.start),
            "broker pause": (node.pause, node.resume),
            "cut": (lambda: relay.cut(seconds), lambda: None),
            "silent drop": (lambda: relay.drop(seconds), lambda: None),
        }[fault]
        self._note(fault, f"broker {number}, for {seconds:.1f} s")
        harm()
        with ThreadPoolExecutor(1, "healing") as later:
            later.submit(time.sleep, seconds)
            healed = later.submit(heal)
            yield
        healed.result()

    def _await_recovery(self) -> None:
        """Or the run could pass with workers that did nothing until the last fault was over."""
        healed = time.monotonic()
        wait_for(self._kafka.in_sync, "the brokers to be in sync", every=0.5)

        def is_new(age: float | None) -> bool:
            return age is not None and age < time.monotonic() - healed

        def stored_since() -> bool:
            self._fleet.up()  # it raises if one has died
            if self._joins:  # its shards have nothing to store while no event settles
                return is_new((join := join_status(self._model.cluster)) and join.snapshot_age_seconds)
            return all(is_new(shard.snapshot_age_seconds) for shard in self._model.status())

        wait_for(stored_since, "a snapshot to be stored again", every=0.5)
        self.recovery_seconds.append(time.monotonic() - healed)
        log.info("Recovered in %.1f s", self.recovery_seconds[-1])

    def _note(self, fault: str, whom: str) -> None:
        self.faults[fault] += 1
        log.info("Fault %d: %s (%s)", self.faults.total(), fault, whom)
