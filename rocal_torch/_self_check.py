"""Loads the kernels on a GPU, and uses them only if their results equal the CPU's."""

import io
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image

from . import _C
from ._C import Interpolation, OpCode
from ._core.audio.gather import AudioLayout, Sinc, gathered_audio
from ._core.images.in_memory import TensorImages
from ._core.images.lazy import Images
from ._core.images.with_pixel_ops import with_pixel_op
from ._core.specs.color import Color, DecodeOptions
from ._core.specs.geometry import ResampleParams
from ._core.specs.lut import Cast, PixelLut
from ._core.specs.output_spec import MemoryLayout, OutputSpec
from ._core.specs.pixel_ops import PixelOp
from ._core.specs.resampling import Filter
from ._core.workspace import Workspace
from ._decoders.image import EncodedImages
from ._io.byte_sources import MemorySource
from ._log import warn_once
from ._runtime.driver import Kernels
from ._runtime.gpu_queue import GpuQueue, Launcher
from .errors import GpuError

_CPU = torch.device("cpu")
_FILTERS = [filter for filter in Filter if filter is filter.shape]
_UINT8_ONLY = (OpCode.TABLE, OpCode.PILLOW_AFFINE, OpCode.REDUCE, OpCode.BOX_BLUR)
_lock = threading.Lock()
_kernels: dict[torch.device, Kernels | None] = {}


def trusted_kernels(device: torch.device) -> Kernels | None:
    """Returns a GPU's kernels, or None for other devices and, with a warning, if they fail."""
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
    """Raises GpuError if any kernel gives a wrong result."""
    queue = GpuQueue(kernels, device)
    for part in CHECKS:
        part.run(Workspace(device, queue))


class Check(NamedTuple):
    """One part of the self-check, which `rocal-torch doctor` reports on a line of its own."""

    subject: str
    kernels: tuple[str, ...]  # those that it tests; it may also run those of earlier checks
    run: Callable[[Workspace], None]  # takes a new workspace, and raises GpuError


def _check_pixels(on_gpu: Workspace, trials: range, progressive: bool = False) -> None:
    files = sample_files(progressive)
    for trial in trials:
        _compare("pixels differ", on_gpu, partial(_render, files, trial=trial))
    if on_gpu.report.decoders["gpu"] != len(files) * len(trials):
        raise GpuError("the kernels refuse valid files in the self-check")


def _check_pixel_ops(on_gpu: Workspace) -> None:
    for dtype in (torch.uint8, torch.float16):
        _compare("pixel operations differ", on_gpu, partial(_apply_pixel_ops, dtype=dtype))


def _check_targets(on_gpu: Workspace) -> None:
    for work in _target_work():
        _compare("targets differ", on_gpu, partial(Workspace.run_work, work=work))


def _check_audio(on_gpu: Workspace) -> None:
    _compare("audio samples differ", on_gpu, _audio)


def _check_frames(on_gpu: Workspace) -> None:
    if not _converts_a_frame(on_gpu):
        raise GpuError("the kernels convert a video frame wrongly in the self-check")


def _compare(finding: str, on_gpu: Workspace, make: Callable[[Workspace], torch.Tensor]) -> None:
    actual, expected = make(on_gpu).cpu(), make(Workspace(_CPU))
    if not torch.equal(actual, expected):
        raise GpuError(
            f"the kernels' {finding} from the CPU's in the self-check, "
            f"in {int((actual != expected).sum())} of {expected.numel()} values"
        )


CHECKS = (
    Check(
        "JPEG",
        (
            *("build_lookups", "guess_states", "join_chunks", "locate_blocks", "sum_dc"),
            *("inverse_dct", "convert_color", "find_coefficients", "resample"),
        ),
        partial(_check_pixels, trials=range(3)),
    ),
    Check(
        "scaled JPEG",
        ("inverse_dct_scaled",),
        partial(_check_pixels, trials=range(3, len(_FILTERS))),
    ),
    Check(
        "progressive JPEG",
        ("inverse_dct_multi_scan",),
        partial(_check_pixels, trials=range(2, 4), progressive=True),
    ),
    Check("pixel ops", ("count_pixels", "finish_stats", "apply_pixel_ops"), _check_pixel_ops),
    Check("targets", ("paint_masks", "find_best_anchors", "assign_anchors"), _check_targets),
    Check("audio", ("gather_audio",), _check_audio),
    Check("video", ("convert_frames",), _check_frames),
)


def sample_files(progressive: bool = False) -> list[bytes]:
    """Returns JPEGs with each subsampling, restart markers, and a scan of several thread blocks."""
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
        Image.fromarray(pixels).save(file, "JPEG", exif=exif, progressive=progressive, **options)
        files.append(file.getvalue())
    return files


class _SampleImages(EncodedImages):
    respects_pixel_limit = False


