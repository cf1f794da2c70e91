"""The bytes that lazy images start from: JPEG files, arrays of pixels, and real images.

A JPEG file is read whole when it is opened, and is deferred only if Pillow is certain to load it.
Errors therefore come from the real library, inside the user's own `try`, and the file may change
later.
"""

import io
import os
import stat
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from .. import _C
from .._arrays import Bytes
from .recorder import Recorder, Unrecorded, note_forced

_JPEG_START = b"\xff\xd8\xff"
NOT_JPEG = 'are not JPEG files, and are tiny or did not go through Pillow\'s convert("RGB")'
_IRREGULAR = "are damaged or unusual JPEG files"
# A smaller array, such as one of CIFAR's, is no quicker to send and replay than to transform.
MIN_ARRAY_PIXELS = 64 * 64


class JpegSource:
    """A JPEG file that has been read and vetted.

    Attributes:
        data: the file's bytes, which may lie in a `Storage`.
        place: where in its `Storage` they lie, or None.
        has_tags: whether it has EXIF or XMP data.
    """

    __slots__ = (
        *(
            "__weakref__",
            "_header",
            "_info",
            "_was_decoded",
            "channels",
            "data",
            "filename",
            "has_tags",
        ),
        *("is_plain", "place", "size"),
    )

    def __init__(self, data: bytes | memoryview, filename: str | bytes = "") -> None:
        if (facts := _C.vet_jpeg(data)) is None:
            raise Unrecorded
        width, height, self.channels, self.has_tags, has_odd_metadata = facts
        self.data, self.filename, self.size = data, filename, (width, height)
        self.place: tuple[int, int] | None = None
        self.is_plain = not has_odd_metadata
        self._header: Image.Image | None = None
        self._info: dict[Any, Any] | None = None
        self._was_decoded = False

    @property
    def header(self) -> Image.Image:
        """The file as Pillow opens it. It is shared, so it must not be changed."""
        if self._header is None:
            self._header = self.open()
        return self._header

    @property
    def info(self) -> dict[Any, Any]:
        """The header's `info`, likewise."""
        return self.header.info if self._info is None else self._info

    def open(self) -> Image.Image:
        image = JpegImagePlugin.jpeg_factory(io.BytesIO(self.data), self.filename)
        image._exclusive_fp, self._info = True, dict(image.info)
        return image

    def note_decoded(self) -> None:
        if not self._was_decoded:
            self._was_decoded = True
            note_forced()

    def decode(self) -> Image.Image:
        self.note_decoded()
        image = self.open()
        image.load()
        return image


class ArraySource:
    """uint8 pixels of shape [H, W, 1] or [H, W, 3], which nothing else refers to.

    They may be given as an RGB or L image, which is converted only when they are needed.
    """

    def __init__(self, pixels: Bytes | Image.Image, is_counted: bool = False) -> None:
        self._pixels, self._is_counted = pixels, is_counted
        if isinstance(pixels, Image.Image):
            self.size, self.channels = pixels.size, len(pixels.mode)
        else:
            self.size, self.channels = (pixels.shape[1], pixels.shape[0]), pixels.shape[2]

    @property
    def pixels(self) -> Bytes:
        if isinstance(self._pixels, Image.Image):
            self._pixels = _array_of(self._pixels)
        return self._pixels

    def decode(self) -> Image.Image:
        if self._is_counted:
            self._is_counted = False
            note_forced()
        if isinstance(self._pixels, Image.Image):
            return self._pixels.copy()
        return Image.frombytes("RGB" if self.channels == 3 else "L", self.size, self._pixels.data)


Source = JpegSource | ArraySource


def contents_of(sources: list[Source]) -> list[bytes | memoryview | Bytes]:
    """Returns each source's file or pixels, as `render` takes them."""
    return [source.data if isinstance(source, JpegSource) else source.pixels for source in sources]


def read_path(recorder: Recorder, path: Any) -> JpegSource:
    """Raises `Unrecorded` if the real library should open the file, also if it is missing."""
    filename = os.fspath(path)
    try:
        status = os.stat(filename)
        if not stat.S_ISREG(status.st_mode):  # even opening a pipe has effects
            raise Unrecorded
        descriptor = os.open(filename, os.O_RDONLY)
        try:
            return _read_file(recorder, descriptor, status.st_size, filename)
        finally:
            os.close(descriptor)
    except OSError:
        raise Unrecorded from None


def _read_file(recorder: Recorder, descriptor: int, size: int, filename: str | bytes) -> JpegSource:
    if os.pread(descriptor, len(_JPEG_START), 0) != _JPEG_START:
        raise recorder.decline(NOT_JPEG)
    recorder.check_room(size)
    storage = recorder.storage
    if storage is None or (memory := storage.reserve(size)) is None:
        return _vetted(recorder, os.read(descriptor, size), filename)
    source = _vetted(recorder, memory[: os.readv(descriptor, [memory])], filename)
    storage.hold(source)
    return source


def read_stream(recorder: Recorder, file: Any) -> JpegSource:
    """Reads a seekable binary file from its start, as Pillow does."""
    if type(file) is io.BytesIO:
        return read_bytes(recorder, file.getvalue())
    try:
        if not file.seekable():
            raise Unrecorded
        file.seek(0)
        if file.read(len(_JPEG_START)) != _JPEG_START:
            raise recorder.decline(NOT_JPEG)
        recorder.check_room(file.seek(0, os.SEEK_END))
        file.seek(0)
        return read_bytes(recorder, file.read())
    except OSError:
        raise Unrecorded from None


def read_bytes(recorder: Recorder, data: bytes) -> JpegSource:
    if not data.startswith(_JPEG_START):
        raise recorder.decline(NOT_JPEG)
    recorder.check_room(len(data))
    return _vetted(recorder, data, "")


def _vetted(recorder: Recorder, data: bytes | memoryview, filename: str | bytes) -> JpegSource:
    try:
        source = JpegSource(data, filename)
        if not source.is_plain:
            _ = source.header
    except Exception:  # Pillow's header parser raises many types
        raise recorder.decline(_IRREGULAR) from None
    if exceeds_pixel_limit(*source.size):
        raise recorder.decline("have more pixels than Pillow's MAX_IMAGE_PIXELS")
    recorder.count_image(len(data))
    return source


def exceeds_pixel_limit(width: int, height: int) -> bool:
    """Whether Pillow would warn about this size, or native code would refuse it."""
    limit = Image.MAX_IMAGE_PIXELS
    pixels = width * height
    return pixels > _C.MAX_PIXELS or (limit is not None and pixels > limit)


def copy_of_image(image: Image.Image) -> ArraySource:
    """Takes the pixels of a real RGB or L image."""
    return ArraySource(_array_of(image))


def _array_of(image: Image.Image) -> Bytes:
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)
