"""Loads the kernels on a GPU, and trusts them only once they have matched the CPU there."""

import io
import threading

import numpy as np
import torch
from PIL import ExifTags, Image

from ..native import _host
from ..native.driver import Kernels
from ..values.colour import Appearance, Colour
from ..values.errors import GpuError, warn_once
from ..values.tone import Cast
from ..values.windows import Filter
from .encoded import EncodedImages
from .gpu import GpuQueue, Launcher
from .images import Images
from .stores import GivenStore
from .workspace import Workspace

_lock = threading.Lock()
_kernels: dict[torch.device, Kernels | None] = {}


def trusted_kernels(device: torch.device) -> Kernels | None:
    """None on other devices than GPUs and, after one warning, where the kernels do not work."""
    if device.type != "cuda":
        return None
    with _lock:
        if device not in _kernels:
            try:
                kernels = Kernels(device)
                check(kernels, device)
                _kernels[device] = kernels
            except GpuError as error:
                warn_once(f"images for {device} are decoded on the CPU, which is slower: {error}")
                _kernels[device] = None
        return _kernels[device]


def check(kernels: Launcher, device: torch.device) -> None:
    files = _sample_files()
    on_gpu = Workspace(device, GpuQueue(kernels, device))
    for trial in range(len(Filter)):
        made = _render(files, on_gpu, trial).cpu()
        if not torch.equal(made, _render(files, Workspace(torch.device("cpu")), trial)):
            raise GpuError("the kernels' pixels differ from the CPU's in the self-check")
    if on_gpu.report.decoders["gpu"] != len(files) * len(Filter):
        raise GpuError("the kernels refuse sound files in the self-check")


def _sample_files() -> list[bytes]:
    """Each sampling, restart markers, and a scan long enough for several thread blocks."""
    noise = np.random.RandomState(0).randint(0, 256, (203, 333, 3), np.uint8)
    files: list[bytes] = []
    for pixels, options in [
        (noise, {"subsampling": "4:2:0", "quality": 90}),
        (noise[:50, :61], {"subsampling": "4:4:4", "restart_marker_blocks": 3}),
        (noise[:47, :99], {"subsampling": "4:2:2", "optimize": True}),
        (noise[:70, :35, 0], {}),
    ]:
        file, exif = io.BytesIO(), Image.Exif()
        exif[ExifTags.Base.Orientation] = 2 * len(files) + 1
        Image.fromarray(pixels).save(file, "JPEG", exif=exif, **options)
        files.append(file.getvalue())
    return files


def _render(files: list[bytes], workspace: Workspace, trial: int) -> torch.Tensor:
    """The first three trials are unscaled RGB. The others cover every scale and colour, turned."""
    indices = np.arange(len(files), dtype=np.int64)
    appearance = (
        Appearance(Colour(trial % len(Colour)), upright=True) if trial > 2 else Appearance()
    )
    source = EncodedImages(GivenStore(files), indices, workspace, appearance)
    if trial > 2:
        source = source.scaled((trial + 4 * indices) % _host.LARGEST_EIGHTHS + 1)
    images = Images.of(source)
    left, top = np.minimum(images.widths // 2, 17), np.minimum(images.heights // 2, 9)
    images = images.crop(left, top, images.widths - left, images.heights - top)
    images = images.resize(70, 45, list(Filter)[trial])
    images = images.mirror(indices % 2 == 0, vertically=False)
    dtype = (torch.uint8, torch.float16, torch.float32)[trial % 3]
    return images.toned(Cast(dtype, scale=True)).tensor(channels_last=trial % 4 == 2)
