"""Finds image files, in torchvision's order."""

import glob
import os
from collections.abc import Iterator
from pathlib import PurePath

from ..values.errors import ArgumentError

EXTENSIONS = (
    *(b".jpg", b".jpeg", b".jpe", b".jfif", b".mpo", b".png", b".webp", b".bmp", b".tif"),
    *(b".tiff", b".gif", b".ppm", b".pgm", b".pbm", b".pnm", b".avif", b".jp2"),
)
_MAC_ARCHIVE_FOLDER = b"__MACOSX"


def absolute(path: str | bytes | os.PathLike[str]) -> bytes:
    """So that a later change of directory does not move the dataset."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentError(f"{path!r} is no path.")
    encoded = os.path.expanduser(os.fsencode(path))
    if b"\0" in encoded:
        raise ArgumentError(f"{path!r} is no path: it holds a zero byte.")
    return encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)


def list_folder(folder: bytes) -> tuple[list[bytes], list[bytes]]:
    """The sorted names of the folders and of the images directly within, less the hidden ones."""
    folders, images = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(b"."):
                    continue
                if entry.is_dir():
                    if name != _MAC_ARCHIVE_FOLDER:
                        folders.append(name)
                elif name.lower().endswith(EXTENSIONS):
                    images.append(name)
                elif entry.is_symlink() and not os.path.exists(entry.path):
                    # It may stand for a whole class, on a disk that is not mounted.
                    raise ArgumentError(
                        f"{os.fsdecode(entry.path)} is a link to nothing. Mend or remove it."
                    )
    except OSError as error:
        where = os.fsdecode(error.filename or folder)
        raise ArgumentError(f"{where} cannot be listed: {error.strerror}.") from error
    return sorted(folders), sorted(images)


def images_below(folder: bytes) -> list[bytes]:
    """Paths relative to `folder`. Links are followed, except back into a folder above them."""

    def walk(relative: bytes, above: frozenset[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
        path = os.path.join(folder, relative)
        if (real := os.path.realpath(path)) not in above:
            folders, images = list_folder(path)
            yield relative, images
            for name in folders:
                yield from walk(os.path.join(relative, name), above | {real})

    parent = os.path.realpath(os.path.dirname(folder.rstrip(b"/")))
    found = sorted(walk(b"", frozenset({parent} - {os.path.realpath(folder)})))
    return [(inner + b"/" if inner else b"") + name for inner, images in found for name in images]


def _matching(pattern: bytes) -> list[bytes]:
    """`**` takes our own walk, because glob's goes round and round a loop of links."""
    head, recursive, tail = (pattern + b"/").partition(b"/**/")
    if not recursive:
        matches = sorted(glob.glob(pattern))
        return [m for m in matches if m.lower().endswith(EXTENSIONS) and not os.path.isdir(m)]
    if b"**/" in tail:
        raise ArgumentError(f"{os.fsdecode(pattern)} holds ** twice. Give a list of patterns.")
    ending = os.fsdecode(tail) or "*"
    return [
        folder + name
        for folder in sorted(glob.glob(head + b"/"))
        for name in images_below(folder)
        if PurePath(os.fsdecode(name)).match(ending)
    ]


def expand(path: bytes) -> list[bytes]:
    """The images that a folder or a pattern stands for, or else the one file."""
    if os.path.isdir(path):
        found = [os.path.join(path, name) for name in images_below(path)]
    elif os.path.lexists(path):
        found = [path]
    else:
        found = _matching(path)
    if not found:
        raise ArgumentError(
            f"{os.fsdecode(path)} is no file, and no folder or pattern with images. "
            f"Images are recognised by these endings: {b' '.join(EXTENSIONS).decode()}"
        )
    return found
