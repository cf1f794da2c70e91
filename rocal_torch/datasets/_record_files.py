"""Finds record files."""

import glob
import math
import os
import re
from collections.abc import Callable

from ..values.errors import ArgumentError, warn_once
from ._listing import Paths, absolute_paths, list_folder, matching

_BRACES = re.compile(rb"\{(?:(\d{1,18})\.\.(\d{1,18})|([^{}]*,[^{}]*))\}")
_MOST_FILES = 1_000_000
_TRAINING = re.compile(rb"(?<![a-z])train(ing)?(?![a-z])", re.IGNORECASE)
_HELD_OUT = re.compile(rb"(?<![a-z])(e?val|valid|validation|test|dev)(?![a-z])", re.IGNORECASE)


def record_files(
    paths: Paths,
    suits: Callable[[bytes], bool],
    what: str,
    descends: bool = False,
    any_splits: bool = False,
) -> list[bytes]:
    """Of a folder or a pattern, the files whose names suit, sorted.

    Folders within a folder often are its splits, so only a lone one counts, and only if `descends`.
    """

    def in_folder(folder: bytes, descends: bool) -> list[bytes]:
        folders, names = list_folder(folder, endings=(b"",))
        names = _without_twins(folder, list(filter(suits, names)))
        if not any_splits:
            _check_one_split(folder, names)
        files = [os.path.join(folder, name) for name in names]
        if files or not descends:
            return files
        inner = [found for f in folders if (found := in_folder(os.path.join(folder, f), False))]
        return inner[0] if len(inner) == 1 else []

    def of_match(match: bytes, pattern: bytes) -> list[bytes]:
        if os.path.isdir(match):
            return in_folder(match, False)
        named_by_ending = not glob.has_magic(os.path.splitext(pattern)[1] or b"*")
        return [match] if named_by_ending or suits(os.path.basename(match)) else []

    def files_of(path: bytes) -> list[bytes]:
        if os.path.isdir(path):
            found = in_folder(path, descends)
        elif os.path.lexists(path):
            found = [path]
        elif _BRACES.search(path):
            found = [file for named in _without_braces(path) for file in files_of(named)]
        else:
            found = [file for match in _matches(path) for file in of_match(match, path)]
            found = list(dict.fromkeys(found))
        if not found:
            raise ArgumentError(
                f"{os.fsdecode(path)} is no file, and no folder or pattern with {what}. "
                "Folders within a folder are not searched."
            )
        return found

    return [file for path in absolute_paths(paths) for file in files_of(path)]


def _without_twins(folder: bytes, names: list[bytes]) -> list[bytes]:
    if twins := set(names) & {name + b".gz" for name in names}:
        twin = os.fsdecode(os.path.join(folder, min(twins)))
        warn_once(
            f"{len(twins)} files, such as {twin}, lie beside their unpacked copy, and are left out."
        )
    return [name for name in names if name not in twins]


def _check_one_split(folder: bytes, names: list[bytes]) -> None:
    training = [name for name in names if _TRAINING.search(name)]
    others = [name for name in names if _HELD_OUT.search(name) and not _TRAINING.search(name)]
    if training and others:
        raise ArgumentError(
            f"{os.fsdecode(folder)} seems to hold several splits: {os.fsdecode(training[0])} and "
            f"{os.fsdecode(others[0])}. Choose with a pattern such as 'train*', or '*' for all."
        )


def _matches(pattern: bytes) -> list[bytes]:
    return matching(pattern, (b"",)) if b"/**/" in pattern + b"/" else sorted(glob.glob(pattern))


def _without_braces(path: bytes) -> list[bytes]:
    """As a shell expands {000..146} and {a,b}."""

    def count(braces: re.Match[bytes]) -> int:
        return braces[3].count(b",") + 1 if braces[3] else abs(int(braces[2]) - int(braces[1])) + 1

    if math.prod(map(count, _BRACES.finditer(path))) > _MOST_FILES:
        raise ArgumentError(f"{os.fsdecode(path)} is past the limit of {_MOST_FILES:,} files.")
    braces = next(_BRACES.finditer(path))
    if braces[3]:
        choices = braces[3].split(b",")
    else:
        first, last = int(braces[1]), int(braces[2])
        numbers = range(first, last + 1) if first <= last else range(first, last - 1, -1)
        width = max(len(n) if n.startswith(b"0") else 0 for n in (braces[1], braces[2]))
        choices = [b"%0*d" % (width, number) for number in numbers]
    return [path[: braces.start()] + choice + path[braces.end() :] for choice in choices]
