"""Indexes record files, side by side, through a cache outside the data's folder."""

import os
import random
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..native import _host
from ..values import cache
from ..values.arrays import Ints
from ..values.errors import BadRecordError, log
from ..values.index import Index, Ragged, RecordFile
from ._cached_files import CachedFile
from ._inflating import Inflation, check_room, inflated, is_compressed

_THREADS = 8  # they mostly wait for the storage
SECONDS_BETWEEN_REPORTS = 5.0
_SECTIONS = {"entries": "u1", "names": "u1", "name_ends": "i8", "extras": "u1", "extra_ends": "i8"}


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
        done, pending = wait(pending, SECONDS_BETWEEN_REPORTS, FIRST_EXCEPTION)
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
        self._file = file = CachedFile(path, (_host.INDEX_VERSION, format.name, format.arguments))
        self.size, self.folder = file.size, file.folder
        self.compressed = is_compressed(file.head, format.native.may_start_with)
        self.index = self._cached()

    @property
    def bytes_done(self) -> int:
        if self.index is not None or self._inflation:
            return self.size
        return min(int(self._progress[0]), self.size)

    def build(self) -> None:
        with self._file.turn(lambda: self._progress[1]):
            self.index = self._cached()
            if self.index is not None:
                return
            if self.compressed:
                self._inflation = inflated(self.path, self.folder, self._file.stamp, self._progress)
            readable = self._inflation.path if self._inflation else self.path
            try:
                *sections, problems = self._format.native.scan(readable, self._progress, self.size)
            except _host.ScanFailure as failure:
                raise BadRecordError(f"{os.fsdecode(self.path)} {failure}.") from None
            arrays = {
                name: np.frombuffer(section, dtype)
                for (name, dtype), section in zip(_SECTIONS.items(), sections, strict=True)
            }
            stored = cache.packed(str(problems, "utf-8", "replace").split("\n")[:-1], arrays)
            self._file.store(stored)
            self.index = self._parsed(stored)

    def _cached(self) -> Index | None:
        if self.compressed:
            self._inflation = Inflation.cached(self.folder, self._file.stamp)
            if not self._inflation:
                return None
        stored = self._file.load()
        return None if stored is None else self._parsed(stored)

    def _parsed(self, stored: bytes) -> Index:
        problems, arrays = cache.unpacked(stored)
        inflation = self._inflation
        index = Index(
            [RecordFile(self.path, inflation.path if inflation else self.path)],
            arrays["entries"].view(_host.ENTRY),
            Ragged.back_to_back(arrays["names"].data, arrays["name_ends"]),
            Ragged.back_to_back(arrays["extras"].data, arrays["extra_ends"]),
            problems,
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
