"""Pixel sources whose pixels are already in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from ... import _C
from ..._arrays import Ints, starts_of
from ..._C import PaddingMode
from ..._log import warn_once
from ..specs.geometry import ResampleParams
from ..specs.lut import PixelLut, working_type
from ..specs.output_spec import NATIVE_CHANNELS, MemoryLayout, OutputSpec
from ..specs.resampling import PILLOW_FILTERS, Filter, Padding
from ..workspace import Workspace

_UINT16 = getattr(torch, "uint16", None)  # new in torch 2.3
# The `mode` and `antialias` arguments of `F.interpolate` for each filter.
_TORCH_FILTERS = {
    Filter.NEAREST: ("nearest-exact", False),
    Filter.CORNER_NEAREST: ("nearest", False),
    Filter.BILINEAR: ("bilinear", True),
    Filter.BICUBIC: ("bicubic", True),
    Filter.ALIASED_BILINEAR: ("bilinear", False),
    Filter.ALIASED_SHARP_BICUBIC: ("bicubic", False),
}


def stacked_images(flat: torch.Tensor, spec: OutputSpec) -> torch.Tensor:
    """Views a rendered batch whose images have one size as [B, C, H, W]."""
    count, height, width = len(spec.widths), int(spec.heights[0]), int(spec.widths[0])
    if spec.layout is MemoryLayout.PLANAR:
        return flat.view(count, -1, height, width)
    return flat.view(count, height, width, -1).permute(0, 3, 1, 2)


def split_images(flat: torch.Tensor, spec: OutputSpec) -> list[torch.Tensor]:
    """Views each image of a rendered batch as [C, H, W]."""
    if spec.geometry.have_one_size:
        return list(stacked_images(flat, spec).unbind())
    pieces = flat.split(np.diff(spec.offsets).tolist())
    sizes = zip(pieces, spec.heights.tolist(), spec.widths.tolist(), strict=True)
    if spec.layout is MemoryLayout.PLANAR:
        return [piece.view(-1, height, width) for piece, height, width in sizes]
    return [piece.view(height, width, -1).permute(2, 0, 1) for piece, height, width in sizes]


@dataclass(frozen=True)
class PackedImages:
    """uint8 images in one flat RGBX tensor, which is the input format of the native resampler."""

    pixels: torch.Tensor
    starts: Ints
    widths: Ints
    heights: Ints
    channels: int
    workspace: Workspace
    dtype = torch.uint8

    @staticmethod
    def of(pixels: torch.Tensor, spec: OutputSpec, workspace: Workspace) -> "PackedImages":
        sizes = (spec.widths, spec.heights)
        return PackedImages(pixels, spec.offsets[:-1], *sizes, spec.channels, workspace)

    @staticmethod
    def joined(parts: Sequence["PackedImages"]) -> "PackedImages":
        shifts = starts_of(np.array([len(part.pixels) for part in parts]))
        return replace(
            parts[0],
            pixels=torch.cat([part.pixels for part in parts]),
            starts=np.concatenate([part.starts + shifts[i] for i, part in enumerate(parts)]),
            widths=np.concatenate([part.widths for part in parts]),
            heights=np.concatenate([part.heights for part in parts]),
        )

    def select(self, samples: Ints) -> "PackedImages":
        columns = (self.starts[samples], self.widths[samples], self.heights[samples])
        return PackedImages(self.pixels, *columns, self.channels, self.workspace)

    def render(self, spec: OutputSpec) -> torch.Tensor:
        arguments = (self.starts, self.widths, self.heights, spec.native())
        return self.workspace.render_from(
            spec,
            self.pixels,
            lambda pool, pixels, output: _C.resample(pool, pixels, *arguments, output),
            lambda: _C.plan_resample(len(self.pixels), *arguments),
        )


class TensorImages:
    """Images held as one [B, C, H, W] tensor, or as [C, H, W] tensors of one dtype and any sizes.

    uint8 images are resampled by native code, and other dtypes by torch.
    """

    def __init__(self, images: torch.Tensor | Sequence[torch.Tensor], workspace: Workspace) -> None:
        if isinstance(images, torch.Tensor):
            sizes = np.tile(np.array(images.shape[2:], np.int64), (len(images), 1))
        else:
            sizes = np.array([image.shape[1:] for image in images], np.int64)
            if (sizes == sizes[0]).all():
                images = torch.stack(list(images))
        self._images = images
        self.heights, self.widths = np.ascontiguousarray(sizes.T)
        self.channels = images[0].shape[0]
        self.dtype = images[0].dtype
        self.workspace = workspace

    def select(self, samples: Ints) -> "TensorImages":
        if isinstance(self._images, torch.Tensor):
            return TensorImages(_rows_of(self._images, samples.tolist()), self.workspace)
        return TensorImages([self._images[i] for i in samples.tolist()], self.workspace)

    def render(self, spec: OutputSpec) -> torch.Tensor:
        untouched = spec.geometry.is_identity(self.widths, self.heights)
        if self.dtype != torch.uint8 or (untouched and spec.layout is not MemoryLayout.RGBX):
            self.workspace.has_queued_work = True
            return self._render_with_torch(spec, spec.geometry.axes.packed)
        if self.channels <= NATIVE_CHANNELS:
            return self._packed(0).render(spec)
        return self._render_many_channels(spec)

    def _packed(self, first_channel: int) -> PackedImages:
        """Converts up to three channels, starting at `first_channel`, to RGBX."""
        dense = isinstance(self._images, torch.Tensor)
        parts = [
            images[..., first_channel : first_channel + NATIVE_CHANNELS, :, :].movedim(-3, -1)
            for images in ([torch.as_tensor(self._images)] if dense else self._images)
        ]
        channels = parts[0].shape[-1]
        flat = [F.pad(part, (0, 4 - channels)).flatten() for part in parts]
        pixels = flat[0] if dense else torch.cat(flat)
        starts = starts_of(4 * self.widths * self.heights)[:-1]
        return PackedImages(pixels, starts, self.widths, self.heights, channels, self.workspace)

    def _render_many_channels(self, spec: OutputSpec) -> torch.Tensor:
        """Resamples three channels at a time, which is the most that native code takes."""
        groups = []
        for first in range(0, self.channels, NATIVE_CHANNELS):
            source, geometry = self._packed(first), spec.geometry
            if geometry.padding:
                fill = spec.fill()[first : first + source.channels]
                geometry = replace(geometry, padding=geometry.padding._replace(fill=fill))
            plain = OutputSpec(
                geometry, PixelLut(torch.uint8), source.channels, MemoryLayout.PLANAR
            )
            groups.append(split_images(source.render(plain), plain))
        joined = TensorImages([torch.cat(p) for p in zip(*groups, strict=True)], self.workspace)
        return joined.render(
            replace(spec, geometry=ResampleParams.whole(joined.widths, joined.heights))
        )

    def _render_with_torch(self, spec: OutputSpec, rows: np.ndarray) -> torch.Tensor:
        """`rows` holds each sample's geometry. Samples with equal rows are processed together."""
        use_pillow = self.workspace.has_16_bit_files and self.dtype == _UINT16
        resize = resize_with_pillow if use_pillow else interpolate

        def finish(images: torch.Tensor, row: np.ndarray) -> torch.Tensor:
            images = spec.lut(apply_window(images, row.tolist(), spec, resize))
            planar = spec.layout is MemoryLayout.PLANAR
            return (images if planar else images.permute(0, 2, 3, 1)).flatten(1)

        images = self._images
        if isinstance(images, torch.Tensor) and (rows == rows[0]).all():
            result = finish(images, rows[0]).flatten()
            is_input = result.untyped_storage().data_ptr() == images.untyped_storage().data_ptr()
            return (
                result.clone(memory_format=torch.contiguous_format)
                if is_input
                else result.contiguous()
            )
        distinct, group_of = np.unique(rows, axis=0, return_inverse=True)
        moved = not spec.geometry.is_identity(self.widths, self.heights)
        if len(distinct) > 4 and moved and self.dtype != torch.uint8:
            warn_once(
                f"{self.dtype} images are cropped and resized one at a time. "
                "It is much faster to do that on uint8, before ToDtype."
            )
        pieces: dict[int, torch.Tensor] = {}
        if isinstance(images, torch.Tensor):
            for group, row in enumerate(distinct):
                members = np.flatnonzero(group_of.ravel() == group).tolist()
                pieces.update(zip(members, finish(_rows_of(images, members), row), strict=True))
        else:
            pieces = {i: finish(image[None], rows[i])[0] for i, image in enumerate(images)}
        return torch.cat([pieces[i] for i in range(len(rows))])


