"""Crops and flips."""

from collections.abc import Sequence

from .. import transforms as T
from ..native import _host
from ..transforms._arguments import finite_numbers
from ..transforms._distributions import Drawn
from ..values.errors import fraction
from .augmenting import LINEAR, OWN_LAYOUT, UINT8, augmented, filter_arguments, sides
from .context import RocalContext
from .enums import RocalTensorLayout, RocalTensorOutputType
from .failures import reported
from .parameters import RocalFloatParam, RocalIntParam, crop_of, flag, is_null
from .tensors import RocalTensor

__all__ = [
    "rocalCrop",
    "rocalCropCenterFixed",
    "rocalCropFixed",
    "rocalCropMirrorNormalize",
    "rocalCropResize",
    "rocalCropResizeFixed",
    "rocalFlip",
    "rocalFlipFixed",
    "rocalResizeCropMirrorFixed",
]

_COIN = T.UniformInteger(0, 1)


@reported(builds=True)
def rocalFlip(
    context: RocalContext | None,
    input: RocalTensor | None,
    is_output: bool,
    horizonal_flag: RocalIntParam | None = None,
    vertical_flag: RocalIntParam | None = None,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Flips the samples whose flag is not 0. With neither flag, it tosses a coin for each."""
    flags: tuple[Drawn, Drawn] = (_COIN, _COIN)
    if not (is_null("horizonal_flag", horizonal_flag) and vertical_flag is None):
        flags = (
            flag(context, "horizonal_flag", horizonal_flag),
            flag(context, "vertical_flag", vertical_flag),
        )
    return augmented(context, input, [T.Flip(*flags)], is_output, output_layout, output_datatype)


@reported(builds=True)
def rocalFlipFixed(
    context: RocalContext | None,
    input: RocalTensor | None,
    horizonal_flag: int,
    vertical_flag: int,
    is_output: bool,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Flips every sample alike. `horizonal_flag` is rocAL's spelling."""
    flip = T.Flip(
        flag(context, "horizonal_flag", horizonal_flag),
        flag(context, "vertical_flag", vertical_flag),
    )
    return augmented(context, input, [flip], is_output, output_layout, output_datatype)


@reported(builds=True)
def rocalCrop(
    context: RocalContext | None,
    input: RocalTensor | None,
    is_output: bool,
    crop_width: RocalFloatParam | None = None,
    crop_height: RocalFloatParam | None = None,
    crop_depth: RocalFloatParam | None = None,
    crop_pox_x: RocalFloatParam | None = None,
    crop_pos_y: RocalFloatParam | None = None,
    crop_pos_z: RocalFloatParam | None = None,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Crops by fractions, with `transforms.RelativeCrop`. Images have no depth and no z."""
    crop = crop_of(
        context,
        T.RelativeCrop,
        crop_width=crop_width,
        crop_height=crop_height,
        crop_pox_x=crop_pox_x,
        crop_pos_y=crop_pos_y,
    )
    return augmented(context, input, [crop], is_output, output_layout, output_datatype)


@reported(builds=True)
def rocalCropFixed(
    context: RocalContext | None,
    input: RocalTensor | None,
    crop_width: int,
    crop_height: int,
    crop_depth: int,
    is_output: bool,
    crop_pox_x: float,
    crop_pos_y: float,
    crop_pos_z: float,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Crops at a position in whole pixels, with `transforms.Crop`. Images have no z."""
    width, height, _ = sides(crop_width=crop_width, crop_height=crop_height, crop_depth=crop_depth)
    crop = T.Crop((height, width), *finite_numbers("The position", (crop_pox_x, crop_pos_y)))
    return augmented(
        context, input, [crop], is_output, output_layout, output_datatype, (width, height)
    )


@reported(builds=True)
def rocalCropCenterFixed(
    context: RocalContext | None,
    input: RocalTensor | None,
    crop_width: int,
    crop_height: int,
    crop_depth: int,
    is_output: bool,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Crops the middle, with `transforms.AnchoredCrop`."""
    width, height, _ = sides(crop_width=crop_width, crop_height=crop_height, crop_depth=crop_depth)
    crop = T.AnchoredCrop((height, width))
    return augmented(
        context, input, [crop], is_output, output_layout, output_datatype, (width, height)
    )


@reported(builds=True)
def rocalCropMirrorNormalize(
    context: RocalContext | None,
    input: RocalTensor | None,
    crop_height: int,
    crop_width: int,
    start_x: float,
    start_y: float,
    mean: Sequence[float],
    std_dev: Sequence[float],
    is_output: bool,
    mirror: RocalIntParam | None = None,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Crops (a start of 0.5 centres), mirrors, and gives (pixel - mean) / std_dev, in 0 to 255."""
    width, height = sides(crop_width=crop_width, crop_height=crop_height)
    start = fraction("start_x", start_x), fraction("start_y", start_y)
    steps = [T.AnchoredCrop((height, width), *start), T.Flip(flag(context, "mirror", mirror))]
    output = (is_output, output_layout, output_datatype)
    return augmented(context, input, steps, *output, (width, height), (mean, std_dev))


@reported(builds=True)
def rocalCropResize(
    context: RocalContext | None,
    input: RocalTensor | None,
    dest_width: int,
    dest_height: int,
    is_output: bool,
    area: RocalFloatParam | None = None,
    aspect_ratio: RocalFloatParam | None = None,
    x_center_drift: RocalFloatParam | None = None,
    y_center_drift: RocalFloatParam | None = None,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Crops with `transforms.AreaCrop`, and resizes linearly. The drifts are the positions."""
    canvas = sides(dest_width=dest_width, dest_height=dest_height)
    steps = [
        _area_crop(context, area, aspect_ratio, x_center_drift, y_center_drift),
        _linear_resize(*canvas),
    ]
    return augmented(context, input, steps, is_output, output_layout, output_datatype, canvas)


@reported(builds=True)
def rocalCropResizeFixed(
    context: RocalContext | None,
    input: RocalTensor | None,
    dest_width: int,
    dest_height: int,
    is_output: bool,
    area: float,
    aspect_ratio: float,
    x_center_drift: float,
    y_center_drift: float,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """rocalCropResize with constants."""
    canvas = sides(dest_width=dest_width, dest_height=dest_height)
    shares = (area, aspect_ratio, x_center_drift, y_center_drift)
    constants = finite_numbers("area, aspect_ratio and the drifts", shares)
    steps = [_area_crop(context, *constants), _linear_resize(*canvas)]
    return augmented(context, input, steps, is_output, output_layout, output_datatype, canvas)


@reported(builds=True)
def rocalResizeCropMirrorFixed(
    context: RocalContext | None,
    input: RocalTensor | None,
    dest_width: int,
    dest_height: int,
    is_output: bool,
    crop_h: int,
    crop_w: int,
    mirror: RocalIntParam | None,
    output_layout: RocalTensorLayout = OWN_LAYOUT,
    output_datatype: RocalTensorOutputType = UINT8,
) -> RocalTensor | None:
    """Crops the top left (0 is the whole side), then resizes linearly, then mirrors."""
    canvas = sides(dest_width=dest_width, dest_height=dest_height)
    size = sides(crop_h=crop_h or _host.MAX_PIXELS, crop_w=crop_w or _host.MAX_PIXELS)
    steps = [T.Crop(size), _linear_resize(*canvas), T.Flip(flag(context, "mirror", mirror))]
    return augmented(context, input, steps, is_output, output_layout, output_datatype, canvas)


def _area_crop(context: RocalContext | None, *shares: object) -> T.Transform:
    names = ("area", "aspect_ratio", "x_center_drift", "y_center_drift")
    return crop_of(context, T.AreaCrop, **dict(zip(names, shares, strict=True)))


def _linear_resize(width: int, height: int) -> T.Resize:
    return T.Resize((height, width), **filter_arguments(LINEAR))
