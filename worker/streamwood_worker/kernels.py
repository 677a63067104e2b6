"""Getting the compiled code ready, and saying so when that takes a while."""

from streamwood.compiled import is_cached
from streamwood.ensemble import warm_up
from streamwood.events.warm_up import warm_up_join
from streamwood.settings import Task
from streamwood_worker.terminal import tell


def load_kernels(task: Task | None = None, *, joins: bool = False) -> None:
    if not is_cached():
        tell("Compiling the kernels for this machine. That happens once, and takes up to a minute.")
    warm_up(task)
    if joins:
        warm_up_join()
