"""Images with edits that are pending. Each sample has its own, and all share a few launches."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..native import _host
from ..native.windows import Windows
from ..values.arrays import Bools, Ints, starts_of
from ..values.edits import Edit, Element
from ..values.errors import ArgumentError
from ..values.tone import Tone, tone_table
from .decoded import PackedImages, TensorImages, split_images, stacked_images
from .images import Images, check_size
from .targets import NATIVE_CHANNELS, Layout, Targets
from .warps import placed_after
from .workspace import Workspace

_FLOATS = {
    torch.float32: Element.FLOAT32,
    torch.float16: Element.FLOAT16,
    torch.bfloat16: Element.BFLOAT16,
}


def is_editable(images: Images) -> bool:
    return images.tone.dtype == torch.uint8 or images.tone.dtype.is_floating_point


@dataclass(frozen=True)
class EditedImages:
    """Edits work on uint8, which they round after each step, or on float32."""

    base: Images
    edits: tuple[Edit, ...]
    widths: Ints
    heights: Ints
    channels: int
    others: Images | None = None  # as partners, these are numbered on from the base's

    @property
    def dtype(self) -> torch.dtype:
        return torch.uint8 if self.base.tone.dtype == torch.uint8 else torch.float32

    @property
    def workspace(self) -> Workspace:
        return self.base.source.workspace

    def leave_alone(self, samples: Bools) -> bool:
        return not any(edit.chosen is None or (edit.chosen & samples).any() for edit in self.edits)

    def render(self, targets: Targets) -> torch.Tensor:
        whole, tone = self.dtype == torch.uint8, targets.tone
        if targets.windows.leave_alone(self.widths, self.heights) and (
            whole or (not tone.steps and tone.dtype in _FLOATS)
        ):
            return self._edit(targets)
        packs = whole and self.channels <= NATIVE_CHANNELS
        windows, layout = (
            Windows.whole(self.widths, self.heights),
            Layout.RGBX if packs else Layout.PLANAR,
        )
        plain = Targets(windows, Tone(self.dtype), self.channels, layout)
        self.workspace.report.bytes += plain.bytes
        pixels = self._edit(plain)
        if packs:
            return PackedImages.of(pixels, plain, self.workspace).render(targets)
        images = (stacked_images if windows.have_one_size else split_images)(pixels, plain)
        return TensorImages(images, self.workspace).render(targets)

    def _edit(self, targets: Targets) -> torch.Tensor:
        base, whole, tone = self.base, self.dtype == torch.uint8, targets.tone
        source, starts = base.planes(self.dtype)
        if self.others is not None:
            source = torch.cat([source, self.others.planes(self.dtype)[0]])
            starts = starts_of(np.tile(np.diff(starts), 2))
        if source.requires_grad:
            raise ArgumentError(
                "No gradient flows through this transform. Give it images.detach(), or call it "
                "under torch.no_grad()."
            )
        toned = whole and bool(tone.steps)
        edits = _host.Edits(
            self.edits,
            base.widths,
            base.heights,
            starts,
            targets.offsets,
            whole,
            base.source.channels,
            self.channels,
            Element.TONED if toned else _FLOATS.get(tone.dtype, Element.BYTE),
            tone.dtype.itemsize,
            targets.pixel_stride,
            tone_table(tone if toned else Tone(torch.uint8), self.channels),
        )
        return self.workspace.make(targets, source, edits.run, edits.plan)


def without_edits(images: Images, others: Images | None = None) -> Images:
    """The same images, as the originals that the next edits mix with."""
    return _showing(replace(_source_of(images), others=others), images.tone.dtype)


def edited(images: Images, edit: Edit) -> Images:
    _check_colour(images, edit)
    source = _open_to_edits(images)
    if edit.partners is not None and source.edits:  # a partner is read as it was before those
        apart = edit.chosen is not None and source.leave_alone(edit.chosen)
        source = source if apart else _source_of(images)
    if edit.size is None:
        in_place = source is images.source
        windows = images.windows if in_place else Windows.whole(source.widths, source.heights)
    else:
        width, height = (
            np.where(True if edit.chosen is None else edit.chosen, new, old)
            for new, old in zip(edit.size, (images.widths, images.heights), strict=True)
        )
        check_size(width, height)
        windows = Windows.whole(width, height)
    sizes, edits = (windows.axes.widths, windows.axes.heights), (*source.edits, edit)
    source = EditedImages(source.base, edits, *sizes, source.channels, source.others)
    placements = placed_after(edit, images, *sizes)
    return Images(source, windows, Tone(images.tone.dtype), placements)


def with_channels(images: Images, channels: int) -> Images:
    """Of grey images, which have one channel or three equal ones."""
    if channels == images.source.channels:
        return images
    shown = _showing(replace(_open_to_edits(images), channels=channels), images.tone.dtype)
    return replace(shown, placements=images.placements)


def _source_of(images: Images) -> EditedImages:
    if images.windows.axes.widest * images.windows.axes.tallest > _host.MAX_PIXELS:
        check_size(images.widths, images.heights)
    return EditedImages(images, (), images.widths, images.heights, images.source.channels)


def _showing(source: EditedImages, dtype: torch.dtype) -> Images:
    return Images(source, Windows.whole(source.widths, source.heights), Tone(dtype))


def _open_to_edits(images: Images) -> EditedImages:
    source = images.source
    if isinstance(source, EditedImages) and source.channels == source.base.source.channels:
        return source if images.untouched else _source_of(images)
    return _source_of(images)


def _check_colour(images: Images, edit: Edit) -> None:
    colour, channels = tuple(edit.colour), images.source.channels
    if len(colour) not in (1, channels):
        raise ArgumentError(
            f"The colour {colour} does not suit images with {channels} channels. "
            "Give one value, or one for each channel."
        )
    if images.tone.dtype == torch.uint8 and not 0 <= min(colour) <= max(colour) <= 255:
        raise ArgumentError(f"The colour {colour} must be from 0 to 255 for uint8 images.")
