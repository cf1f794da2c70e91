"""Indexes record files, side by side, through a cache outside the data's folder."""

import fcntl
import os
import random
import stat
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..native import _host
from ..values import cache
from ..values.arrays import Ints, starts_of
from ..values.errors import BadRecordError, log, warn_once
from ..values.index import Index, Ragged, RecordFile
from ._inflating import Inflation, check_room, inflated, is_compressed

_THREADS = 8  # they mostly wait for the storage
_SECONDS_BETWEEN_REPORTS = 5.0
_HEAD_BYTES = 8192  # holds LMDB's transaction numbers, which a mapped write may change unstamped
_CLOCK_TICK = 0.02
_SECTIONS = 6


@dataclass(frozen=True)
class Format:
    name: str  # of one of `_host.Format`'s constructors
    arguments: tuple[Any, ...] = ()
    has_checksums: bool = False

    @cached_property
    def native(self) -> _host.Format:
        native: _host.Format = getattr(_host.Format, self.name)(*self.arguments)
        return native


def index_of(paths: list[bytes], format: Format) -> Index:
    """The records of all the files, in the order given."""
    distinct = list(dict.fromkeys(paths))
    progress = np.zeros((len(distinct), 2), np.int64)
    with ThreadPoolExecutor(_THREADS, "rocal_torch index") as pool:
        try:
            files = list(pool.map(_Indexing, distinct, progress, [format] * len(distinct)))
            if waiting := [file for file in files if file.index is None]:
                check_room([(file.size, file.folder) for file in waiting if file.compressed])
                _build(waiting, pool)
        finally:
            progress[:, 1] = 1
            pool.shutdown(cancel_futures=True)
    indexes = {file.path: file.index for file in files if file.index is not None}
    return Index.joined([indexes[path] for path in paths])


def _build(files: list["_Indexing"], pool: ThreadPoolExecutor) -> None:
    # Ranks start at different files, and so share the work.
    first = random.SystemRandom().randrange(len(files))
    pending = {pool.submit(file.build) for file in files[first:] + files[:first]}
    total = sum(file.size for file in files)
    while pending:
        done, pending = wait(pending, _SECONDS_BETWEEN_REPORTS, FIRST_EXCEPTION)
        for future in done:
            future.result()
        if pending:
            share = sum(file.bytes_done for file in files) / max(total, 1)
            log.warning(
                "rocal_torch: indexing %s: %.0f%% of %.1f GB. The result is kept for next time.",
                os.fsdecode(os.path.commonpath([file.path for file in files])),
                100 * share,
                total / 1e9,
            )


class _Indexing:
    """One file's index, if the cache has it, and else the means to build it."""

    def __init__(self, path: bytes, progress: Ints, format: Format) -> None:
        self.path, self._progress, self._format = path, progress, format
        self._inflation: Inflation | None = None
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise BadRecordError(f"{os.fsdecode(path)} is not a regular file.")
            with open(path, "rb", buffering=0) as file:
                head = file.read(_HEAD_BYTES)
        except OSError as error:
            raise BadRecordError(
                f"{os.fsdecode(path)} cannot be read: {error.strerror}."
            ) from error
        self.size, self._changed = status.st_size, status.st_ctime
        self.compressed = is_compressed(head, format.native.may_start_with)
        self._stamp = repr((self.size, status.st_mtime_ns, status.st_ctime_ns, zlib.crc32(head)))
        records = cache.cache_folder() / f"records-{os.getuid()}"
        self.folder = records / cache.digest_of(os.path.realpath(path))
        recipe = (_host.INDEX_VERSION, format.name, format.arguments)
        self._stored = self.folder / f"index-{cache.digest_of(recipe)}"
        self.index = self._cached()

    @property
    def bytes_done(self) -> int:
        if self.index is not None or self._inflation:
            return self.size
        return min(int(self._progress[0]), self.size)

    def build(self) -> None:
        with self._turn():
            self.index = self._cached()
            if self.index is not None:
                return
            # A later change within the same tick of the clock would leave the stamp as it is.
            time.sleep(min(max(self._changed + _CLOCK_TICK - time.time(), 0), _CLOCK_TICK))
            if self.compressed:
                self._inflation = inflated(self.path, self.folder, self._stamp, self._progress)
            readable = self._inflation.path if self._inflation else self.path
            try:
                sections = self._format.native.scan(readable, self._progress)
            except _host.ScanFailure as failure:
                raise BadRecordError(f"{os.fsdecode(readable)} {failure}.") from None
            sizes = np.array(list(map(len, sections)), np.int64)
            stored = b"".join([sizes.tobytes(), *sections])
            try:
                cache.store(self._stored, stored, self._stamp)
            except OSError as error:
                warn_once(
                    f"indexes cannot be kept in {cache.cache_folder()} ({error.strerror}), and are "
                    "built at each start. Set ROCAL_TORCH_CACHE to a folder that you can write to."
                )
            self.index = self._parsed(stored)

    def _cached(self) -> Index | None:
        if self.compressed:
            self._inflation = Inflation.cached(self.folder, self._stamp)
            if not self._inflation:
                return None
        stored = cache.load(self._stored, self._stamp)
        return None if stored is None else self._parsed(stored)

    def _parsed(self, stored: bytes) -> Index:
        bounds = 8 * _SECTIONS + starts_of(np.frombuffer(stored, np.int64, _SECTIONS))
        entries, names, name_ends, extras, extra_ends, problems = (
            memoryview(stored)[bounds[i] : bounds[i + 1]] for i in range(_SECTIONS)
        )
        inflation = self._inflation
        index = Index(
            [RecordFile(self.path, inflation.path if inflation else self.path)],
            np.frombuffer(entries, _host.ENTRY),
            Ragged.back_to_back(names, np.frombuffer(name_ends, np.int64)),
            Ragged.back_to_back(extras, np.frombuffer(extra_ends, np.int64)),
            str(problems, "utf-8", "replace").split("\n")[:-1],
        )
        if not inflation or not inflation.problem:
            return index
        if inflation.may_be_wrong and not self._format.has_checksums:
            index = index.failing(index.sound, inflation.problem)
        end = inflation.size
        if len(index) and not index.sound[-1]:  # that record is the loss, and this is its cause
            end, index = (
                index.entries["offset"][-1],
                index.select(np.arange(len(index)) < len(index) - 1),
            )
        return index.with_loss(index.files[0], len(index), end, inflation.problem)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Only spares ranks the same work, so a file system without locks does no harm."""
        with ExitStack() as stack:
            with suppress(OSError):
                # Copies and names of the user's data are for the user alone.
                self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.folder.mkdir(exist_ok=True)
                lock = stack.enter_context(Path(self.folder, "lock").open("ab"))
                while not _takes(lock.fileno()) and not self._progress[1]:
                    time.sleep(0.05)
                stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child has it open too
            yield


def _takes(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
