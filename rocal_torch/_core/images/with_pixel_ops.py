"""Lazy pixel operations, such as color changes, blurs and warps.

Each sample has its own list of operations, and a few kernel launches run them for the whole batch.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ... import _C
from ..._arrays import Bools, Ints, starts_of
from ..._C import Element
from ...errors import ArgumentError
from ..specs.geometry import ResampleParams
from ..specs.lut import PixelLut, lut_values
from ..specs.output_spec import NATIVE_CHANNELS, MemoryLayout, OutputSpec
from ..specs.pillow_rounding import follow_installed_pillow
from ..specs.pixel_ops import PixelOp
from ..workspace import Workspace
from .in_memory import PackedImages, TensorImages, split_images, stacked_images
from .lazy import Images, check_size
from .warps import coord_transforms_after

_FLOAT_ELEMENTS = {
    torch.float32: Element.FLOAT32,
    torch.float16: Element.FLOAT16,
    torch.bfloat16: Element.BFLOAT16,
}


def supports_pixel_ops(images: Images) -> bool:
    return images.lut.dtype == torch.uint8 or images.lut.dtype.is_floating_point


@dataclass(frozen=True)
class PixelOpImages:
    """A pixel source that applies a list of pixel operations to other lazy images.

    The operations work on float32, or on uint8 with rounding after each one.
    """

    base: Images
    pixel_ops: tuple[PixelOp, ...]
    widths: Ints
    heights: Ints
    channels: int
    others: Images | None = None  # more partners for mixing, whose indices follow those of `base`

    @property
    def dtype(self) -> torch.dtype:
        return torch.uint8 if self.base.lut.dtype == torch.uint8 else torch.float32

    @property
    def workspace(self) -> Workspace:
        return self.base.source.workspace

    def skips(self, samples: Bools) -> bool:
        """Whether no operation changes any of these samples."""
        return not any(
            pixel_op.sample_mask is None or (pixel_op.sample_mask & samples).any()
            for pixel_op in self.pixel_ops
        )

    def render(self, spec: OutputSpec) -> torch.Tensor:
        is_uint8, lut = self.dtype == torch.uint8, spec.lut
        if spec.geometry.is_identity(self.widths, self.heights) and (
            is_uint8 or (not lut.steps and lut.dtype in _FLOAT_ELEMENTS)
        ):
            return self._run_pixel_ops(spec)
        # The kernel cannot apply this geometry or LUT, so render into memory first.
        use_rgbx = is_uint8 and self.channels <= NATIVE_CHANNELS
        geometry = ResampleParams.whole(self.widths, self.heights)
        layout = MemoryLayout.RGBX if use_rgbx else MemoryLayout.PLANAR
        plain = OutputSpec(geometry, PixelLut(self.dtype), self.channels, layout)
        self.workspace.report.bytes += plain.bytes
        pixels = self._run_pixel_ops(plain)
        if use_rgbx:
            return PackedImages.of(pixels, plain, self.workspace).render(spec)
        images = (stacked_images if geometry.have_one_size else split_images)(pixels, plain)
        return TensorImages(images, self.workspace).render(spec)

    def _run_pixel_ops(self, spec: OutputSpec) -> torch.Tensor:
        base, is_uint8, lut = self.base, self.dtype == torch.uint8, spec.lut
        source, starts = base.planes(self.dtype)
        if self.others is not None:
            source = torch.cat([source, self.others.planes(self.dtype)[0]])
            starts = starts_of(np.tile(np.diff(starts), 2))
        if source.requires_grad:
            raise ArgumentError(
                "No gradient flows through this transform. Give it images.detach(), or call it "
                "under torch.no_grad()."
            )
        uses_lut = is_uint8 and bool(lut.steps)
        follow_installed_pillow()
        pixel_ops = _C.PixelOps(
            self.pixel_ops,
            base.widths,
            base.heights,
            starts,
            spec.offsets,
            is_uint8,
            base.source.channels,
            self.channels,
            Element.LUT if uses_lut else _FLOAT_ELEMENTS.get(lut.dtype, Element.BYTE),
            lut.dtype.itemsize,
            spec.pixel_stride,
            lut_values(lut if uses_lut else PixelLut(torch.uint8), self.channels),
        )
        return self.workspace.render_from(spec, source, pixel_ops.run, pixel_ops.plan)


def without_pixel_ops(images: Images, others: Images | None = None) -> Images:
    """Starts an empty list of operations on the images, with `others` as partners for mixing."""
    return _as_images(replace(_new_source(images), others=others), images.lut.dtype)


def with_pixel_op(images: Images, pixel_op: PixelOp) -> Images:
    """Records a pixel operation, fused with the preceding ones where that is possible."""
    _check_color(images, pixel_op)
    source = _extendable_source(images)
    if pixel_op.partners is not None and source.pixel_ops:
        # The kernel reads a partner from `base`, so earlier operations must not have changed it.
        disjoint = pixel_op.sample_mask is not None and source.skips(pixel_op.sample_mask)
        source = source if disjoint else _new_source(images)
    if pixel_op.size is None:
        is_extended = source is images.source
        geometry = (
            images.geometry if is_extended else ResampleParams.whole(source.widths, source.heights)
        )
    else:
        width, height = (
            np.where(True if pixel_op.sample_mask is None else pixel_op.sample_mask, new, old)
            for new, old in zip(pixel_op.size, (images.widths, images.heights), strict=True)
        )
        check_size(width, height)
        geometry = ResampleParams.whole(width, height)
    sizes, pixel_ops = (geometry.axes.widths, geometry.axes.heights), (*source.pixel_ops, pixel_op)
    source = PixelOpImages(source.base, pixel_ops, *sizes, source.channels, source.others)
    coord_transforms = coord_transforms_after(pixel_op, images, *sizes)
    return Images(source, geometry, PixelLut(images.lut.dtype), coord_transforms)


def with_channels(images: Images, channels: int) -> Images:
    """Changes the channel count of gray images, which have one channel or three equal ones."""
    if channels == images.source.channels:
        return images
    result = _as_images(replace(_extendable_source(images), channels=channels), images.lut.dtype)
    return replace(result, coord_transforms=images.coord_transforms)


def _new_source(images: Images) -> PixelOpImages:
    if images.geometry.axes.widest * images.geometry.axes.tallest > _C.MAX_PIXELS:
        check_size(images.widths, images.heights)
    return PixelOpImages(images, (), images.widths, images.heights, images.source.channels)


def _as_images(source: PixelOpImages, dtype: torch.dtype) -> Images:
    return Images(source, ResampleParams.whole(source.widths, source.heights), PixelLut(dtype))


def _extendable_source(images: Images) -> PixelOpImages:
    """Returns the images' own source if an operation can be appended to it, and else a new one."""
    source = images.source
    if isinstance(source, PixelOpImages) and source.channels == source.base.source.channels:
        return source if images.is_unmodified else _new_source(images)
    return _new_source(images)


def _check_color(images: Images, pixel_op: PixelOp) -> None:
    color, channels = tuple(pixel_op.color), images.source.channels
    if len(color) not in (1, channels):
        raise ArgumentError(
            f"The color {color} does not suit images with {channels} channels. "
            "Give one value, or one for each channel."
        )
    if images.lut.dtype == torch.uint8 and not 0 <= min(color) <= max(color) <= 255:
        raise ArgumentError(f"The color {color} must be from 0 to 255 for uint8 images.")
