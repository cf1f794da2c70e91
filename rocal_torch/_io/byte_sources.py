"""Sources of a dataset's bytes: files, record files, memory, or a Python function.

A source knows where each sample's bytes are, but no image format. The reading itself is native
(csrc/io/byte_source.h), so that one thread can fetch and parse a sample without the GIL.
"""

import operator
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import _C
from .._arrays import Bytes, Ints
from ..errors import ArgumentError, Fix, Problem
from .leases import RENEWAL_SECONDS, Lease
from .paths import PathTable
from .record_index import CachedCopy, Entries, Index

_TYPICAL_FILE_BYTES = 128 << 10
_MAX_RETRIES = 8  # the cache may be deleted again while its copies are rebuilt

# Fetches the given rows of a batch again, and returns those that still fail.
Refetch = Callable[[Ints], Ints]


class ByteSource(Protocol):
    """Gives the bytes of a dataset's samples. A sample that fails does not affect the others.

    To read a batch, call `prefetch`, fetch from the `native` source of its result, and pass any
    rows that failed to `retry`.
    """

    def native(self, indices: Ints) -> _C.ByteSource:
        """Returns a native source whose i-th sample is `indices[i]`. This does no I/O."""

    def name_of(self, index: int) -> str:
        """The sample's value in the batch field `names`."""

    def location_of(self, index: int) -> str:
        """The sample's description in error messages."""
        return self.name_of(index)

    def location_fields(self, index: int) -> dict[str, Any]:
        """The same location as an error's fields, such as "path"."""
        return {}

    def prefetch(self, indices: Ints, pool: _C.ThreadPool, busy: Bytes) -> "ByteSource":
        """Does any fetching that needs Python, and returns the source to use for these samples."""
        return self

    def retry(self, indices: Ints, failed: Ints, pool: _C.ThreadPool, refetch: Refetch) -> None:
        """Repairs what it can for the `failed` rows of `indices`, and has those refetched."""
        return

    def known_problem(self, index: int) -> Problem | None:
        """Why a sample is bad, if that is known before native code reads it."""
        return None

    def estimate_bytes(self, indices: Ints) -> int:
        """The memory to reserve for the first batch."""
        return len(indices) * _TYPICAL_FILE_BYTES

    def path_or_bytes(self, index: int, pool: _C.ThreadPool) -> str | bytes:
        """One sample for a reader that can open files itself. A bad sample has no bytes."""
        indices, result = np.array([index]), [b""]

        def fetch(rows: Ints) -> Ints:
            (data,) = self.native(indices).fetch_all(pool, np.zeros(1, np.uint8))
            if isinstance(data, Problem):
                return rows
            result[0] = data
            return rows[:0]

        self.retry(indices, fetch(np.array([0])), pool, fetch)
        return result[0]


@dataclass(frozen=True)
class FileSource(ByteSource):
    """One file per sample."""

    paths: PathTable

    def native(self, indices: Ints) -> _C.ByteSource:
        return _C.ByteSource.of_files(*self.paths.native, indices)

    def name_of(self, index: int) -> str:
        return self.paths[index]

    def location_fields(self, index: int) -> dict[str, Any]:
        return {"path": self.paths[index]}

    def path_or_bytes(self, index: int, pool: _C.ThreadPool) -> str:
        return self.paths[index]


@dataclass(frozen=True)
class MemorySource(ByteSource):
    """A list of paths, encoded bytes or uint8 [H, W, C] RGB arrays, indexed from `first`."""

    images: Sequence[PurePath | bytes | memoryview | Bytes]
    first: int = 0

    def native(self, indices: Ints) -> _C.ByteSource:
        return _C.ByteSource.of_items([self.images[i - self.first] for i in indices.tolist()])

    def name_of(self, index: int) -> str:
        image = self.images[index - self.first]
        return str(image) if isinstance(image, PurePath) else f"image {index}"

    def location_fields(self, index: int) -> dict[str, Any]:
        image = self.images[index - self.first]
        return {"path": str(image)} if isinstance(image, PurePath) else {}


class ByteRange(NamedTuple):
    """`length` bytes of a file, starting at `offset`."""

    path: str | os.PathLike[str]
    offset: int
    length: int


