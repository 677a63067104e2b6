"""`streamwood`, with one fault placed at a moment that a signal from outside would rarely hit."""

import os
import signal
import sys
import threading

from confluent_kafka import Producer

from streamwood_worker import runtime
from streamwood_worker.cli.app import main
from streamwood_worker.kafka import clients
from streamwood_worker.kafka.ownership import Ownership
from streamwood_worker.kafka.transactions import FencedProducer
from streamwood_worker.roles.replies import Replies
from streamwood_worker.roles.trainer_task import TrainerTask
from streamwood_worker.snapshots.generations import Assembler


def before(owner, name, action):
    original = getattr(owner, name)

    def method(*arguments, **options):
        action(*arguments)
        return original(*arguments, **options)

    setattr(owner, name, method)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def killed_between_chunks():
    def after_the_first_chunk(producer, record):
        if record.topic.endswith(".snapshots") and record.key.endswith(b"/1") and record.value:
            producer._producer.flush()
            die()

    before(FencedProducer, "_produce", after_the_first_chunk)


def killed_while_compiling():
    before(runtime, "warm_up", die)


def killed_while_restoring():
    before(Assembler, "add", lambda assembler, message: message.key().endswith(b"/1") and die())


def killed_before_answering():
    before(Replies, "answers", die)


def killed_in_the_midst_of_an_order():
    """The first shard's chunks and its manifest are in Kafka, and the second's are not."""

    def at_the_second_shard(producer, record):
        if record.key.startswith(b"order/1/"):
            producer._producer.flush()
            die()

    before(FencedProducer, "_produce", at_the_second_shard)


def killed_while_carrying_out_an_order():
    before(TrainerTask, "restored", lambda lessons, state, seconds, snapshot, _: "command" in snapshot.notes and die())


def frozen_before_a_commit():
    """SIGSTOP with a frozen state in hand. It then writes before it polls, so it cannot know that it lost the shard."""
    armed, polling = threading.Event(), threading.Lock()
    commit, poll = FencedProducer.commit, Ownership.poll

    def locked_poll(ownership):
        with polling:
            poll(ownership)
        threading.Event().wait(0.01)

    def commit_as_a_zombie(producer, records, membership):
        if not armed.is_set():
            return commit(producer, records, membership)
        FencedProducer.commit = commit
        with polling:
            print("freezing", flush=True)
            signal.raise_signal(signal.SIGSTOP)
            try:
                return commit(producer, records, membership)
            finally:
                print("tried to commit", flush=True)

    Ownership.poll, FencedProducer.commit = locked_poll, commit_as_a_zombie
    before(TrainerTask, "learn", lambda *_: armed.set())


def hangs_once(call):
    """The first such call after some learning never returns."""
    learned, hung = threading.Event(), threading.Event()

    def hanging(producer, *arguments):
        if learned.is_set() and not hung.is_set():
            hung.set()
            threading.Event().wait()
        return getattr(Producer, call)(producer, *arguments)

    clients.Producer = type("Hanging", (Producer,), {call: hanging})
    before(TrainerTask, "learn", lambda *_: learned.set())


def offsets_that_hang():
    """As librdkafka's do when the group's coordinator has died."""
    hangs_once("send_offsets_to_transaction")


def a_commit_that_hangs():
    hangs_once("commit_transaction")


def a_bug_in_learning():
    before(TrainerTask, "learn", lambda *_: 1 / 0)


def a_bug_in_answering():
    before(Replies, "answers", lambda *_: 1 / 0)


def a_bug_in_writing():
    before(FencedProducer, "commit", lambda *_: 1 / 0)


def a_model_that_loads_on_a_signal():
    go = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: go.set())
    before(Assembler, "add", lambda *_: go.wait())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    main(sys.argv[2:])
