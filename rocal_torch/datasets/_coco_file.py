"""Turns a COCO file into flat arrays, once. They come from the cache after that."""

import gc
import json
import os
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..values import cache
from ..values.arrays import Singles, starts_of
from ..values.errors import BadRecordError, log
from ._cached_files import CachedFile
from ._coco_outlines import OutlineTable, compacted
from ._faults import Faults

Row = TypeVar("Row")

_VERSION = 3  # raise it with any change to what is made of a file
_MOST_BYTES, _SLOW_BYTES = 16 << 30, 100 << 20
_MOST_KEYPOINTS = 10_000
_MOST_GROWTH, _ALWAYS_ALLOWED_BYTES = 32, 256 << 20  # from the file to the table of key points
_LARGEST = float(np.finfo(np.float32).max) / 2


class Category(NamedTuple):
    id: int | str
    name: str
    keypoints: list[str]


class CocoFile(NamedTuple):
    ids: list[int | str]
    names: list[str]
    categories: list[Category]
    # For each image: sizes, starts. For each object, in the order of the images: boxes, kinds (its
    # category's place), crowds, areas, ids, and if asked for keypoints and the fields of Outlines.
    arrays: dict[str, NDArray[Any]]


def coco_file(path: bytes, outlines: bool, keypoints: bool) -> CocoFile:
    file = CachedFile(path, ("coco", _VERSION, outlines, keypoints))
    if (stored := file.load()) is None:
        with file.turn():
            if (stored := file.load()) is None:
                stored = _packed(os.fsdecode(path), file.size, outlines, keypoints)
                file.store(stored)
    (ids, names, categories), arrays = cache.unpacked(stored)
    return CocoFile(ids, names, [Category(*one) for one in categories], arrays)


def _packed(path: str, size: int, outlines: bool, keypoints: bool) -> bytes:
    if size > _MOST_BYTES:
        raise BadRecordError(
            f"{path} is past the limit of 16 GiB. Split it, and join the datasets."
        )
    if size > _SLOW_BYTES:
        log.warning("rocal_torch: indexing %s. The result is kept for next time.", path)
    with _without_collections():
        *values, arrays = _Parser(path, size, outlines, keypoints).parsed()
    return cache.packed(values, arrays)