@dataclass(frozen=True)
class CallableSource(ByteSource):
    """Samples that a Python function fetches or locates.

    Args:
        fetch: takes a sample's index, and returns its bytes (any one-dimensional buffer), the path
            of its file, or a (path, offset, length) range of a file. Paths and ranges are read
            natively, and the files of ranges are kept open. The function is called once for each
            distinct index of a batch. If it raises an `Exception` or returns None, that sample is
            bad, just as if its file were unreadable.
        name: takes an index, and returns the sample's name. The default is "image <index>".
        lock: if given, the calls are made one after another while it is held. Otherwise they are
            made from several threads at once.
    """

    fetch: Callable[[int], Any]
    name: Callable[[int], str] | None = None
    lock: AbstractContextManager[Any] | None = None

    def prefetch(self, indices: Ints, pool: _C.ThreadPool, busy: Bytes) -> ByteSource:
        batch, wanted = _FetchedBatch(self), indices.tolist()
        row_of = {index: row for row, index in enumerate(wanted)}  # padding repeats indices

        def fetch_row(row: int) -> None:
            if row_of[index := wanted[row]] != row:
                return
            try:
                result = self.fetch(index)
            except _C.Cancelled:
                raise
            except Exception as error:
                text = f"cannot be fetched ({type(error).__name__}: {error})"
                batch.problems[index] = Problem("unreadable", text, Fix("repair_fetch"))
                return
            if result is None:  # as databases give for a missing value
                text = "has None in place of an image"
                batch.problems[index] = Problem("missing", text, Fix("repair_fetch"))
            else:
                batch.items[index] = _checked_item(result, index)

        if self.lock is None:
            pool.call_each(fetch_row, busy)
            return batch
        with self.lock:
            for row in row_of.values():
                busy[row] = 1
                fetch_row(row)
                busy[row] = 0
        return batch

    def native(self, indices: Ints) -> _C.ByteSource:
        raise RuntimeError("a bug in rocal_torch: a CallableSource is read without `prefetch`")

    def name_of(self, index: int) -> str:
        return f"image {index}" if self.name is None else self.name(index)


@dataclass(frozen=True)
class _FetchedBatch(ByteSource):
    """Keeps a `CallableSource`'s results, so that reading a sample again needs no second call."""

    origin: CallableSource
    items: dict[int, bytes | str | ByteRange] = field(default_factory=dict)
    problems: dict[int, Problem] = field(default_factory=dict)

    def native(self, indices: Ints) -> _C.ByteSource:
        return _C.ByteSource.of_items([self.items.get(index) for index in indices.tolist()])

    def name_of(self, index: int) -> str:
        return self.origin.name_of(index)

    def location_of(self, index: int) -> str:
        item, name = self.items.get(index), self.name_of(index)
        if isinstance(item, ByteRange):
            return f"{name} in {item.path} at byte {item.offset}"
        return f"{name} in {item}" if isinstance(item, str) and item != name else name

    def location_fields(self, index: int) -> dict[str, Any]:
        item = self.items.get(index)
        if isinstance(item, ByteRange):
            return {"path": item.path, "offset": item.offset}
        return {"path": item} if isinstance(item, str) else {}

    def known_problem(self, index: int) -> Problem | None:
        return self.problems.get(index)

    def estimate_bytes(self, indices: Ints) -> int:
        return sum(_estimated_size(self.items.get(index)) for index in indices.tolist())


def _estimated_size(item: bytes | str | ByteRange | None) -> int:
    # A range's length is not used, because it has not been checked against its file yet.
    return len(item) if isinstance(item, bytes) else _TYPICAL_FILE_BYTES


def _checked_item(result: Any, index: int) -> bytes | str | ByteRange:
    """Converts a function's result. An invalid one is a bug in the function, not a bad sample."""
    try:
        if isinstance(result, bytes):
            return result
        if isinstance(result, str | os.PathLike):
            return _checked_path(result)
        if isinstance(result, tuple):
            path, *numbers = result
            offset, length = map(operator.index, numbers)
            if offset >= 0 and length >= 0 and offset + length < 2**63:
                return ByteRange(_checked_path(path), offset, length)
        elif (view := memoryview(result)).ndim == 1:
            return view.tobytes()  # a copy, since the function may reuse its buffer
    except (TypeError, ValueError):
        pass
    raise ArgumentError(
        f"The function that fetches sample {index} returned {result!r:.60}. It must return bytes, "
        "a path, or a tuple (path, offset, length) of a path and two non-negative integers."
    )


def _checked_path(path: Any) -> str:
    if b"\0" in os.fsencode(path):
        raise ValueError("a path cannot contain a zero byte")
    return os.fsdecode(path)


