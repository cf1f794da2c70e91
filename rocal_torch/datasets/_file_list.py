"""Files that a text file names and labels."""

import os
import re
import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import Unpack

from ..values.arrays import Ints
from ..values.errors import ArgumentError
from ..values.paths import PathTable
from ._base import AnyTransform, ImageOptions
from ._columns import IMAGES, Listed
from ._faults import Faults
from ._files import FileDataset, number_classes
from ._label_list import label_number, read_rows
from ._listing import Path, absolute

_FILES_TO_TRY = 32


class FileList(FileDataset):
    """A text or CSV file with an image's path and its label on each line.

    Args:
        path: the list. docs/formats.md describes its forms.
        root: where relative paths start. By default, the list's folder.
        classes: where labels are names, those in the order of their numbers. By default, sorted.

    `Dataset` describes the other arguments.
    """

    def __init__(
        self,
        path: Path,
        root: Path | None = None,
        *,
        transform: AnyTransform = None,
        classes: Sequence[str] | None = None,
        **options: Unpack[ImageOptions],
    ) -> None:
        super().__init__(transform, **options)
        self.paths, self.classes, self.targets, *_ = read_list(path, root, classes, IMAGES)


class Entries(NamedTuple):
    paths: PathTable
    classes: list[str] | None
    labels: Ints
    lines: Sequence[int]
    # Of files that have a duration:
    spans: list[tuple[float, float]]
    unit: str | None


def read_list(
    path: Path, root: Path | None, classes: Sequence[str] | None, listed: Listed
) -> Entries:
    top = os.path.dirname(absolute(path)) if root is None else absolute(root)
    files, kinds, lines, spans, unit = [], [], array("q"), [], None
    labels: dict[str, int] = {}  # the distinct ones, numbered
    faults = Faults(ArgumentError)
    for row in read_rows(path, listed, faults):
        files.append(os.path.join(top, row.path))
        kinds.append(labels.setdefault(_plain(row.label), len(labels)))
        lines.append(row.line)
        if listed.unit:
            spans.append(row.span)
            unit = row.unit or unit if unit != "seconds" else unit
    if not any(map(os.path.exists, files[:: len(files) // _FILES_TO_TRY + 1])):
        faults.raise_any()
        raise ArgumentError(
            f"{path} lists files that are not there, such as {os.fsdecode(files[0])}. Pass "
            "the folder where its paths start as root=. If they are not in the first column, "
            "add a header such as 'label,path'."
        )
    known, distinct = None if classes is None else list(classes), list(labels)
    if doubts := dict(_doubts(distinct, known)):
        for line, kind in zip(lines, kinds, strict=True):
            if (label := distinct[kind]) in doubts:
                faults.add(f"{path}, line {line}: the label {label!r:.60} {doubts[label]}.")
    faults.raise_any()
    names, numbers = _numbered(distinct, known)
    return Entries(PathTable.of_absolute(files), names, numbers[kinds], lines, spans, unit)


def _names_among(labels: list[str]) -> list[str]:
    return [label for label in labels if label and label_number(label) is None]


def _doubts(labels: list[str], classes: list[str] | None) -> Iterator[tuple[str, str]]:
    """The labels that cannot be numbered, and why."""
    if "" in labels and len(labels) > 1:
        yield "", "is missing, though other lines have one. Add it, or write -1"
    if not (names := _names_among(labels)):
        return
    labelled = [label for label in labels if label not in ("", "-1")]
    if classes is not None:
        listed = {_plain(str(name)) for name in classes}
        yield from ((label, "is not in classes=") for label in labelled if label not in listed)
        return
    cure = "Mend the line or, if these are all class names, list them in classes="
    folded: dict[str, str] = {}
    for name in names:
        spelling = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if not any(map(str.isalpha, name)) or re.fullmatch(r"[-+.0-9]+[eE][-+][0-9]+", name):
            yield name, f"is neither a whole number nor a name. {cure}"
        elif len(names) < len(labelled):
            yield name, f"is a name, and other lines have numbers. {cure}"
        elif (other := folded.setdefault(spelling, name)) != name:
            how = "letter case, letter form or a final period"
            yield name, f"differs from {other!r} only in {how}. {cure}"


def _numbered(labels: list[str], classes: list[str] | None) -> tuple[list[str] | None, Ints]:
    """The classes, and the number of each label."""
    if labels == [""]:
        return classes, np.array([-1])
    numbers = {label: label_number(label) for label in labels}
    classes = (sorted(_names_among(labels)) or None) if classes is None else classes
    labelled = [label for label in labels if label != "-1"]
    listed = [_plain(str(name)) for name in classes or ()]
    if classes is not None and set(labelled) <= set(listed):
        numbers |= zip(labelled, number_classes(labelled, listed)[1].tolist(), strict=True)
    return classes, np.array(list(numbers.values()), np.int64)


def _plain(label: str) -> str:
    """Names that look alike are one class."""
    return " ".join(unicodedata.normalize("NFC", label).split())
