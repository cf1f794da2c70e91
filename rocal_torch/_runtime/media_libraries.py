"""Passes the native libraries of PyAV and soundfile to the extension, on first use.

The extension calls them directly. The Python wrappers take the GIL several times for each packet,
so they would not scale across threads.
"""

import functools
import importlib
import threading
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import torch

from .. import _C
from .._log import warn_once
from ..errors import Error, GpuError
from . import driver

# The libavcodec versions of FFmpeg 8 and 9, whose structs match csrc/media/ffmpeg.h.
_KNOWN_MAJOR_VERSIONS = (62, 63)
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_engine_lock = threading.Lock()


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Error(f"Video and Audio need the package {name}: pip install {name}") from error


@functools.cache
def load_ffmpeg() -> int:
    """Loads PyAV's FFmpeg, and returns the version of libavcodec."""
    av = _imported("av")
    if av.library_versions["libavcodec"][0] not in _KNOWN_MAJOR_VERSIONS:
        raise Error(
            f"PyAV {av.__version__} has another FFmpeg than 8 or 9, which this release of "
            'rocal_torch needs: pip install "av>=16,<20"'
        )
    return _C.load_ffmpeg(av._core.__file__)


@functools.cache
def load_audio_libraries() -> tuple[int, str]:
    """Loads FFmpeg and libsndfile, and returns the versions of libavcodec and libsndfile."""
    soundfile = _imported("soundfile")
    ffi = soundfile._ffi
    _C.load_libsndfile(int(ffi.cast("uintptr_t", ffi.addressof(soundfile._snd, "sf_close"))))
    return load_ffmpeg(), soundfile.__libsndfile_version__


def video_engine(device: torch.device) -> _C.VideoEngine | None:
    """Returns the device's hardware video decoder. If it has none, warns once and returns None."""
    load_ffmpeg()
    with _engine_lock:
        return _open_engine(device)[0]


@functools.cache
def _open_engine(device: torch.device) -> tuple[_C.VideoEngine | None, object]:
    """Also returns the engine's stream, so that the cache keeps the stream alive."""
    engine, stream = _C.VideoEngine(), None
    if device.type != "cuda":
        problem = f"batches are delivered on {device}"
    elif torch.version.hip:
        vaapi = engine.open_ffmpeg("vaapi", _render_node(device), 0)
        amf = vaapi and engine.open_ffmpeg("amf", "", 0)
        problem = f"vaapi {vaapi}; amf {amf}" if amf else ""
    else:
        driver.attach_thread(device)
        stream = torch.cuda.Stream(device, priority=-1)
        engine.open_ffmpeg("cuda", "", stream.cuda_stream)  # only AV1 needs this to succeed
        nvdec = engine.open_nvdec("libcuda.so.1", "libnvcuvid.so.1")
        problem = f"NVDEC {nvdec}" if nvdec else ""
    if not problem:
        return engine, stream
    warn_once(f"videos are decoded in software, despite hardware=True: {problem}.")
    return None, None


def _render_node(device: torch.device) -> str:
    """Returns an AMD GPU's DRM render node, or "" to let FFmpeg use the system's first one."""
    with suppress(GpuError):
        for node in (_PCI_DEVICES / driver.amd_pci_address(device)).glob("drm/renderD*"):
            return f"/dev/dri/{node.name}"
    return ""
