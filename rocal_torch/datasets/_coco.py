"""Images with annotations in COCO's JSON format."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from ..values.arrays import Ints
from ..values.errors import ArgumentError, one_of, warn_once
from ..values.objects import KeyPoints, Objects, Outlines, RecordTable
from ..values.paths import PathTable
from ._base import AnyTransform, Dataset, ImageOptions
from ._coco_file import Category, CocoFile, coco_file
from ._files import FileDataset, number_classes
from ._flip_pairs import partners_of
from ._listing import Path, absolute

_ORIGINS = {"corner": 0.0, "center": 0.5}
_FILES_TRIED = 20
_LABEL = re.compile("0|-?[1-9][0-9]{0,17}")


class Coco(FileDataset):
    """Boxes, masks and key points. docs/detection.md describes the targets.

    Args:
        root: the folder from which each "file_name" counts.
        annotations: the JSON file.
        masks, polygons, keypoints: whether the targets hold these.
        crowds: whether the objects with "iscrowd" are kept.
        skip_empty: whether images without objects are left out.
        remap_labels: whether labels count from 1 through the file's categories, instead of being
            their ids.
        classes: names in the order of their labels, such as the training set's `classes`.
        per_person: whether each object with labelled key points is a sample of its own.
        keypoint_origin: whether key points count from the image's "corner", as boxes do, or from
            the "center" of its first pixel, as in HRNet.
        flip_pairs: the key points that change places in a mirror. By default, from their names.

    `Dataset` describes the other arguments.
    """

    objects: Objects
    category_ids: dict[int, int | str]  # by label

    def __init__(
        self,
        root: Path,
        annotations: Path,
        masks: bool = False,
        keypoints: bool = False,
        *,
        transform: AnyTransform = None,
        polygons: bool = False,
        crowds: bool = True,
        skip_empty: bool = False,
        remap_labels: bool = False,
        classes: Sequence[str] | None = None,
        per_person: bool = False,
        keypoint_origin: Literal["corner", "center"] = "corner",
        flip_pairs: Sequence[Sequence[int]] | None = None,
        **options: Unpack[ImageOptions],
    ) -> None:
        super().__init__(transform, **options)
        if callable(masks):
            raise ArgumentError("Coco's third argument is masks. Write transform=... instead.")
        forms = {"masks": masks, "polygons": polygons}
        for name, flag in (forms | {"keypoints": keypoints, "crowds": crowds}).items():
            one_of(name, flag, (False, True))
        origin = _ORIGINS[one_of("keypoint_origin", keypoint_origin, _ORIGINS)]
        if (origin or flip_pairs is not None) and not (keypoints or per_person):
            raise ArgumentError("keypoint_origin and flip_pairs go only with keypoints=True.")
        self.root, path = root, absolute(annotations)
        file = coco_file(path, bool(masks or polygons), bool(keypoints or per_person))
        labels = self._number(file.categories, remap_labels, classes)
        objects = _objects_of(file, os.fsdecode(path), labels)
        if masks or polygons:
            outlines = Outlines(*(file.arrays[name] for name in Outlines._fields))
            objects = replace(objects, outlines=outlines, forms=tuple(filter(forms.get, forms)))
        if keypoints or per_person:
            points = file.arrays["keypoints"]
            partners = partners_of(file.categories, points.shape[1], flip_pairs)[
                file.arrays["kinds"]
            ]
            names = frozenset(tuple(one.keypoints) for one in file.categories if one.keypoints)
            objects = replace(objects, keypoints=KeyPoints(points, partners, origin, names))
        objects, images = _samples(_usable(objects, crowds), skip_empty, per_person)
        if not len(images):
            wanted = "labelled key points" if per_person else "objects"
            raise ArgumentError(f"No image in {os.fsdecode(path)} has {wanted}.")
        self.paths = _paths(absolute(root), [file.names[i] for i in images.tolist()])
        self.targets = np.full(len(images), -1)
        self._annotate(objects)

    @cached_property
    def ids(self) -> list[int | str]:
        """Each sample's image_id."""
        return list(self.objects.records.ids)

    def __add__(self, other: Any) -> Dataset:  # type: ignore[override]
        joined = super().__add__(other)
        if isinstance(joined, Coco):
            joined.category_ids = other.category_ids | self.category_ids
        return joined

    def get_height_and_width(self, index: int) -> tuple[int, int]:
        """As the annotations state them. torchvision's GroupedBatchSampler asks for this."""
        height, width = self.objects.records.sizes[index].tolist()
        return height, width

    def _number(
        self, categories: list[Category], remap: bool, classes: Sequence[str] | None
    ) -> Ints:
        """Returns each category's label."""
        ids, counts = [one.id for one in categories], Counter(one.name for one in categories)
        names = [name if counts[name] == 1 else f"{name} ({id})" for id, name, _ in categories]
        if classes is not None:
            self.classes, labels = number_classes(names, classes)
        elif remap:
            self.classes, labels = ["__background__", *names], np.arange(1, len(ids) + 1)
        elif odd := [id for id in ids if not _LABEL.fullmatch(str(id))]:
            raise ArgumentError(
                f"The category id {odd[0]!r:.100} cannot be an int64 label. Pass remap_labels=True."
            )
        else:
            labels = np.array(list(map(int, ids)), np.int64)
        self.categories = dict(zip(labels.tolist(), names, strict=True))
        self.category_ids = dict(zip(labels.tolist(), ids, strict=True))
        return labels


