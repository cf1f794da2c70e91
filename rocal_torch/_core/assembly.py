"""Turns a `RawBatch` into what the user receives.

Every kind of loader, and a dataset's own `__getitem__`, takes the same steps: reject bad samples,
run the transforms, build the fields, and stack them or list them by sample.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._arrays import Ints
from .batch import Batch, Transformed, map_views
from .detections import DETECTION_FIELDS, Detections
from .labels import Labels
from .operations.base import Chain
from .raw_batch import RawBatch
from .rng import BatchRng

FieldLookup = Callable[[str], Any]
"""Returns a field that the assembly does not know, such as a dataset's own, for all samples."""


def _no_other_fields(name: str) -> Any:
    raise KeyError(name)


class Assembly:
    """Builds the output of one batch. Call `transform`, then ask for the output in some form.

    Any step, including the constructor, raises `BadRecordError` if it finds bad samples. They are
    then listed in `raw.problems`, and the caller may try again without them.

    Attributes:
        batch: the transformed samples. Their pixels stay lazy until the images are asked for.
        labels: the labels after the transforms.
        tensors: covers all the memory of the output so far, so that the loader can call
            `record_stream` on it. Of tensors that share their memory, one is enough.
    """

    batch: Transformed
    labels: Labels

    def __init__(self, raw: RawBatch, rng: BatchRng, channels_last: bool = False) -> None:
        raw.raise_problems()
        self.raw, self._rng, self._channels_last = raw, rng, channels_last
        self.tensors: list[torch.Tensor] = []

    def transform(self, chain: Chain, labels: Labels) -> None:
        self.batch = self.raw.transformed(chain, self._rng, labels)
        self.labels = self.batch.labels or labels

    def stacked(self, fields: Sequence[str], lookup: FieldLookup) -> tuple[Any, ...]:
        """Returns one value per field, each for the whole batch, with arrays on the device."""
        report = self.raw.workspace.report
        values = self._field_values(fields, lookup, stack=True)
        with report.during("copy"):
            values = self.upload(values)
        with report.during("transform"):
            images = self._detection_images if "targets" in fields else self._stack
            values[self.raw.main_field] = map_views(self.batch, images)
        return tuple(values[name] for name in fields)

    def samples(
        self, fields: Sequence[str], lookup: FieldLookup = _no_other_fields
    ) -> list[tuple[Any, ...]]:
        """Returns one tuple of fields per sample, as a `collate_fn` expects."""
        values = self._field_values(fields, lookup, stack=False)
        columns = {k: v if isinstance(v, list) else v.tolist() for k, v in values.items()}
        columns[self.raw.main_field] = self.listed_images()
        return list(zip(*(columns[name] for name in fields), strict=True))

    def stacked_images(self) -> torch.Tensor | list[torch.Tensor]:
        """Returns all images as one tensor, or one such tensor per view."""
        return map_views(self.batch, self._stack)

    def listed_images(self, subclass: type[torch.Tensor] | None = None) -> list[Any]:
        """Returns each sample's image, or each sample's list of views."""
        views = [self._list(view) for view in self.batch.views or (self.batch,)]
        if subclass is not None:
            # `as_subclass` would hand the GIL to another thread for each image, which halves the
            # loader's speed. These tensors are new, so their class can simply be changed.
            for image in itertools.chain(*views):
                image.__class__ = subclass
        return list(map(list, zip(*views, strict=True))) if self.batch.views else views[0]

    def _field_values(
        self, fields: Sequence[str], lookup: FieldLookup, stack: bool
    ) -> dict[str, Any]:
        """Builds every requested field except the images (or audio)."""
        raw, batch = self.raw, self.batch
        builders: dict[str, Callable[[], Any]] = {
            "labels": self.labels.array if stack else self.labels.each,
            "sizes": lambda: np.stack([raw.heights, raw.widths], axis=1),
            "unpadded_sizes": lambda: _unpadded_sizes(batch),
            "names": raw.names,
            "indices": raw.indices.copy,
        }
        for name, array in raw.own_fields(batch, fields).items():
            is_split = not stack and array.ndim > 1
            builders[name] = functools.partial(_rows, array) if is_split else array.copy
        detections = Detections(batch) if isinstance(batch, Batch) and batch.annotations else None
        if detections:
            build = detections.field if stack else detections.each
            builders |= {name: functools.partial(build, name) for name in DETECTION_FIELDS}
        with raw.workspace.report.during("targets") if detections else nullcontext():
            values = {
                name: builders[name]() if name in builders else lookup(name)
                for name in fields
                if name != raw.main_field
            }
        if detections:
            self.tensors += detections.blocks
        return values

    def upload(self, values: dict[str, Any]) -> dict[str, Any]:
        """Replaces the NumPy arrays among `values` with tensors on the device."""
        values = self.raw.workspace.upload_arrays(values)
        self.tensors += filter(torch.is_tensor, values.values())
        return values

    def _stack(self, view: Transformed) -> torch.Tensor:
        images = view.tensor(self._channels_last)
        self.tensors.append(images)
        return images

    def _list(self, view: Transformed) -> list[torch.Tensor]:
        images = view.samples(self._channels_last)
        # The images of a `Batch` share one allocation, and visiting all of them would be slow.
        self.tensors += images[:1] if isinstance(view, Batch) else images
        return images

    def _detection_images(self, view: Transformed) -> torch.Tensor | list[torch.Tensor]:
        """Detection models take a list of images, unless `PadToCanvas` has made them one size."""
        is_list = isinstance(view, Batch) and view.annotations and view.unpadded is None
        return self._list(view) if is_list else self._stack(view)


def assemble_sample(raw: RawBatch, chain: Chain, rng: BatchRng, label: int) -> tuple[Any, Any]:
    """Returns the image and the label (or detection target) of a batch of one sample.

    With several views, the image and the detection target are lists with one entry per view.
    """
    assembly = Assembly(raw, rng)
    assembly.transform(chain, Labels(np.array([label]), batched=False))
    batch = assembly.batch
    image = map_views(batch, lambda view: view.tensor()[0])
    if isinstance(batch, Batch) and batch.annotations:
        return image, Detections(batch).each("targets")[0]
    return image, assembly.labels.each()[0]


def _unpadded_sizes(batch: Transformed) -> Ints:
    """Returns [B, 2] heights and widths, or [B, views, 2] with several views."""
    sizes = map_views(batch, lambda view: view.unpadded_sizes())
    return np.stack(sizes, axis=1) if isinstance(sizes, list) else sizes


def _rows(array: NDArray[Any]) -> list[torch.Tensor]:
    return list(torch.tensor(array))