@dataclass
class RecordSource(ByteSource):
    """The records of an index. A compressed record file is read through its copy in the cache."""

    index: Index
    _readable: PathTable = field(init=False)
    _leases: frozenset[Lease] = field(init=False, default=frozenset())
    _renewed: object = field(init=False, default=None)

    def __post_init__(self) -> None:
        self._readable = PathTable.of_absolute([file.readable for file in self.index.files])
        self._leases = frozenset(file.copy.lease for file in self.index.files if file.copy)

    def native(self, indices: Ints) -> _C.ByteSource:
        return self._native(self.index.entries, indices)

    def retry(self, indices: Ints, failed: Ints, pool: _C.ThreadPool, refetch: Refetch) -> None:
        self._retry(self.index.entries[indices], failed, pool, refetch)

    def fetch(self, pool: _C.ThreadPool, entries: Entries, busy: Bytes) -> list[bytes | Problem]:
        """Returns each entry's bytes, or its problem. The entries need not be in the index."""
        results = self._native(entries, np.arange(len(entries))).fetch_all(pool, busy)

        def refetch(rows: Ints) -> Ints:
            again = self._native(entries, rows).fetch_all(pool, np.zeros(len(rows), np.uint8))
            for row, data in zip(rows.tolist(), again, strict=True):
                results[row] = data
            return rows[[isinstance(data, Problem) for data in again]]

        if self._leases:
            failed = np.flatnonzero([isinstance(data, Problem) for data in results])
            self._retry(entries, failed, pool, refetch)
        return results

    def name_of(self, index: int) -> str:
        if name := self.index.names[index]:
            return os.fsdecode(name)
        entry = self.index.entries[index]
        path = os.fsdecode(self.index.files[entry["file"]].path)
        is_whole_file = entry["form"] == _C.WHOLE_FILE
        return path if is_whole_file else f"{os.path.basename(path)}_{entry['number']}"

    def location_of(self, index: int) -> str:
        entry = self.index.entries[index]
        file = self.index.files[entry["file"]]
        if entry["form"] == _C.WHOLE_FILE:
            return os.fsdecode(file.path)
        name = f" {self.name_of(index)!r:.200}" if self.index.names[index] else ""
        location = (
            f"{os.fsdecode(file.path)}, record {entry['number']}{name} at byte {entry['offset']}"
        )
        of_copy = f" of its decompressed copy {os.fsdecode(file.readable)}"
        return location if file.readable == file.path else location + of_copy

    def location_fields(self, index: int) -> dict[str, Any]:
        entry = self.index.entries[index]
        path = os.fsdecode(self.index.files[entry["file"]].path)
        if entry["form"] == _C.WHOLE_FILE:
            return {"path": path}
        return {"path": path, "record": int(entry["number"]), "offset": int(entry["offset"])}

    def known_problem(self, index: int) -> Problem | None:
        number = int(self.index.entries[index]["problem"])
        return self.index.problems[number - 1] if number else None

    def estimate_bytes(self, indices: Ints) -> int:
        entries = self.index.entries[indices]
        rgbx_bytes = 4 * entries["width"].astype(np.int64) * entries["height"]
        sizes = np.where(entries["form"] == _C.WHOLE_FILE, _TYPICAL_FILE_BYTES, entries["size"])
        return int(np.where(rgbx_bytes, rgbx_bytes, sizes).sum())

    def _native(self, entries: Entries, rows: Ints) -> _C.ByteSource:
        if self._leases and (now := (os.getpid(), time.time() // RENEWAL_SECONDS)) != self._renewed:
            self._renewed = now
            for lease in self._leases:
                lease.renew()
        return _C.ByteSource.of_records(*self._readable.native, entries, rows)

    def _retry(self, entries: Entries, failed: Ints, pool: _C.ThreadPool, refetch: Refetch) -> None:
        """Rebuilds the decompressed copies of failed records, which may have left the cache."""
        files = self.index.files
        has_copy = [files[number].copy is not None for number in entries["file"][failed].tolist()]
        failed = failed[np.array(has_copy, bool) & (entries["problem"][failed] == 0)]
        reopened: set[int] = set()
        for _ in range(_MAX_RETRIES):
            numbers = set(entries["file"][failed].tolist())
            copies = [copy for number in numbers if (copy := files[number].copy)]
            if not copies or (not _restore(copies, pool) and numbers <= reopened):
                return
            pool.close_files()  # another thread or process may have replaced a copy too
            reopened |= numbers
            failed = refetch(failed)


def _restore(copies: list[CachedCopy], pool: _C.ThreadPool) -> bool:
    """Returns whether any of the copies had to be rebuilt."""
    rebuilt: list[bool] = []
    pool.call_each(lambda i: rebuilt.append(copies[i].restore()), np.zeros(len(copies), np.uint8))
    return any(rebuilt)
