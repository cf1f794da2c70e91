"""Clips from folders of frames."""

import fnmatch
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from ..decoding.frame_files import FrameFileSamples
from ..decoding.samples import Samples
from ..decoding.stores import FileStore
from ..decoding.workspace import Workspace
from ..values.arrays import Ints, starts_of
from ..values.errors import ArgumentError, number_within
from ..values.paths import PathTable
from ._base import AnyTransform
from ._clips import ClipDataset, ClipOptions
from ._listing import EXTENSIONS, Path, absolute, folders_below
from ._media import Recordings, labels_by_folder

_DIGITS = re.compile(rb"(\d+)")


class FrameSequences(ClipDataset):
    """Each folder of images is a video, with its frames in natural order: 2 comes before 10.

    Args:
        root: one such folder, a folder of them, or class folders of them.
        classes: the class folders' names in the order of their labels. By default, sorted.
        pattern: takes only the files with such names, as in "img_*.jpg".
        frame_rate: frames a second, for the field "timestamps".

    `ClipDataset` and `Dataset` describe the other arguments.
    """

    def __init__(
        self,
        root: Path,
        sequence_length: int,
        step: int | None = None,
        stride: int = 1,
        *,
        transform: AnyTransform = None,
        classes: Sequence[str] | None = None,
        pattern: str = "*",
        frame_rate: float | None = None,
        **options: Unpack[ClipOptions],
    ) -> None:
        super().__init__(sequence_length, step, stride, transform, **options)
        self.frame_rate = frame_rate
        if frame_rate is None:
            self.all_fields = tuple(name for name in self.all_fields if name != "timestamps")
        else:
            number_within("frame_rate", frame_rate, 1e-9, 1e9)
        top, folders, counts = os.path.join(absolute(root), b""), list[bytes](), list[int]()

        def files() -> Iterator[bytes]:
            for folder, images in sorted(folders_below(top), key=lambda one: _natural(one[0])):
                if frames := _in_order(top + folder, fnmatch.filter(images, os.fsencode(pattern))):
                    folders.append(folder)
                    counts.append(len(frames))
                    yield from (os.path.join(folder, frame) for frame in frames)

        self._store = FileStore(PathTable.build(top, files()))
        if not folders:
            raise ArgumentError(
                f"{root} holds no frames that match {pattern!r}. They are recognised by these "
                f"endings: {b' '.join(EXTENSIONS).decode()}"
            )
        self.recordings = Recordings.whole(PathTable.build(top, (f or b"." for f in folders)))
        self._firsts = starts_of(np.array(counts))[:-1]
        self.classes, labels = labels_by_folder(top, [top + f for f in folders], classes, "video")
        self._cut(np.column_stack([np.zeros_like(self._firsts), counts]), labels)

    def read(self, indices: Ints, workspace: Workspace) -> Samples:
        frames = (self._store, self._firsts, self.appearance, self.frame_rate or math.nan)
        places = self._places(indices)
        return FrameFileSamples(*frames, self, indices, workspace, places, self._offsets)

    def __add__(self, other: Any) -> "FrameSequences":  # type: ignore[override]
        joined: FrameSequences = self._joined(other, "frame_rate")
        own, theirs = self._store.paths, other._store.paths
        joined._store = FileStore(PathTable.of_absolute(own.absolute() + theirs.absolute()))
        joined._firsts = np.append(self._firsts, other._firsts + len(own))
        return joined


def _natural(name: bytes) -> list[Any]:
    parts: list[Any] = _DIGITS.split(name.lower())
    parts[1::2] = map(int, parts[1::2])
    return parts


def _in_order(folder: bytes, names: list[bytes]) -> list[bytes]:
    keyed = sorted((_natural(name), name) for name in names)
    numbered = sorted((key[1::2], name) for key, name in keyed if len(key) > 1)
    for (number, name), (next_number, twin) in itertools.pairwise(numbered):
        if number == next_number:
            raise ArgumentError(
                f"{os.fsdecode(folder)} holds two frames with one number, {os.fsdecode(name)} and "
                f"{os.fsdecode(twin)}. Choose one kind with pattern=, such as 'img_*.jpg'."
            )
    if numbered and len(numbered) < len(names):
        odd = next(name for key, name in keyed if len(key) == 1)
        raise ArgumentError(
            f"{os.fsdecode(folder)} holds numbered frames, and {os.fsdecode(odd)} which has no "
            "place among them. Remove it, or choose the frames with pattern=, such as '*[0-9].jpg'."
        )
    return [name for _, name in keyed]
