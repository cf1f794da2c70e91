"""Makes a COCO file's arrays into labelled objects, and those into samples."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..values.arrays import Ints
from ..values.errors import ArgumentError, warn_once
from ..values.objects import KeyPoints, Objects, Outlines, RecordTable
from ._coco_file import Category, CocoFile
from ._files import number_classes
from ._flip_pairs import partners_of

_LABEL = re.compile("0|-?[1-9][0-9]{0,17}")


def number_categories(
    categories: list[Category], remap: bool, classes: Sequence[str] | None = None
) -> tuple[list[str] | None, Ints, list[str]]:
    """The classes, if labels count through them, and each category's label and name."""
    ids, counts = [one.id for one in categories], Counter(one.name for one in categories)
    names = [name if counts[name] == 1 else f"{name} ({id})" for id, name, _ in categories]
    if classes is not None:
        return *number_classes(names, classes), names
    if remap:
        return ["__background__", *names], np.arange(1, len(ids) + 1), names
    if odd := [id for id in ids if not _LABEL.fullmatch(str(id))]:
        raise ArgumentError(
            f"The category id {odd[0]!r:.100} cannot be an int64 label. Pass remap_labels=True."
        )
    return None, np.array(list(map(int, ids)), np.int64), names


def objects_of(
    file: CocoFile,
    path: bytes,
    labels: Ints,
    forms: tuple[str, ...] = (),
    origin: float = 0,
    flip_pairs: Sequence[Sequence[int]] | None = None,
) -> Objects:
    """With a record for each image."""
    arrays, count = file.arrays, len(file.ids)
    records = RecordTable(
        arrays["starts"][:-1],
        arrays["starts"][1:],
        arrays["sizes"],
        np.zeros(count, np.bool_),
        np.array(file.ids, object),
        np.array([os.fsdecode(path)] * count, object),
    )
    kinds, crowds, areas, ids = (arrays[name] for name in ("kinds", "crowds", "areas", "ids"))
    objects = Objects(records, arrays["boxes"], labels[kinds], crowds, areas, ids)
    if forms:
        outlines = Outlines(*(arrays[name] for name in Outlines._fields))
        objects = replace(objects, outlines=outlines, forms=forms)
    if (points := arrays.get("keypoints")) is not None:
        partners = partners_of(file.categories, points.shape[1], flip_pairs)[kinds]
        names = frozenset(tuple(one.keypoints) for one in file.categories if one.keypoints)
        objects = replace(objects, keypoints=KeyPoints(points, partners, origin, names))
    return objects


def samples_of(
    objects: Objects, crowds: bool, skip_empty: bool, per_person: bool
) -> tuple[Objects, Ints]:
    """With a record for each sample. Returns each one's image too."""
    objects, path = _usable(objects, crowds), objects.records.origins[0]
    if per_person:
        assert objects.keypoints is not None
        objects = objects.keeping(
            (objects.keypoints.points[..., 2] > 0).any(axis=1) & ~objects.crowds
        )
    counts = objects.records.ends - objects.records.firsts
    images = np.repeat(
        np.arange(len(counts)), counts if per_person else (counts > 0) | (not skip_empty)
    )
    if not len(images):
        wanted = "labelled key points" if per_person else "objects"
        raise ArgumentError(f"No image in {path} has {wanted}.")
    records = objects.records.select(images)
    if per_person:
        records = records._replace(firsts=np.arange(len(images)), ends=np.arange(len(images)) + 1)
    return replace(objects, records=records, per_person=bool(per_person)), images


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
