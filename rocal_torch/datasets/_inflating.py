"""Compressed files cannot be read out of order, so each is inflated into the cache."""

import json
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..values import cache
from ..values.arrays import Ints
from ..values.errors import CacheError

_FIRST_BYTES = b"\x1f\x78"  # of GZIP and of ZLIB
_CHUNK = 1 << 20
_TELLING_BYTES = 512
_MOST_LEFT_FREE = 1 << 30
_ABANDONED_AFTER_SECONDS = 600
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Inflation(NamedTuple):
    path: bytes
    size: int
    problem: str  # why the copy ends early, if it does
    may_be_wrong: bool  # whether its bytes are in doubt too

    @staticmethod
    def cached(folder: Path, stamp: str) -> "Inflation | None":
        with suppress(OSError):
            status = (folder / "copy").stat()
            if note := cache.load(folder / "copy-note", _stamp_with(stamp, status)):
                return Inflation(bytes(folder / "copy"), status.st_size, *json.loads(note))
        return None


def is_compressed(head: bytes, suits_format: Callable[[bytes], bool]) -> bool:
    """A plain file can start like a compressed one, and another format is not worth inflating."""
    if suits_format(head) or len(head) < 2:
        return False
    try:
        start = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(head, _TELLING_BYTES)
    except zlib.error:
        return head.startswith(b"\x1f\x8b")
    return len(start) < _TELLING_BYTES or suits_format(start)


def check_room(files: list[tuple[int, Path]]) -> None:
    """Each is a compressed size, which a copy will hardly be below, and the copy's folder."""
    needed = sum(size for size, folder in files if not os.path.exists(folder / "copy"))
    if needed:
        nearest = next(filter(os.path.exists, files[0][1].parents))
        if needed > (free := shutil.disk_usage(nearest).free):
            raise _no_room(f"they need at least {needed:,} bytes, and {free:,} are free")


def inflated(path: bytes, folder: Path, stamp: str, progress: Ints) -> Inflation:
    """`progress` gets the position in the compressed file, and its second value says stop."""
    if known := Inflation.cached(folder, stamp):
        return known
    problem, may_be_wrong = "", False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder)
        with tempfile.TemporaryDirectory(dir=folder, prefix="unfinished-") as private:
            with open(path, "rb") as source, Path(private, "copy").open("wb") as copy:
                try:
                    _copy(source, copy, folder, progress)
                except EOFError as error:
                    problem = f"is lost: the compressed file {error}"
                except zlib.error as error:
                    problem, may_be_wrong = f"is in a damaged compressed file ({error})", True
            status = Path(private, "copy").stat()
            Path(private, "copy").replace(folder / "copy")
        note = json.dumps([problem, may_be_wrong]).encode()
        cache.store(folder / "copy-note", note, _stamp_with(stamp, status))
    except OSError as error:
        raise _no_room(f"for {os.fsdecode(path)}: {error}") from error
    return Inflation(bytes(folder / "copy"), status.st_size, problem, may_be_wrong)


def _copy(source: BinaryIO, copy: BinaryIO, folder: Path, progress: Ints) -> None:
    for chunk in _chunks(source):
        progress[0] = source.tell()
        if progress[1]:
            raise InterruptedError
        if shutil.disk_usage(folder).free < len(chunk) + min(copy.tell(), _MOST_LEFT_FREE):
            raise OSError(f"the disk is nearly full after {copy.tell():,} bytes")
        copy.write(chunk)


def _chunks(source: BinaryIO) -> Iterator[bytes]:
    """Streams may follow one another, and zeros may follow the last."""
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    while data := source.read(_CHUNK >> 4):
        while data := data.lstrip(b"\0") if stream.eof else data:
            if stream.eof:
                if data[0] not in _FIRST_BYTES:
                    raise EOFError("has other bytes after a stream's end")
                stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            yield stream.decompress(data, _CHUNK)
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
    yield stream.flush()
    if not stream.eof:
        raise EOFError("is truncated")


def _remove_abandoned(folder: Path) -> None:
    """What a killed process has left behind."""
    for copy in folder.glob("unfinished-*/copy"):
        with suppress(OSError):
            if copy.stat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(copy.parent)


def _stamp_with(stamp: str, copy: os.stat_result) -> str:
    return repr((stamp, copy.st_size, copy.st_mtime_ns))


def _no_room(why: str) -> CacheError:
    return CacheError(
        f"Compressed files cannot be inflated into {cache.cache_folder()} ({why}). Set "
        "ROCAL_TORCH_CACHE to a folder with room that you can write to, or unpack them yourself."
    )
