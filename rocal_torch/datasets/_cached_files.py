"""Keeps what has been worked out from a file, outside the data's folder, until the file changes."""

import fcntl
import os
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..values import cache
from ..values.errors import BadRecordError, warn_once

_HEAD_BYTES = 8192  # holds LMDB's transaction numbers, which a mapped write may change unstamped
_CLOCK_TICK = 0.02


class CacheSlot:
    """For a file or a folder. `recipe` tells what is worked out from all else that could be."""

    def __init__(self, path: bytes, recipe: object, stamp: str = "") -> None:
        self.stamp, records = stamp, cache.cache_folder() / f"records-{os.getuid()}"
        self.folder = records / cache.digest_of(os.path.realpath(path))
        self._stored = self.folder / f"index-{cache.digest_of(recipe)}"

    def load(self) -> bytes | None:
        return cache.load(self._stored, self.stamp)

    def store(self, contents: bytes) -> None:
        try:
            cache.store(self._stored, contents, self.stamp)
        except OSError as error:
            warn_once(
                f"indexes cannot be kept in {cache.cache_folder()} ({error.strerror}), and are "
                "built at each start. Set ROCAL_TORCH_CACHE to a folder that you can write to."
            )

    @contextmanager
    def turn(self, gives_up: Callable[[], object] = bool) -> Iterator[None]:
        """To read the file in.

        It only spares ranks the same work, so a file system without locks does no harm.
        """
        with ExitStack() as stack:
            with suppress(OSError):
                # Copies and names of the user's data are for the user alone.
                self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.folder.mkdir(exist_ok=True)
                lock = stack.enter_context(Path(self.folder, "lock").open("ab"))
                while not _takes(lock.fileno()) and not gives_up():
                    time.sleep(0.05)
                stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child has it open too
            yield


class CachedFile(CacheSlot):
    def __init__(self, path: bytes, recipe: object) -> None:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise BadRecordError(f"{os.fsdecode(path)} is not a regular file.")
            with open(path, "rb", buffering=0) as file:
                self.head = file.read(_HEAD_BYTES)
        except OSError as error:
            raise BadRecordError(
                f"{os.fsdecode(path)} cannot be read: {error.strerror}."
            ) from error
        self.size, self._changed = status.st_size, status.st_ctime
        stamp = (self.size, status.st_mtime_ns, status.st_ctime_ns, zlib.crc32(self.head))
        super().__init__(path, recipe, repr(stamp))

    @contextmanager
    def turn(self, gives_up: Callable[[], object] = bool) -> Iterator[None]:
        with super().turn(gives_up):
            outlast_tick(self._changed)
            yield


def outlast_tick(changed: float) -> None:
    """A later change within the same tick of the clock would leave a file's stamp as it is."""
    time.sleep(min(max(changed + _CLOCK_TICK - time.time(), 0), _CLOCK_TICK))


def _takes(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
