"""The "segmentation" of COCO's annotations."""

import itertools
from array import array
from typing import Any

import numpy as np

from ..native import _host
from ..values.arrays import Ints, Words, starts_of
from ..values.objects import Outlines

_FURTHEST = 1e8  # for a coordinate, so that a polygon's grid fits 32 bits
_FINE = 5  # as in csrc/annotations/outlines.cpp
_AT_ONCE = 1 << 16


def compacted(segmentation: Any) -> Any:
    """Lists of numbers become arrays. What is faulty stays, for `OutlineTable.add` to find."""
    if not isinstance(segmentation, list) or not segmentation:
        return segmentation
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    try:
        if all(len(one) == 2 for one in polygons):  # the vertices of one, as labelme has them
            polygons = [list(itertools.chain(*polygons))]
        return tuple(array("d", map(float, one)) for one in polygons if len(one))
    except (TypeError, ValueError, OverflowError):
        return segmentation


def all_as_polygons(outlines: Outlines, heights: Ints) -> Outlines:
    """Run lengths become upright rectangles that cover just the same pixels."""
    words = [outlines.words]
    lengths = [np.diff(outlines.part_starts)]
    objects = outlines.objects.copy()
    parts = len(lengths[0])
    for row in np.flatnonzero(objects[:, 2]).tolist():
        first, end = outlines.part_starts[objects[row, :2]]
        corners = _rectangles(outlines.words[first:end], int(heights[row]))
        objects[row] = parts, (parts := parts + len(corners)), 0
        words.append(corners.astype(np.float32).ravel().view(np.uint32))
        lengths.append(np.full(len(corners), 8))
    return Outlines(np.concatenate(words), starts_of(np.concatenate(lengths)), objects)


def _rectangles(runs: Words, height: int) -> Ints:
    """[rectangles, 8]. Runs go down one column after another, and every second one is set."""
    ends = np.cumsum(runs, dtype=np.int64)
    firsts, ends = ends[: len(ends) // 2 * 2].reshape(-1, 2).T
    # A run is the end of a column, whole columns, and the start of a column.
    (left, top), (right, bottom) = np.divmod(firsts, height), np.divmod(ends, height)
    zero, full, goes_on = np.zeros_like(top), np.full_like(top, height), right > left
    pieces = [
        (left, top, left + 1, np.where(goes_on, full, bottom)),
        (left + 1, zero, right, full),
        (right, zero, right + goes_on, bottom),
    ]
    sides = np.array(pieces).transpose(2, 0, 1).reshape(-1, 4)
    kept = sides[(sides[:, 2:] > sides[:, :2]).all(axis=1)]
    return np.asarray(kept[:, [0, 1, 2, 1, 2, 3, 0, 3]])


class OutlineTable:
    def __init__(self) -> None:
        self._words, self._lengths, self._objects = bytearray(), array("q"), array("q")
        self._waiting = array("d")  # coordinates that are not among the words yet
        self.furthest = 0.0  # of all coordinates

    def add(self, segmentation: Any, height: int, width: int) -> None:
        """Raises ValueError, with words that follow the annotation's name."""
        first = len(self._lengths)
        if is_runs := isinstance(segmentation, dict):
            self._add_runs(segmentation, height, width)
        elif isinstance(segmentation, tuple) and max(map(len, segmentation), default=0) >= 6:
            for polygon in segmentation:
                self._add_polygon(polygon)
        else:
            raise ValueError(
                "has neither a polygon of three or more vertices nor run lengths in "
                '"segmentation", and so no mask. For boxes alone, leave out masks and polygons'
            )
        self._objects.extend((first, len(self._lengths), is_runs))

    def finished(self) -> Outlines:
        self._flush()
        words, objects = np.frombuffer(self._words, np.uint32), np.array(self._objects, np.int64)
        return Outlines(words, starts_of(np.array(self._lengths, np.int64)), objects.reshape(-1, 3))

    def _add_polygon(self, polygon: Any) -> None:
        # The sum is quick, and shows NaN, which `max` may pass over.
        is_near = sum(map(abs, polygon)) < _FURTHEST or (np.abs(polygon) < _FURTHEST).all()
        if len(polygon) % 2 or not is_near:
            raise ValueError("has a polygon that is not pairs of finite numbers, each below 1e8")
        self._waiting.extend(polygon)
        self._lengths.append(len(polygon))
        if len(self._waiting) > _AT_ONCE:
            self._flush()

    def _add_runs(self, segmentation: dict[str, Any], height: int, width: int) -> None:
        counts, size = segmentation["counts"], segmentation["size"]
        if size != [height, width]:
            raise ValueError(
                f'has a mask of "size" {size!r:.100}, but its image has {[height, width]}'
            )
        given = _host.runs_in(counts.encode()) if isinstance(counts, str) else counts
        try:
            runs = array("I", given)  # type: ignore[arg-type]
        except (TypeError, OverflowError):
            raise ValueError('has a mask whose "counts" are no run lengths') from None
        if sum(runs) != height * width:
            raise ValueError(f"has a mask of {sum(runs)} pixels, in an image of {height * width}")
        self._flush()
        self._words += runs
        self._lengths.append(len(runs))

    def _flush(self) -> None:
        """Halves the memory. Of two neighbours, takes the one that is drawn as the double is."""
        exact, self._waiting = np.array(self._waiting), array("d")
        self.furthest = exact.max(initial=self.furthest)
        singles = exact.astype(np.float32)
        wanted, drawn = (np.trunc(_FINE * a.astype(float) + 0.5) for a in (exact, singles))
        towards = np.where(wanted == drawn, singles, np.copysign(np.inf, wanted - drawn))
        self._words += np.nextafter(singles, towards.astype(np.float32)).tobytes()