@contextmanager
def _without_collections() -> Iterator[None]:
    """The collector would go through millions of new objects again and again."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


class _Parser:
    def __init__(self, path: str, size: int, outlines: bool, keypoints: bool) -> None:
        self._path, self._size = path, size
        self._outlines = OutlineTable() if outlines else None
        self._points: list[Any] | None = [] if keypoints else None
        self._boxes, self._ids = array("d"), array("q")
        self._faults = Faults(BadRecordError)

    def parsed(self) -> CocoFile:
        self._document = self._load()
        images = self._rows("images", "image", _image)
        self._categories = self._rows("categories", "category", _category)
        self._faults.raise_any()  # or else each of their annotations would be one more
        self._sizes = [size for _, _, size in images]
        self._image_numbers = self._numbered("images", [id for id, _, _ in images])
        self._kinds = self._numbered("categories", [one.id for one in self._categories])
        self._faults.raise_any()
        rows = np.array(self._rows("annotations", "annotation", self._annotation), float)
        self._faults.raise_any()
        owners, kinds, crowds, areas = rows.reshape(-1, 4).T
        order = np.argsort(owners, kind="stable")
        arrays = {
            "sizes": np.array(self._sizes, np.int64).reshape(-1, 2),
            "starts": starts_of(np.bincount(owners.astype(np.int64), minlength=len(images))),
            "boxes": np.array(self._boxes, np.float32).reshape(-1, 4)[order],
            "kinds": kinds[order].astype(np.int64),
            "crowds": crowds[order] != 0,
            "areas": areas[order].astype(np.float32),
            "ids": np.array(self._ids, np.int64)[order],
        }
        self._check_pixels("bbox", arrays["boxes"].max(initial=0))
        if self._outlines:
            outlines = self._outlines.finished()
            self._check_pixels("segmentation", self._outlines.furthest)
            arrays |= outlines._replace(objects=outlines.objects[order])._asdict()
        if self._points is not None:
            arrays["keypoints"] = self._keypoints(self._points)[order]
            self._check_pixels("keypoints", arrays["keypoints"][..., :2].max(initial=0))
        ids, names = [id for id, _, _ in images], [name for _, name, _ in images]
        return CocoFile(ids, names, self._categories, arrays)

    def _check_pixels(self, key: str, furthest: float) -> None:
        if 0 < furthest <= 2 < min(map(min, self._sizes)):
            raise BadRecordError(
                f'Every "{key}" in {self._path} lies within 2 pixels of the corner, so they seem '
                "to be shares. Multiply them by their images' widths and heights."
            )

    def _load(self) -> dict[str, Any]:
        try:
            document = json.loads(Path(self._path).read_bytes(), object_hook=self._compact)
        except OSError as error:
            raise BadRecordError(f"{self._path} cannot be read: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise BadRecordError(
                f"{self._path} is not valid JSON: {error}. Mend it there, or export it again."
            ) from None
        if not isinstance(document, dict) or not document.get("images"):
            raise BadRecordError(
                f'{self._path} has no "images". A COCO file is an object with the lists "images", '
                '"categories" and "annotations".'
            )
        return document

    def _compact(self, entry: dict[str, Any]) -> dict[str, Any]:
        """As Python's lists of floats, train2017's polygons would take gigabytes."""
        if "segmentation" in entry:
            entry["segmentation"] = compacted(entry["segmentation"]) if self._outlines else None
        return entry

    def _rows(self, key: str, kind: str, read: Callable[[Any], Row]) -> list[Row]:
        if not isinstance(entries := self._document.pop(key, None) or [], list):
            raise BadRecordError(f'{self._path}: "{key}" must be a list.')
        rows = []
        for number, entry in enumerate(entries):
            try:
                if not isinstance(entry, dict):
                    raise ValueError("is no JSON object")
                rows.append(read(entry))
                entries[number] = None
            except (KeyError, ValueError) as error:
                problem = f'has no "{error.args[0]}"' if isinstance(error, KeyError) else error
                known = isinstance(entry, dict) and "id" in entry
                name = f"{kind} {entry['id']!r:.100}" if known else f"one {kind}"
                self._faults.add(
                    f'{self._path}: {name} (entry {number} of "{key}") {problem}. '
                    "Mend or remove it."
                )
        return rows

    def _numbered(self, key: str, ids: list[int | str]) -> dict[Any, int]:
        numbers: dict[Any, int] = {}
        for number, id in enumerate(ids):
            if numbers.setdefault(id, number) != number:
                self._faults.add(
                    f'{self._path}: entries {numbers[id]} and {number} of "{key}" both have the id '
                    f"{id!r:.100}. Give each its own."
                )
        return numbers

    def _annotation(self, entry: dict[str, Any]) -> tuple[float, ...]:
        owner = _known(entry, "image_id", self._image_numbers, "images")
        kind = _known(entry, "category_id", self._kinds, "categories")
        box = _numbers(entry, "bbox")
        if len(box) != 4 or min(box[2:]) < 0:
            raise ValueError(
                f'has the "bbox" {box!r:.100}, which is not x, y, and a width and a '
                "height of 0 or more"
            )
        x, y, width, height = box
        self._boxes.extend((x, y, x + width, y + height))
        id = entry.get("id")
        self._ids.append(id if isinstance(id, int) and abs(id) < 2**63 else -1)
        if self._outlines:
            self._outlines.add(entry["segmentation"], *self._sizes[owner])
        if self._points is not None:
            self._points.append(self._points_of(entry, self._categories[kind]))
        area = _number(entry, "area") if entry.get("area") else 0
        crowd = _number(entry, "iscrowd") if entry.get("iscrowd") else 0
        return owner, kind, crowd, area if area > 0 else np.nan

    @staticmethod
    def _points_of(entry: dict[str, Any], category: Category) -> Any:
        points = _numbers(entry, "keypoints") if entry.get("keypoints") else []
        expected = len(category.keypoints) or min(len(points) // 3, _MOST_KEYPOINTS)
        if points and len(points) != 3 * expected:
            raise ValueError(
                f'has {len(points)} numbers in "keypoints", not x, y and a visibility for each of '
                f"{expected} points"
            )
        return array("f", points)

    def _keypoints(self, points: list[Any]) -> Singles:
        lengths = np.array(list(map(len, points)), np.int64)
        named = max((len(category.keypoints) for category in self._categories), default=0)
        if not (count := max(named, int(lengths.max(initial=0)) // 3)):
            raise BadRecordError(
                f"{self._path} holds no key points. Leave out keypoints=True, or give a file such "
                "as person_keypoints_train2017.json."
            )
        rows = len(points) + len(self._categories)
        if 12 * count * rows > _ALWAYS_ALLOWED_BYTES + _MOST_GROWTH * self._size:
            raise BadRecordError(
                f"{self._path} has {rows} objects and categories, and each would get room for the "
                f"{count} key points of the largest. That is past the limit of {_MOST_GROWTH} "
                "times the file's size. Leave out those without key points."
            )
        table = np.zeros((len(points), 3 * count), np.float32)
        table[np.arange(3 * count) < lengths[:, None]] = np.frombuffer(b"".join(points), np.float32)
        return table.reshape(len(points), count, 3)


def _image(entry: dict[str, Any]) -> tuple[int | str, str, tuple[int, int]]:
    if "file_name" not in entry and "coco_url" in entry:  # LVIS: the split's folder, and the name
        entry["file_name"] = "/".join(str(entry["coco_url"]).split("/")[-2:])
    name, height, width = entry["file_name"], _number(entry, "height"), _number(entry, "width")
    if not isinstance(name, str) or not name or b"\0" in os.fsencode(name):
        raise ValueError(f'has the "file_name" {name!r:.100}, which is no path')
    if not all(0 < side < 1 << 31 and side == int(side) for side in (height, width)):
        raise ValueError(f"has the size {width:g} x {height:g}, which is not in whole pixels")
    return _id(entry), name.replace("\\", "/"), (int(height), int(width))


def _category(entry: dict[str, Any]) -> Category:
    if not isinstance(names := entry.get("keypoints") or [], list) or len(names) > _MOST_KEYPOINTS:
        raise ValueError(f'has "keypoints" that are no list of up to {_MOST_KEYPOINTS:,} names')
    return Category(_id(entry), str(entry.get("name", entry["id"])), list(map(str, names)))


def _id(entry: dict[str, Any]) -> int | str:
    id = entry["id"]
    if isinstance(id, float) and id.is_integer():
        return int(id)
    if not isinstance(id, int | str):
        raise ValueError('has an "id" that is neither a whole number nor text')
    return id


def _known(entry: dict[str, Any], key: str, numbers: dict[Any, int], where: str) -> int:
    id = entry[key]
    if isinstance(id, list | dict) or id not in numbers:
        raise ValueError(f'has the "{key}" {id!r:.100}, which is not among the ids of "{where}"')
    return numbers[id]


def _numbers(entry: dict[str, Any], key: str) -> list[float]:
    """Converters often write numbers as text."""
    given = entry[key]
    try:
        values = list(map(float, given if isinstance(given, list) else [given]))
        if sum(map(abs, values)) < _LARGEST:
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f'has the "{key}" {given!r:.100}, where only finite numbers belong')


def _number(entry: dict[str, Any], key: str) -> float:
    if len(values := _numbers(entry, key)) != 1:
        raise ValueError(f'has the "{key}" {entry[key]!r:.100}, which is not one number')
    return values[0]