def _objects_of(file: CocoFile, path: str, labels: Ints) -> Objects:
    arrays, count = file.arrays, len(file.ids)
    records = RecordTable(
        arrays["starts"][:-1],
        arrays["starts"][1:],
        arrays["sizes"],
        np.zeros(count, np.bool_),
        np.array(file.ids, object),
        np.array([path] * count, object),
    )
    kinds = arrays["kinds"]
    return Objects(records, arrays["boxes"], labels[kinds], arrays["crowds"], arrays["areas"])


def _usable(objects: Objects, crowds: bool) -> Objects:
    records = objects.records
    sizes = np.repeat(records.sizes[:, ::-1], records.ends - records.firsts, axis=0)
    first, last = np.maximum(objects.boxes[:, :2], 0), np.minimum(objects.boxes[:, 2:], sizes)
    kept = (last > first).all(axis=1)
    if not kept.all():
        example = int(np.searchsorted(records.ends, kept.argmin(), side="right"))
        warn_once(
            f"{(~kept).sum()} objects have boxes with no area inside their images, and are left "
            f"out. One is in image {records.ids[example]!r:.100} of {records.origins[example]}."
        )
    kept &= crowds | ~objects.crowds
    return objects if kept.all() else objects.keeping(kept)


def _samples(objects: Objects, skip_empty: bool, per_person: bool) -> tuple[Objects, Ints]:
    """Returns each sample's image too."""
    if per_person:
        assert objects.keypoints is not None
        objects = objects.keeping(
            (objects.keypoints.points[..., 2] > 0).any(axis=1) & ~objects.crowds
        )
    counts = objects.records.ends - objects.records.firsts
    images = np.repeat(
        np.arange(len(counts)), counts if per_person else (counts > 0) | (not skip_empty)
    )
    records = objects.records.select(images)
    if per_person:
        records = records._replace(firsts=np.arange(len(images)), ends=np.arange(len(images)) + 1)
    return replace(objects, records=records, per_person=bool(per_person)), images


def _paths(root: bytes, names: list[str]) -> PathTable:
    encoded = list(map(os.fsencode, names))
    cure = 'The first argument must be the folder from which each "file_name" counts.'
    if any(name.startswith(b"/") for name in encoded):
        cure = 'Each "file_name" that starts with / is taken as it is: make them relative.'
        paths = PathTable.of_absolute([os.path.join(root, name) for name in encoded])
    else:
        paths = PathTable.build(root, encoded)
    if not any(map(os.path.exists, paths[:: -(-len(paths) // _FILES_TRIED)])):
        raise ArgumentError(f"{paths[0]} does not exist, nor do the others tried. {cure}")
    return paths