def _rows_of(images: torch.Tensor, rows: list[int]) -> torch.Tensor:
    """Returns `images[rows]`, also for uint16, which torch cannot index on a GPU."""
    if images.dtype == _UINT16:
        return images.view(torch.int16)[rows].view(torch.uint16)
    return images[rows]


def apply_window(
    images: torch.Tensor,
    window: list[int],
    spec: OutputSpec,
    resize: Callable[[torch.Tensor, tuple[int, int], Filter], torch.Tensor],
) -> torch.Tensor:
    """Crops, resizes, pads and flips [B, C, H, W] with torch, for dtypes other than uint8.

    `window` is one row of packed geometry: the fields of `Axis` in csrc/shared/window.h, for x and
    then for y.
    """
    if images.dtype == _UINT16:  # torch supports few operations on uint16.
        result = apply_window(images.int(), window, spec, resize)
        return result.clamp(0, 65535).to(torch.uint16)
    axes = {3: window[:7], 2: window[len(window) // 2 :][:7]}
    for dim, (start, length, mirrored, *_) in axes.items():
        images = images.narrow(dim, start, length)
        images = images.flip(dim) if mirrored else images
    size = (axes[2][3], axes[3][3])
    if spec.geometry.filter is not None and (
        size != images.shape[2:] or spec.geometry.filter.always_blurs
    ):
        images = resize(images, size, spec.geometry.filter)

    mode = (spec.geometry.padding or Padding()).mode
    for dim, (*_, resized, start, length, mirrored) in axes.items():
        before, after = max(-start, 0), max(start + length - resized, 0)
        if (before or after) and mode is PaddingMode.CONSTANT:
            fill = images.new_tensor(spec.fill()).view(1, -1, 1, 1)
            edges = [
                fill.expand(_shape_with(images.shape, dim, count)) for count in (before, after)
            ]
            images = torch.cat([edges[0], images, edges[1]], dim)
        elif before or after:
            index = np.pad(np.arange(resized), (before, after), mode.name.lower())  # type: ignore
            images = images.index_select(dim, torch.from_numpy(index).to(images.device))
        images = images.narrow(dim, start + before, length)
        images = images.flip(dim) if mirrored else images
    return images


def _shape_with(shape: torch.Size, dim: int, length: int) -> list[int]:
    return [length if i == dim else size for i, size in enumerate(shape)]


def resize_with_pillow(images: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """Resizes 16-bit images on the CPU, so that the result equals Pillow's."""
    if filter not in PILLOW_FILTERS:
        return interpolate(images, size, filter)
    planes = images.flatten(0, 1).cpu().numpy().astype(np.uint16)
    resized = [Image.fromarray(p).resize(size[::-1], PILLOW_FILTERS[filter]) for p in planes]
    values = torch.from_numpy(np.stack(list(map(np.asarray, resized))).astype(np.int32))
    return values.view(*images.shape[:2], *size).to(images.device)


def interpolate(images: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """Resizes with `F.interpolate`, or with matrix products for the filters that torch lacks."""
    dtype, filter = images.dtype, filter.shape
    working = working_type(dtype) if dtype.is_floating_point else torch.float64
    # On the CPU, torch's antialiasing is wrong if the output is one pixel wide.
    if filter in _TORCH_FILTERS and size[1] > 1:
        mode, antialias = _TORCH_FILTERS[filter]
        values = F.interpolate(images.to(working), size, mode=mode, antialias=antialias)
    else:
        # Use float64, because settings such as TF32 reduce the precision of a float32 product.
        down, across = (
            torch.from_numpy(_C.resizing_matrix(old, new, filter)).to(images.device)
            for old, new in zip(images.shape[2:], size, strict=True)
        )
        values = (down @ (images.double() @ across.T)).to(working)
    if dtype.is_floating_point:
        return values
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return values.round().clamp(low, high).to(dtype)
