"""Records Pillow's operations as nodes. Each function raises `Unrecorded` for what it cannot do."""

import functools
import math
import operator
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from ... import _C
from ..._C import FilterCode, Interpolation, NodeKind, OpCode, PaddingMode
from ..._core.specs.axis_order import installed_axis_order
from ..graph import Node
from ..recorder import Unrecorded, suspended
from ..self_check import checked
from ..sources import ArraySource, exceeds_pixel_limit

Color = tuple[int, int, int]
Box = tuple[int, int, int, int]
Function = Callable[..., Image.Image]

BLACK: Color = (0, 0, 0)
MODES = {1: "L", 3: "RGB"}
CHANNELS = {"L": 1, "RGB": 3}
_CROP, _FLIP, _RESIZE = int(NodeKind.CROP), int(NodeKind.FLIP), int(NodeKind.RESIZE)
_PIXEL_OP = int(NodeKind.PIXEL_OP)
_FILTERS = {
    int(resampling): (int(FilterCode[name]), f"Image.resize with {name}")
    for name, resampling in Image.Resampling.__members__.items()
    if name in FilterCode.__members__
}
_INTERPOLATIONS = {
    int(Image.Resampling[name]): Interpolation[name] for name in ("NEAREST", "BILINEAR", "BICUBIC")
}
_FIXED_POINT_LIMIT = 32768  # beyond it, Pillow's nearest affine transform takes another route
_MAX_BLUR_RADIUS = 100  # the native cost grows with the radius, and Pillow's does not
_MAX_REDUCTION = 256


def check_size(width: int, height: int) -> None:
    is_valid = 0 < width <= _C.MAX_SIDE and 0 < height <= _C.MAX_SIDE
    if not is_valid or exceeds_pixel_limit(width, height):
        raise Unrecorded


@functools.lru_cache(256, typed=True)
def color_of(channels: int, color: Any) -> Color:
    """Returns the levels that Pillow makes of a color argument."""
    with suspended():
        red, green, blue = Image.new(MODES[channels], (1, 1), color or 0).convert("RGB").tobytes()
    return red, green, blue


def _ink(channels: int, color: Color) -> int | Color:
    return color if channels == 3 else color[0]


@functools.cache
def _axis_order() -> int:
    with suspended():
        return int(installed_axis_order())


def pixel_op(
    node: Node,
    opcode: int,
    values: Sequence[float],
    function: Function,
    arguments: tuple[Any, ...] = (),
    *,
    size: tuple[int, int] | None = None,
    channels: int = 0,
    interpolation: int = 0,
    like_pillow: bool = True,
    color: Color = BLACK,
    other: Node | None = None,
    table: bytes = b"",
) -> Node:
    """Returns a node for a native `OpCode`, which the library computes with `function`."""
    if not math.isfinite(sum(values)):
        raise Unrecorded
    width, height = size or (node.width, node.height)
    row = (_PIXEL_OP, width, height, 6 + len(values), opcode, interpolation, like_pillow, *color)
    channels = channels or node.channels
    return Node(node, width, height, channels, (*row, *values), function, arguments, other, table)


def resampled(
    node: Node,
    size: tuple[int, int],
    values: tuple[float, ...],
    function: Function,
    arguments: tuple[Any, ...] = (),
) -> Node:
    """Returns a node of the kind RESIZE with these values."""
    width, height = size
    check_size(width, height)
    row = (_RESIZE, width, height, len(values), *values)
    return Node(node, width, height, node.channels, row, function, arguments)


def constant(channels: int, size: tuple[int, int], color: Color) -> Node:
    pixel = Node.of(ArraySource(np.array([[color[:channels]]], np.uint8)))
    node = resampled(pixel, size, (FilterCode.NEAREST, 0, 0), _new, (size, _ink(channels, color)))
    node.color = color
    return node


def _new(like: Image.Image, size: tuple[int, int], ink: int | Color) -> Image.Image:
    return Image.new(like.mode, size, ink)


def converted(node: Node, channels: int) -> Node:
    if channels == node.channels:
        return node
    if channels == 3:
        return Node(node, node.width, node.height, 3, (), Image.Image.convert, ("RGB",))
    gray = pixel_op(node, OpCode.SATURATION, (0,), Image.Image.convert, ("L",), channels=1)
    return checked("Image.convert", gray)


