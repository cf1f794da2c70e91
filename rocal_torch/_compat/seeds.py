"""The seed that `rocalSetSeed` sets."""

import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Seed:
    value: int
    handles: Iterator[int] = field(default_factory=itertools.count)  # numbers those made since


_of_process = Seed(0)
_of_thread = threading.local()


def set_seed(value: int) -> None:
    global _of_process
    _of_process = _of_thread.seed = Seed(value)


def current_seed() -> Seed:
    """A thread that has set one keeps it, so that threads can build their contexts at once."""
    return getattr(_of_thread, "seed", _of_process)