def _render(files: list[bytes], workspace: Workspace, trial: int) -> torch.Tensor:
    """Trials 0 to 2 decode unscaled RGB. The others cover every scale and color, with EXIF tags."""
    indices = np.arange(len(files), dtype=np.int64)
    options = (
        DecodeOptions(Color(trial % len(Color)), upright=True) if trial > 2 else DecodeOptions()
    )
    source: EncodedImages = _SampleImages(MemorySource(files), indices, workspace, options)
    if trial > 2:
        source = source.scaled((trial + 4 * indices) % _C.MAX_SCALE_NUM + 1)
    images = Images.of(source)
    left, top = np.minimum(images.widths // 2, 17), np.minimum(images.heights // 2, 9)
    images = images.crop(left, top, images.widths - left, images.heights - top)
    images = images.resize(70, 45, _FILTERS[trial])
    images = images.mirror(indices % 2 == 0, vertically=False)
    dtype = (torch.uint8, torch.float16, torch.float32)[trial % 3]
    return images.with_lut(Cast(dtype, scale=True)).tensor(channels_last=trial % 4 == 2)


def _apply_pixel_ops(workspace: Workspace, dtype: torch.dtype) -> torch.Tensor:
    """Applies each opcode to one sample, first with the default formulas and then with Pillow's."""
    opcodes = np.array([code for code in OpCode if dtype == torch.uint8 or code not in _UINT8_ONLY])
    noise = np.random.RandomState(0).randint(9, 222, (len(opcodes), 3, 45, 110), np.uint8)
    images = Images.of(TensorImages(torch.from_numpy(noise).to(workspace.device), workspace))
    values = np.tile([[0.9], [0.2], [0.3], [0.4], [0.8], [0.5], [1e-3], [1e-3], [0]], len(opcodes))
    values[2:6, np.isin(opcodes, (OpCode.ERASE, OpCode.MIX, OpCode.JITTER))] = [
        [3],
        [4],
        [30],
        [20],
    ]
    values[:2, np.isin(opcodes, (OpCode.BLUR, OpCode.PIXELATE, OpCode.POSTERIZE))] = [[7], [5]]
    values[:2, opcodes == OpCode.REDUCE] = [[3], [2]]
    values[:4, opcodes == OpCode.UNDISTORT] = [[90], [80], [50], [20]]
    values[3:5, opcodes == OpCode.RAIN] = 2
    pixel_op = PixelOp(
        opcodes,
        list(values),
        (1,),
        Interpolation.BILINEAR,
        partners=np.roll(np.arange(len(opcodes)), 1),
        table=noise.tobytes()[: 3 * 256],
    )
    images = with_pixel_op(images.with_lut(Cast(dtype, scale=True)), pixel_op)
    return with_pixel_op(images, pixel_op._replace(like_pillow=True, partners=None)).tensor()


def _target_work() -> list[_C.Work]:
    """Plans a mask under a perspective warp, and anchor matching over several thread blocks."""
    corners = np.random.RandomState(0).uniform(0, 99, (700, 2, 2)).astype(np.float32)
    anchors = np.sort(corners, axis=1).reshape(-1, 4)
    boxes, starts, bounds = anchors[:9] + np.float32(2), np.array([0, 4, 4, 9]), np.array([0, 1])
    backward = np.array([[0.7, 0.2, -9], [-0.1, 0.6, 5], [1e-3, 0, 1]])
    coord_transforms = _C.CoordTransforms.whole(np.array([99]), np.array([90]))
    polygon = (corners.view(np.uint32).ravel(), 20 * bounds, np.array([[0, 1, 0]]))
    return [
        coord_transforms.warped(True, backward, 170, 130).masks(
            _C.ThreadPool(0), *polygon, bounds[:1], bounds
        ),
        _C.match_anchors(anchors, boxes, starts, 0.5, 0.4, True, True),
        _C.encode_boxes(
            anchors, boxes, starts, np.arange(9), 0.5, True, [0] * 4, [0.1] * 4, -1, False
        ),
    ]


def _audio(workspace: Workspace) -> torch.Tensor:
    """Downmixes three stereo clips, of which one is downsampled and one is upsampled."""
    samples = torch.from_numpy(np.random.RandomState(0).randint(-9999, 9999, 9000, np.int16))
    layout = AudioLayout(np.array([0, 64, 8]), np.array([4400, 3000, 999]), 2, 1, 2, 2)
    rates = np.array([441, 7, 2]), np.array([160, 7, 5])
    return gathered_audio(samples, layout, 1, rates, Sinc(), workspace, str)[0]


def _converts_a_frame(workspace: Workspace) -> bool:
    """Whether a 4:2:0 frame is converted correctly with a simple test matrix."""
    planes, side = np.random.RandomState(0).randint(0, 256, (3, 50, 50), np.uint8), np.array([50])
    spec = OutputSpec(
        ResampleParams.whole(side, side), PixelLut(torch.uint8), 3, MemoryLayout.PLANAR
    )
    actual = spec.new_tensor(workspace.device)
    workspace.submit(_C.plan_trial_frame(planes, spec.native()), actual)
    workspace.wait()
    luma, chroma = planes[0].astype(int), planes[1:].reshape(2, -1, 25)[:, :25]
    cb, cr = chroma.repeat(2, 1).repeat(2, 2)
    expected = np.clip([2 * luma - 99, cb, luma - cr], 0, 255)
    return np.array_equal(actual.cpu().numpy(), expected.ravel())
