"""Where images lie: in files of their own, in record files, or in the user's hands."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Protocol

import numpy as np

from ..native import _host
from ..values.arrays import Bytes, Ints
from ..values.index import Entries, Index
from ..values.paths import PathTable

_USUAL_FILE_BYTES = 128 << 10


class Store(Protocol):
    def read(self, request: _host.Request, indices: Ints) -> _host.Records: ...

    def name_of(self, index: int) -> str:
        """What the field `names` holds."""

    def place_of(self, index: int) -> str:
        """How a message names the sample."""

    def known_problem(self, index: int) -> str:
        """Why a sample fails without being read."""
        return ""

    def usual_bytes(self, indices: Ints) -> int:
        """A first guess at the memory that reading takes."""
        return len(indices) * _USUAL_FILE_BYTES


@dataclass(frozen=True)
class FileStore(Store):
    paths: PathTable

    def read(self, request: _host.Request, indices: Ints) -> _host.Records:
        return _host.read_files(request, *self.paths.native, indices)

    def read_headers(self, pool: _host.ThreadPool, first: int, busy: Bytes) -> _host.Records:
        return _host.read_headers(pool, *self.paths.native, first, busy)

    def for_pillow(self, pool: _host.ThreadPool, index: int) -> bytes | str:
        """A path, or the image's bytes."""
        return self.paths[index]

    def name_of(self, index: int) -> str:
        return self.paths[index]

    place_of = name_of


@dataclass(frozen=True)
class GivenStore(Store):
    """Samples from number `first` on: paths, encoded bytes, or uint8 [H, W, C] in RGB."""

    images: Sequence[PurePath | bytes | Bytes]
    first: int = 0

    def read(self, request: _host.Request, indices: Ints) -> _host.Records:
        return _host.read_given(request, [self.images[i - self.first] for i in indices.tolist()])

    def name_of(self, index: int) -> str:
        image = self.images[index - self.first]
        return str(image) if isinstance(image, PurePath) else f"image {index}"

    place_of = name_of


@dataclass
class RecordStore(Store):
    index: Index
    _readable: PathTable = field(init=False)

    def __post_init__(self) -> None:
        self._readable = PathTable.of_absolute([file.readable for file in self.index.files])

    def read(self, request: _host.Request, indices: Ints) -> _host.Records:
        return _host.read_entries(request, *self._readable.native, self.index.entries, indices)

    def fetch(self, pool: _host.ThreadPool, entries: Entries, busy: Bytes) -> list[bytes | str]:
        """Each entry's bytes as they are stored, or else its problem."""
        return _host.fetch_entries(pool, *self._readable.native, entries, busy)

    def read_headers(self, pool: _host.ThreadPool, first: int, busy: Bytes) -> _host.Records:
        entries = self.index.entries[first : first + len(busy)]
        return _host.read_entry_headers(pool, *self._readable.native, entries, busy)

    def for_pillow(self, pool: _host.ThreadPool, index: int) -> bytes | str:
        (data,) = self.fetch(pool, self.index.entries[index : index + 1], np.zeros(1, np.uint8))
        return data if isinstance(data, bytes) else b""

    def name_of(self, index: int) -> str:
        if name := self.index.names[index]:
            return os.fsdecode(name)
        entry = self.index.entries[index]
        path = os.fsdecode(self.index.files[entry["file"]].path)
        whole = entry["form"] == _host.WHOLE_FILE
        return path if whole else f"{os.path.basename(path)}_{entry['number']}"

    def place_of(self, index: int) -> str:
        entry = self.index.entries[index]
        file = self.index.files[entry["file"]]
        if entry["form"] == _host.WHOLE_FILE:
            return os.fsdecode(file.path)
        name = f" {self.name_of(index)!r:.200}" if self.index.names[index] else ""
        place = (
            f"{os.fsdecode(file.path)}, record {entry['number']}{name} at byte {entry['offset']}"
        )
        inflated = f" of its inflated copy {os.fsdecode(file.readable)}"
        return place if file.readable == file.path else place + inflated

    def known_problem(self, index: int) -> str:
        number = int(self.index.entries[index]["problem"])
        return self.index.problems[number - 1] if number else ""

    def usual_bytes(self, indices: Ints) -> int:
        entries = self.index.entries[indices]
        pixels = 4 * entries["width"].astype(np.int64) * entries["height"]
        sizes = np.where(entries["form"] == _host.WHOLE_FILE, _USUAL_FILE_BYTES, entries["size"])
        return int(np.where(pixels, pixels, sizes).sum())
