"""Files that a text file names and labels."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import Unpack

from ..values.arrays import Ints
from ..values.errors import ArgumentError
from ..values.paths import PathTable
from ._base import AnyTransform, ImageOptions
from ._columns import IMAGES, Listed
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
    # Of files that have a duration:
    lines: list[int]
    spans: list[tuple[float, float]]
    unit: str | None


def read_list(
    path: Path, root: Path | None, classes: Sequence[str] | None, listed: Listed
) -> Entries:
    top = os.path.dirname(absolute(path)) if root is None else absolute(root)
    files, kinds, lines, spans, unit = [], [], [], [], None
    labels: dict[str, tuple[int, int]] = {}  # each distinct one's number, and its first line
    for row in read_rows(path, listed):
        files.append(os.path.join(top, row.path))
        kinds.append(labels.setdefault(_plain(row.label), (len(labels), row.line))[0])
        if listed.unit:
            lines.append(row.line)
            spans.append(row.span)
            unit = row.unit or unit if unit != "seconds" else unit
    if not any(map(os.path.exists, files[:: len(files) // _FILES_TO_TRY + 1])):
        raise ArgumentError(
            f"{path} lists files that are not there, such as {os.fsdecode(files[0])}. Pass "
            "the folder where its paths start as root=. If they are not in the first column, "
            "add a header such as 'label,path'."
        )
    names, numbers = _numbered(path, {label: line for label, (_, line) in labels.items()}, classes)
    return Entries(PathTable.of_absolute(files), names, numbers[kinds], lines, spans, unit)


def _numbered(
    path: Path, lines: dict[str, int], classes: Sequence[str] | None
) -> tuple[list[str] | None, Ints]:
    """The classes, and the number of each label in `lines`."""

    def refusal(label: str, why: str) -> ArgumentError:
        return ArgumentError(f"{path}, line {lines[label]}: the label {label!r:.60} {why}.")

    known = None if classes is None else list(classes)
    if list(lines) == [""]:
        return known, np.array([-1])
    if "" in lines:
        raise refusal("", "is missing, though other lines have one. Add it, or write -1")
    numbers = {label: label_number(label) for label in lines}
    names = [label for label, number in numbers.items() if number is None]
    labelled = [label for label in lines if label != "-1"]
    if known is None and names:
        _check_names(names, len(names) < len(labelled), refusal)
        known = sorted(names)
    listed = [_plain(str(name)) for name in known or ()]
    if known is not None and set(labelled) <= set(listed):
        numbers |= zip(labelled, number_classes(labelled, listed)[1].tolist(), strict=True)
    elif names:
        raise refusal(
            next(label for label in labelled if label not in listed), "is not in classes="
        )
    return known, np.array(list(numbers.values()), np.int64)


def _check_names(
    names: list[str], among_numbers: bool, refusal: Callable[[str, str], Exception]
) -> None:
    cure = "Mend the line or, if these are all class names, list them in classes="
    folded: dict[str, str] = {}
    for name in names:
        if not any(map(str.isalpha, name)) or re.fullmatch(r"[-+.0-9]+[eE][-+][0-9]+", name):
            raise refusal(name, f"is neither a whole number nor a name. {cure}")
        if among_numbers:
            raise refusal(name, f"is a name, and other lines have numbers. {cure}")
        spelling = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := folded.setdefault(spelling, name)) != name:
            how = "letter case, letter form or a final period"
            raise refusal(name, f"differs from {other!r} only in {how}. {cure}")


def _plain(label: str) -> str:
    """Names that look alike are one class."""
    return " ".join(unicodedata.normalize("NFC", label).split())
