"""The cache on disk. It may be shared by ranks, read-only, damaged or deleted."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    if chosen := os.environ.get("ROCAL_TORCH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rocal_torch")


def digest_of(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def load(path: Path, stamp: str = "") -> bytes | None:
    """What was stored with this stamp, if it is still whole."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        digest, contents = file.read(_DIGEST_BYTES), file.read()
        if _digest(contents, stamp) == digest:
            return contents
    return None


def store(path: Path, contents: bytes, stamp: str = "") -> None:
    """Others see the file whole or not at all. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as private:
        with Path(private, "new").open("wb") as file:
            file.writelines([_digest(contents, stamp), contents])
        Path(private, "new").replace(path)


def packed(values: Any, arrays: dict[str, NDArray[Any]]) -> bytes:
    """Plain values and arrays, in a form that `unpacked` reads without a copy of the arrays."""
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = json.dumps([values, layout]).encode()
    parts: list[Any] = [len(header).to_bytes(8, "little"), header, bytes(-len(header) % 8)]
    for array in arrays.values():
        parts += [array.ravel().data, bytes(-array.nbytes % 8)]
    return b"".join(parts)


def unpacked(contents: bytes) -> tuple[Any, dict[str, NDArray[Any]]]:
    end = 8 + int.from_bytes(contents[:8], "little")
    (values, layout), arrays = json.loads(contents[8:end]), {}
    for name, dtype, shape in layout:
        end += -end % 8
        arrays[name] = np.ndarray(shape, dtype, contents, end)
        end += arrays[name].nbytes
    return values, arrays


def _digest(contents: bytes, stamp: str) -> bytes:
    digest = hashlib.sha256(stamp.encode())
    digest.update(contents)
    return digest.digest()
