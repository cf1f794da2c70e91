"""What the datasets of videos and of sound share: finding their files, and being joined."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np

from ..values.arrays import Bools, Floats, Ints
from ..values.errors import ArgumentError, one_of, warn_once
from ..values.paths import PathTable
from ._base import Dataset
from ._columns import Listed
from ._file_list import Entries, read_list
from ._files import given_labels, number_classes
from ._list_times import DECIMAL
from ._listing import Path, Paths, absolute, list_folder, named_files

Unit = Literal["frames", "seconds"]

_LIST_ENDINGS = (b".txt", b".csv", b".tsv", b".lst", b".list")


@dataclass(frozen=True)
class Recordings:
    """Files, or stretches of them."""

    paths: PathTable
    stretches: Floats  # [rows, 3]: start, end, and whether those are seconds; an end of 0 is none
    lines: Ints  # in the list that names it, or 0
    lists: tuple[str, ...]  # each row's

    @staticmethod
    def whole(paths: PathTable) -> "Recordings":
        count = len(paths)
        return Recordings(paths, np.zeros((count, 3)), np.zeros(count, np.int64), ("",) * count)

    def place_of(self, row: int) -> str:
        line = f" ({self.lists[row]}, line {self.lines[row]})" if self.lines[row] else ""
        return self.paths[row] + line

    def followed_by(self, other: "Recordings") -> "Recordings":
        return Recordings(
            PathTable.of_absolute(self.paths.absolute() + other.paths.absolute()),
            np.concatenate([self.stretches, other.stretches]),
            np.concatenate([self.lines, other.lines]),
            self.lists + other.lists,
        )


class MediaDataset(Dataset):
    holds_arrays = True
    recordings: Recordings

    @property
    def paths(self) -> PathTable:
        return self.recordings.paths

    def location(self) -> str:
        return os.fsdecode(self.paths.root)

    def as_index(self) -> NoReturn:
        raise NotImplementedError

    def _digest(self, *numbers: Any) -> str:
        digest = hashlib.sha256(self.paths.names.data)
        for values in numbers:
            digest.update(np.asarray(values, "<f8").tobytes())
        return digest.hexdigest()[:16]

    def _joined(self, other: Any) -> Any:
        """All but what the subclass keeps for each recording."""
        self.check_joinable(other)
        joined = self.joined_with(other, type(self))
        joined.recordings = self.recordings.followed_by(other.recordings)
        return joined

    def _find(
        self,
        path: Paths,
        listed: Listed,
        labels: Any,
        classes: Sequence[str] | None,
        root: Path | None,
        unit: Unit | None,
    ) -> Ints:
        """Sets `recordings` and `classes`, and returns each recording's label."""
        one_of("unit", unit, (None, "frames", "seconds"))
        one = absolute(path) if isinstance(path, str | os.PathLike) else b""
        if is_list_file(path):
            if labels is not None:
                raise ArgumentError("A list file holds its labels. Leave out labels=.")
            return self._read_list(os.fsdecode(one), listed, classes, root, unit)
        if root is not None or unit is not None:
            endings = b" ".join(_LIST_ENDINGS).decode()
            raise ArgumentError(f"root= and unit= are for a list file, which ends in {endings}.")
        files = named_files(path, listed.endings)
        self.recordings = Recordings.whole(PathTable.of_absolute(files))
        if labels is None and os.path.isdir(one):
            self.classes, numbers = labels_by_folder(one, files, classes, listed.noun)
        else:
            self.classes, numbers = given_labels(labels, len(files), classes)
        return numbers

    def _read_list(
        self,
        path: str,
        listed: Listed,
        classes: Sequence[str] | None,
        root: Path | None,
        unit: Unit | None,
    ) -> Ints:
        entries = read_list(path, root, classes, listed)
        self.classes, spans = entries.classes, np.array(entries.spans).reshape(-1, 2)
        in_seconds = _unit_of(path, entries, spans, unit, listed) == "seconds"
        stretches = np.column_stack([np.nan_to_num(spans), np.full(len(spans), in_seconds)])
        lines = np.array(entries.lines, np.int64)
        self.recordings = Recordings(entries.paths, stretches, lines, (path,) * len(lines))
        return entries.labels


def is_list_file(path: Paths) -> bool:
    one = absolute(path) if isinstance(path, str | os.PathLike) else b""
    return one.lower().endswith(_LIST_ENDINGS) and not os.path.isdir(one)


def _unit_of(
    path: str, entries: Entries, spans: Floats, unit: Unit | None, listed: Listed
) -> str | None:
    def refusal(rows: Bools, why: str) -> ArgumentError:
        return ArgumentError(f"{path}, line {entries.lines[int(rows.argmax())]}: {why}.")

    has_start, stated = spans[:, 0] > 0, entries.unit if entries.unit != DECIMAL else None
    if unit and stated and unit != stated:
        raise ArgumentError(f"{path} has {stated}, and unit is {unit!r}. Change one of them.")
    if not unit and has_start.any() and np.isnan(spans[:, 1]).all():
        raise refusal(
            has_start,
            "the third column could be a start, a duration or a label. Add a header, or pass unit=",
        )
    chosen = unit or stated or listed.unit
    if chosen == "frames" and (odd := np.nansum(spans % 1, axis=1) > 0).any():
        raise refusal(odd, 'a start or an end is no whole frame. For times, pass unit="seconds"')
    if chosen == "frames" and not unit and entries.unit == DECIMAL:
        raise refusal(has_start, 'these could be times. Pass unit="seconds" or unit="frames"')
    return chosen


def labels_by_folder(
    top: bytes, paths: list[bytes], classes: Sequence[str] | None, noun: str
) -> tuple[list[str] | None, Ints]:
    """The classes, which are the folders in `top`, and the label of each path below it."""
    start = len(os.path.join(top, b""))
    owners = [path[start:].split(b"/")[0] if b"/" in path[start:] else b"" for path in paths]
    if not any(owners):
        return given_labels(None, len(paths), classes)
    if loose := owners.count(b""):
        warn_once(
            f"{loose} {noun}s directly in {os.fsdecode(top)} have no class, and the label -1."
        )
    # An empty folder keeps its number, so that a training and a validation set agree.
    folders = list_folder(top, ())[0] if classes is None else sorted(set(owners) - {b""})
    names, numbers = number_classes(list(map(os.fsdecode, folders)), classes)
    label_of = dict(zip(folders, numbers.tolist(), strict=True))
    return names, np.array([label_of.get(owner, -1) for owner in owners], np.int64)
