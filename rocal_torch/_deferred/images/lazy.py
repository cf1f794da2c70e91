"""A `PIL.Image.Image` that records what is done to it.

As soon as anything needs its pixels, Pillow computes them and the object turns into a real image,
by changing its class. Every method that is not overridden here therefore just works.
"""

import functools
from abc import ABCMeta
from collections.abc import Callable
from operator import index
from typing import Any, ClassVar

from PIL import Image, ImageFilter, JpegImagePlugin

from ..._C import MAX_SIDE
from ..graph import Node
from ..recorder import NOT_RECORDED, Unrecorded
from ..sources import JpegSource, copy_of_image
from ..stand_ins import StandIn
from . import operations
from .operations import CHANNELS, MODES

# Where an image's `info` comes from: a file whose header may not have been parsed yet, or a dict.
Info = JpegSource | dict[Any, Any] | None

_PIXEL_ATTRIBUTES = frozenset(("im", "_im", "readonly", "_readonly", "pyaccess"))
_CHANGED_WITH_PIXELS = _PIXEL_ATTRIBUTES | {"_size", "_mode", "palette", "tile"}
_ONE_PIXEL = Image.frombytes("L", (1, 1), b"\0")
_OWN_ATTRIBUTES = ("node", "_info", "_source", "_is_loaded", "_size", "_mode", "palette")