def cropped(node: Node, box: Box, fill: Color = BLACK, mode: int = PaddingMode.CONSTANT) -> Node:
    """Cuts out a box. Where it extends past the image, `mode` and `fill` pad it."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    if left < 0 or top < 0 or right > node.width or bottom > node.height or width < 1 or height < 1:
        check_size(width, height)
        if max(abs(left), abs(top)) > _C.MAX_SIDE:
            raise Unrecorded
    elif width == node.width and height == node.height:
        return node
    row = (_CROP, width, height, 4, left, top, mode, fill[0] | fill[1] << 8 | fill[2] << 16)
    return checked(
        "Image.crop", Node(node, width, height, node.channels, row, _crop, (box, fill, mode))
    )


def _crop(image: Image.Image, box: Box, fill: Color, mode: int) -> Image.Image:
    left, top, right, bottom = box
    if mode != PaddingMode.CONSTANT:
        margins = [(-top, bottom - image.height), (-left, right - image.width), (0, 0)]
        pixels = np.asarray(image)
        name: Any = PaddingMode(mode).name.lower()
        return Image.fromarray(np.pad(pixels, margins[: pixels.ndim], name))
    if fill == BLACK:
        return image.crop(box)
    canvas = _new(image, (right - left, bottom - top), _ink(CHANNELS[image.mode], fill))
    canvas.paste(image, (-left, -top))
    return canvas


def resized(
    node: Node, size: tuple[int, int], resample: int, box: tuple[float, ...] | None = None
) -> Node:
    filter, kind = _FILTERS[resample]
    arguments = (size, resample, box)
    if box is None or box == (0, 0, node.width, node.height):
        if size == (node.width, node.height):
            return node
        values = (filter, _axis_order(), 0)
        return checked(kind, resampled(node, size, values, Image.Image.resize, arguments))
    corners = np.array(box, np.float32)  # Pillow takes the box, and subtracts, in single precision
    left, top, right, bottom = corners.tolist()
    width, height = (corners[2:] - corners[:2]).tolist()
    if not (0 <= left < right <= node.width and 0 <= top < bottom <= node.height):
        raise Unrecorded
    check_size(*size)
    if (width, height) == size and left.is_integer() and top.is_integer():
        return cropped(node, (int(left), int(top), int(right), int(bottom)))
    if filter == FilterCode.NEAREST:
        matrix = (width / size[0], 0, left, 0, height / size[1], top)
        result = pixel_op(
            node, OpCode.PILLOW_AFFINE, matrix, Image.Image.resize, arguments, size=size
        )
    else:
        with_box = (filter, _axis_order(), 0, left, top, right, bottom)
        result = resampled(node, size, with_box, Image.Image.resize, arguments)
    return checked(f"{kind} and a box", result)


def reduced(node: Node, factors: tuple[int, int]) -> Node:
    across, down = factors
    if not (1 <= across <= _MAX_REDUCTION and 1 <= down <= _MAX_REDUCTION):
        raise Unrecorded
    size = (-(-node.width // across), -(-node.height // down))
    result = pixel_op(node, OpCode.REDUCE, factors, Image.Image.reduce, (factors,), size=size)
    # Pillow has separate code, with its own rounding, for several factors.
    return checked(f"Image.reduce by {across}x{down}", result)


_T = Image.Transpose
# Whether each method reverses the source's x and y axes. The second table's also swap them.
_FLIPS = {_T.FLIP_LEFT_RIGHT: (1, 0), _T.FLIP_TOP_BOTTOM: (0, 1), _T.ROTATE_180: (1, 1)}
_SWAPS = {_T.TRANSPOSE: (0, 0), _T.ROTATE_90: (1, 0), _T.ROTATE_270: (0, 1), _T.TRANSVERSE: (1, 1)}


def transposed(node: Node, method: Image.Transpose) -> Node:
    width, height, function = node.width, node.height, Image.Image.transpose
    if flips := _FLIPS.get(method):
        row = (_FLIP, width, height, 2, *flips)
        flipped = Node(node, width, height, node.channels, row, function, (method,))
        return checked("Image.transpose", flipped)
    x, y = _SWAPS[method]
    matrix = (0, 1 - 2 * x, x * width, 1 - 2 * y, 0, y * height)
    result = pixel_op(node, OpCode.PILLOW_AFFINE, matrix, function, (method,), size=(height, width))
    return checked("Image.transpose by a quarter turn", result)


def transformed(
    node: Node,
    size: tuple[int, int],
    method: int,
    data: Sequence[float],
    resample: int,
    fill: Color,
) -> Node:
    check_size(*size)
    interpolation = _INTERPOLATIONS[resample]
    opcode, count = {
        Image.Transform.AFFINE: (OpCode.PILLOW_AFFINE, 6),
        Image.Transform.PERSPECTIVE: (OpCode.PERSPECTIVE, 8),
    }[Image.Transform(method)]
    matrix = tuple(array("d", data[:count]))  # like Pillow, this takes any number but no text
    if len(matrix) != count:
        raise Unrecorded
    if opcode is OpCode.PILLOW_AFFINE and interpolation is Interpolation.NEAREST:
        for a, b, c in (matrix[:3], matrix[3:]):
            if abs(a) * size[0] + abs(b) * size[1] + abs(c) >= _FIXED_POINT_LIMIT:
                raise Unrecorded
    arguments = (size, method, matrix, resample, 1, _ink(node.channels, fill))
    result = pixel_op(
        node,
        opcode,
        matrix,
        Image.Image.transform,
        arguments,
        size=size,
        interpolation=interpolation,
        color=fill,
    )
    return checked(
        f"Image.transform with {opcode.name.split('_')[-1]} and {interpolation.name}", result
    )


def mapped(node: Node, table: bytes) -> Node:
    """Applies a table of 256 levels for each channel. A gray image may get three channels so."""
    channels = len(table) // 256
    result = pixel_op(
        converted(node, channels),
        OpCode.TABLE,
        (),
        Image.Image.point,
        (table,),
        table=table * (3 // channels),
    )
    return checked("Image.point", result)


def blurred(node: Node, filter: ImageFilter.GaussianBlur | ImageFilter.BoxBlur) -> Node:
    radius, is_gaussian = filter.radius, type(filter) is ImageFilter.GaussianBlur
    across, down = (radius, radius) if isinstance(radius, int | float) else radius
    if not (0 <= across <= _MAX_BLUR_RADIUS and 0 <= down <= _MAX_BLUR_RADIUS):
        raise Unrecorded
    radii = (float(across), float(down))
    result = pixel_op(
        node, OpCode.BOX_BLUR, (*radii, is_gaussian), Image.Image.filter, (type(filter)(radii),)
    )
    return checked(f"ImageFilter.{type(filter).__name__}", result)


def filled(node: Node, box: Box, color: Color) -> Node:
    left, top, right, bottom = _clipped(node, box)
    values = (0, 0, left, top, right - left, bottom - top, 0)
    arguments = (_ink(node.channels, color), box)
    return checked(
        "Image.paste of a color",
        pixel_op(node, OpCode.ERASE, values, _paste, arguments, color=color),
    )


def pasted(node: Node, other: Node, left: int, top: int) -> Node:
    """Pastes an image with the same number of channels."""
    in_place = (-left, -top, node.width - left, node.height - top)
    if node.color is not None:
        return cropped(other, in_place, node.color)
    box = _clipped(node, (left, top, left + other.width, top + other.height))
    result = pixel_op(
        node, OpCode.MIX, (0, 0, *box), _paste_part, (box,), other=cropped(other, in_place)
    )
    return checked("Image.paste", result)


def _clipped(node: Node, box: Box) -> Box:
    left, top, right, bottom = map(operator.index, box)
    left, top = max(left, 0), max(top, 0)
    right, bottom = min(right, node.width), min(bottom, node.height)
    if left >= right or top >= bottom:
        raise Unrecorded
    return left, top, right, bottom


def _paste(image: Image.Image, content: Any, box: Box) -> Image.Image:
    image = image.copy()
    image.paste(content, box)
    return image


def _paste_part(image: Image.Image, other: Image.Image, box: Box) -> Image.Image:
    return _paste(image, other.crop(box), box)


def blended(first: Node, second: Node, alpha: float) -> Node:
    if (first.width, first.height, first.channels) != (
        second.width,
        second.height,
        second.channels,
    ):
        raise Unrecorded
    values = (alpha, 0, 0, 0, first.width, first.height)
    return checked(
        "Image.blend", pixel_op(second, OpCode.MIX, values, _blend, (alpha,), other=first)
    )


def _blend(second: Image.Image, first: Image.Image, alpha: float) -> Image.Image:
    return Image.blend(first, second, alpha)
