"""Threads that live and die together: when one fails, all are told to stop."""

import threading
import time
from collections.abc import Callable

from confluent_kafka import KafkaException

from streamwood_worker.kafka.failures import Cancelled, explain


class Supervisor:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.failure: BaseException | None = None  # the first
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=self._guard, args=(name, work), name=name, daemon=True)
        with self._lock:
            thread.start()
            self._threads = [thread, *filter(threading.Thread.is_alive, self._threads)]

    def join(self, seconds: float) -> list[str]:
        """Wait for the threads to end, and name those that have not."""
        deadline = time.monotonic() + seconds
        while (alive := [thread for thread in self._threads if thread.is_alive()]) and time.monotonic() < deadline:
            alive[0].join(deadline - time.monotonic())  # it may start another before it ends
        return [thread.name for thread in alive]

    def _guard(self, name: str, work: Callable[[], None]) -> None:
        try:
            work()
        except Cancelled:
            pass
        except BaseException as error:
            if isinstance(error, KafkaException):
                error = explain(error.args[0], f"running {name}")
            self.failure = self.failure or error
            self.stop.set()
