"""A helper process that decodes images for csrc/decode/pillow_processes.h.

It is run as a script, and imports only Pillow, so that it starts quickly. It takes only 8-bit
images without an orientation that load without a warning, for which no option of ours matters.
"""

import io
import json
import os
import signal
import socket
import struct
import sys
import warnings

_REQUEST = struct.Struct("5q")  # the file's length, and the box to decode, which may be empty
_ANSWER = struct.Struct("2i")  # the image's size, or zeros if it is declined
_MEMORY = 3  # the descriptor of a file that holds the encoded image, and then its RGBX pixels
_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "RGBX", "CMYK")
_ORIENTATION, _TIFF_BITS_PER_SAMPLE = 274, 258


def answer(file: bytes, box: tuple[int, int, int, int], formats: list[str]) -> bytes:
    from PIL import Image

    with Image.open(io.BytesIO(file), formats=formats) as image:
        bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (8,))
        # Other JPEG files are here because they are damaged or have irregular tags.
        is_plain = image.mode == "CMYK" or image.format not in ("JPEG", "MPO")
        is_plain &= image.mode in _MODES and max(bits) <= 8
        if not is_plain or image.getexif().get(_ORIENTATION, 1) != 1:
            raise ValueError("declined")
        size = _ANSWER.pack(*image.size)
        if not any(box):
            return size
        image.decodermaxblock = len(file)
        region = image.crop(box)
        region.info.clear()  # converting would warn about transparency
        rgb = region if region.mode == "RGB" else region.convert("RGB")
        pixels = rgb.tobytes("raw", "RGBX")
        if os.pwrite(_MEMORY, pixels, 0) != len(pixels):
            raise ValueError("declined")
        return size


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group
    sys.path[:], formats = json.loads(sys.argv[1])
    from PIL import Image

    Image.init()
    # There is already a process for each core.
    if avif := sys.modules.get("PIL.AvifImagePlugin"):
        avif.DEFAULT_MAX_THREADS = 1  # type: ignore[attr-defined]
    warnings.simplefilter("error")
    connection = socket.socket(fileno=0)
    requests = connection.makefile("rb")
    while request := requests.read(_REQUEST.size):
        length, left, top, right, bottom = _REQUEST.unpack(request)
        try:
            size = answer(os.pread(_MEMORY, length, 0), (left, top, right, bottom), formats)
        except Exception:  # The user's process tries again, and reports the error.
            size = _ANSWER.pack(0, 0)
        connection.sendall(size)


if __name__ == "__main__":
    main()