def _recorded(method: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves a call to Pillow's own method if this one cannot record it."""
    name = method.__name__

    @functools.wraps(method)
    def call(self: "LazyImage", *arguments: Any, **keywords: Any) -> Any:
        if isinstance(self, LazyImage):  # a bound method may outlive the change of class
            try:
                return method(self, *arguments, **keywords)
            except NOT_RECORDED:
                pass
            LazyImage.materialize(self)
        return getattr(self, name)(*arguments, **keywords)

    return call


class LazyImage(Image.Image, metaclass=StandIn):
    """An RGB or L image whose pixels are those of `node`."""

    real_class: ClassVar[type] = Image.Image
    node: Node
    _info: Info
    palette = None
    _exif = None

    @classmethod
    def of(cls, node: Node, info: Info = None) -> "LazyImage":
        image = object.__new__(cls)
        attributes = image.__dict__
        attributes["node"], attributes["_info"] = node, info
        attributes["_size"], attributes["_mode"] = (node.width, node.height), MODES[node.channels]
        return image

    def derived(self, node: Node) -> "LazyImage":
        """Returns an image with other pixels and a copy of this one's `info`."""
        info = self.__dict__.get("info")
        return LazyImage.of(node, self._info if info is None else dict(info))

    def materialize(self) -> None:
        """Turns this object into the real image. It may have done so already."""
        if not isinstance(self, LazyImage):
            return
        real = self._real()
        kept = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        kept["info"] = self.info
        object.__setattr__(self, "__dict__", vars(real) | kept)
        object.__setattr__(self, "__class__", type(real))

    def _real(self) -> Image.Image:
        image = self.node.own_real()
        return image._new(image.im)  # without the attributes of a file

    def __getattr__(self, name: str) -> Any:
        if name == "info":
            info = self._info.info if isinstance(self._info, JpegSource) else self._info
            return self.__dict__.setdefault("info", dict(info or {}))
        if not self._is_real_attribute(name):
            raise AttributeError(f"'Image' object has no attribute '{name}'")
        self.materialize()
        return getattr(self, name)

    def _is_real_attribute(self, name: str) -> bool:
        return name in _PIXEL_ATTRIBUTES

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _CHANGED_WITH_PIXELS:
            self.materialize()
        object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        for image in (self, other):
            if isinstance(image, LazyImage):
                image.materialize()
        return self == other

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.materialize()
        return self.__reduce_ex__(protocol)

    def __exit__(self, *arguments: object) -> None:
        pass

    def close(self) -> None:
        pass

    def load(self) -> Any:
        self.__dict__["_is_loaded"] = True
        return _PixelAccess(self)

    def getexif(self) -> Image.Exif:
        has_no_tags = isinstance(self._info, JpegSource) and not self._info.has_tags
        if not has_no_tags or "info" in self.__dict__:
            return super().getexif()
        if self._exif is None:
            self._exif = Image.Exif()
        return self._exif

    def getpalette(self, rawmode: str | None = "RGB") -> None:
        return None

    def copy(self) -> Image.Image:
        return self.derived(self.node)

    __copy__ = copy

    @_recorded
    def convert(self, mode: str | None = None) -> Image.Image:
        if mode is None or mode == self._mode:
            return self.derived(self.node)
        if "transparency" in (self.__dict__.get("info") or _as_dict(self._info)):
            raise Unrecorded
        return self.derived(operations.converted(self.node, CHANNELS[mode]))

    @_recorded
    def crop(self, box: Any = None) -> Image.Image:
        if box is None:
            return self.copy()
        left, top, right, bottom = map(_rounded_edge, box)
        return self.derived(operations.cropped(self.node, (left, top, right, bottom)))

    @_recorded
    def resize(
        self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
    ) -> Image.Image:
        width, height = size
        size, node = (index(width), index(height)), self.node
        resample = Image.Resampling.BICUBIC if resample is None else resample
        box = box if box is None else tuple(map(float, box))
        if reducing_gap is not None:
            node, box = self._reduced_before_resize(size, resample, box, reducing_gap)
        return self.derived(operations.resized(node, size, resample, box))

    def _reduced_before_resize(
        self, size: tuple[int, int], resample: Any, box: Any, gap: float
    ) -> tuple[Node, Any]:
        """Returns what `reducing_gap` leaves to resize, and the box within that."""
        if gap < 1:
            raise Unrecorded
        box = box or (0, 0, *self._size)
        factors = [int((box[i + 2] - box[i]) / size[i] / gap) or 1 for i in range(2)]
        if resample == Image.Resampling.NEAREST or factors == [1, 1]:
            return self.node, box
        region = self._get_safe_box(size, resample, box)
        node = operations.reduced(operations.cropped(self.node, region), (factors[0], factors[1]))
        return node, tuple((box[i] - region[i % 2]) / factors[i % 2] for i in range(4))

    @_recorded
    def reduce(self, factor: Any, box: Any = None) -> Image.Image:
        across, down = factor if isinstance(factor, list | tuple) else (factor, factor)
        left, top, right, bottom = map(index, (0, 0, *self._size) if box is None else box)
        if min(left, top) < 0 or right > self.width or bottom > self.height:
            raise Unrecorded
        node = operations.cropped(self.node, (left, top, right, bottom))
        return self.derived(operations.reduced(node, (index(across), index(down))))

    @_recorded
    def transpose(self, method: Any) -> Image.Image:
        return self.derived(operations.transposed(self.node, method))

    @_recorded
    def transform(
        self,
        size: Any,
        method: Any,
        data: Any = None,
        resample: Any = Image.Resampling.NEAREST,
        fill: int = 1,
        fillcolor: Any = None,
    ) -> Image.Image:
        width, height = map(index, size)
        if method == Image.Transform.EXTENT:
            left, top, right, bottom = data
            data = ((right - left) / width, 0, left, 0, (bottom - top) / height, top)
            method = Image.Transform.AFFINE
        color = operations.color_of(self.node.channels, fillcolor)
        node = operations.transformed(self.node, (width, height), method, data, resample, color)
        return self.derived(node)

    def point(self, lut: Any, mode: str | None = None) -> Image.Image:
        if callable(lut):  # It may be random, so it is called once, whoever applies the table.
            lut = [lut(level) for level in range(256)] * self.node.channels
        try:
            if mode is None and len(lut) == 256 * self.node.channels:
                return self.derived(operations.mapped(self.node, _levels(lut)))
        except NOT_RECORDED:
            pass
        LazyImage.materialize(self)
        return self.point(lut, mode)

    @_recorded
    def filter(self, filter: Any) -> Image.Image:
        if type(filter) not in (ImageFilter.GaussianBlur, ImageFilter.BoxBlur):
            raise Unrecorded
        return self.derived(operations.blurred(self.node, filter))

    @_recorded
    def paste(self, im: Any, box: Any = None, mask: Any = None) -> None:
        if mask is not None:
            raise Unrecorded
        node = self.node
        if isinstance(im, Image.Image):
            left, top, *end = map(index, (0, 0) if box is None else box)
            if end not in ([], [left + im.width, top + im.height]):
                raise Unrecorded
            node = operations.pasted(
                node, operations.converted(node_of(im), node.channels), left, top
            )
        elif im is None:
            raise Unrecorded
        else:
            node = operations.filled(node, tuple(box), operations.color_of(node.channels, im))
        self.__dict__["node"] = node


class _FileStandIn(StandIn, ABCMeta):
    """Pillow's file classes are abstract in some releases."""

    # ABCMeta's cache would take the real class for this one.
    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__


class LazyJpegFile(LazyImage, JpegImagePlugin.JpegImageFile, metaclass=_FileStandIn):
    """The lazy result of `Image.open`. Pillow parses the header only if it is asked for."""

    real_class = JpegImagePlugin.JpegImageFile
    _source: JpegSource

    @staticmethod
    def opened(source: JpegSource) -> LazyImage:
        image = LazyJpegFile.of(Node.of(source), source)
        image.__dict__.update(_source=source, filename=source.filename)
        if not source.is_plain:
            image.__dict__["format"] = source.header.format
        return image

    def _real(self) -> Image.Image:
        source, node = self._source, self.node
        real: Any = source.open()
        if node.source is not source or node.is_computed:
            real.im, real.tile, real.fp, real.readonly = node.own_real().im, [], None, 0
            return real  # type: ignore[no-any-return]
        source.note_decoded()
        if "_is_loaded" in self.__dict__:
            real.load()
        return real  # type: ignore[no-any-return]

    def _is_real_attribute(self, name: str) -> bool:
        if name in _PIXEL_ATTRIBUTES:
            return True
        return not name.startswith("__") and hasattr(self._source.header, name)

    def derived(self, node: Node) -> LazyImage:
        self.__dict__["_is_loaded"] = True  # as after any of Pillow's operations
        return super().derived(node)

    def draft(self, mode: Any, size: Any) -> Any:
        if "_is_loaded" in self.__dict__:
            return None
        self.materialize()
        return self.draft(mode, size)

    def verify(self) -> None:
        pass  # Pillow checks nothing in a JPEG file

    def seek(self, frame: int) -> None:
        if frame != 0:
            self.materialize()
            self.seek(frame)


class _PixelAccess:
    """What `load()` returns. Most callers ignore it, so only its use needs the pixels."""

    def __init__(self, image: LazyImage) -> None:
        self._image = image

    def _real(self) -> Any:
        LazyImage.materialize(self._image)
        return self._image.load()

    def __getitem__(self, position: Any) -> Any:
        return self._real()[position]

    def __setitem__(self, position: Any, color: Any) -> None:
        self._real()[position] = color


def _rounded_edge(edge: Any) -> int:
    """Lets Pillow round an edge by cropping a tiny image, since its releases differ."""
    if type(edge) is int:
        return edge
    if not abs(edge) <= MAX_SIDE:
        raise Unrecorded
    if edge < 0:
        return 1 - _ONE_PIXEL.crop((edge, 0, 1, 1)).width
    return _ONE_PIXEL.crop((-1, 0, edge, 1)).width - 1


def _as_dict(info: Info) -> dict[Any, Any]:
    return info if isinstance(info, dict) else {}


def _levels(lut: Any) -> bytes:
    """Rounds and clips a lookup table as Pillow does."""
    try:
        return bytes(list(lut))
    except (TypeError, ValueError):
        return bytes(min(max(index(round(level)), 0), 255) for level in lut)


def node_of(image: Image.Image) -> Node:
    """Returns the node of a lazy image, or one with a copy of a real image's pixels."""
    if isinstance(image, LazyImage):
        image.__dict__["_is_loaded"] = True
        return image.node
    if image.mode not in CHANNELS or "transparency" in image.info:
        raise Unrecorded
    return Node.of(copy_of_image(image))
