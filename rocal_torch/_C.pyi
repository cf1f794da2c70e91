"""The C++ extension. A function that takes a pool runs on the pool's threads, without the GIL.

A `busy` array has a byte for each sample, which is set while a thread works on that sample, so
that a timeout can name it.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from ._arrays import Bools, Bytes, Float32s, Floats, Ints, Words
from ._core.specs.pixel_ops import PixelOp
from ._core.specs.resampling import PerSample
from ._io.record_index import Entries
from .errors import Problem

MAX_PIXELS: int
MAX_FILE_PIXELS: int
MAX_SIDE: int
MAX_SCALE_NUM: int
MAX_AUDIO_SAMPLES: int
MAX_SAMPLE_RATE: int
SINC_STEPS: int
VIDEO_INDEX_VERSION: int

# csrc/io/entry.h describes an index's entries, and csrc/io/layout.h their forms.
ENTRY: np.dtype[np.void]
INDEX_VERSION: int
WHOLE_FILE: int
FLOATS: int

# csrc/formats/objects.h describes a stored object and its box conventions.
STORED_OBJECT: np.dtype[np.void]
SSD_CONVENTION: int
ROCAL_CONVENTION: int
TFDS_CONVENTION: int

# csrc/formats/tar_group.h describes these values of an entry's "labeled" and "incomplete".
TAR_PRIMARY_LABEL: int
TAR_FALLBACK_LABEL: int
TAR_NO_IMAGE: int
TAR_NO_SAMPLE: int

class OpCode(IntEnum):
    """The pixel operations. csrc/shared/pixel_op_job.h lists the parameters of each."""

    NONE = ...
    LINEAR = ...
    GAMMA = ...
    TWIST = ...
    HUE = ...
    BRIGHTNESS = ...
    SATURATION = ...
    SOLARIZE = ...
    POSTERIZE = ...
    PERMUTE = ...
    TABLE = ...
    VIGNETTE = ...
    FOG = ...
    SNOW = ...
    RAIN = ...
    SALT_AND_PEPPER = ...
    GAUSSIAN_NOISE = ...
    ERASE = ...
    MIX = ...
    FOLD = ...
    CONTRAST = ...
    AUTOCONTRAST = ...
    EQUALIZE = ...
    AFFINE = ...
    PERSPECTIVE = ...
    PIXEL_AFFINE = ...
    PILLOW_AFFINE = ...
    FISH_EYE = ...
    LENS = ...
    UNDISTORT = ...
    PIXELATE = ...
    JITTER = ...
    REDUCE = ...
    BOX_BLUR = ...
    SHARPNESS = ...
    BLUR = ...

class Interpolation(IntEnum):
    """How a warp interpolates between pixels."""

    NEAREST = ...
    BILINEAR = ...
    FADED = ...  # torchvision's bilinear with a fill, which also darkens the border
    BICUBIC = ...  # only with `like_pillow`

class Element(IntEnum):
    """The type of the values that pixel operations write."""

    BYTE = ...
    FLOAT32 = ...
    FLOAT16 = ...
    BFLOAT16 = ...
    LUT = ...

class AxisOrder(IntEnum):
    """The rules by which Pillow's releases choose the axis that a resize starts with."""

    WIDTH_FIRST = ...  # up to 12.1
    HEIGHT_FIRST_IF_THIN = ...  # 12.2 and 12.3
    HEIGHT_FIRST_IF_IT_SHRINKS_MORE = ...  # 13

class PaddingMode(IntEnum):
    """torchvision's modes of the same names."""

    CONSTANT = ...
    EDGE = ...
    REFLECT = ...
    SYMMETRIC = ...

class ColorCode(IntEnum):
    """The native values of `Color`."""

    RGB = ...
    BGR = ...
    LUMA = ...
    GRAY = ...

class FilterCode(IntEnum):
    """A `Filter` is one of these shapes, with or without ALIASED added."""

    NEAREST = ...
    BILINEAR = ...
    BICUBIC = ...
    LANCZOS = ...
    BOX = ...
    HAMMING = ...
    MKS2013 = ...
    MKS2021 = ...
    GAUSSIAN = ...
    SHARP_BICUBIC = ...
    ALIASED = ...

class NodeKind(IntEnum):
    """The operations of a recorded image. csrc/replay/graph.h lists the values of each."""

    SOURCE = ...
    CROP = ...
    FLIP = ...
    RESIZE = ...
    PIXEL_OP = ...

class Cancelled(Exception): ...

class ThreadPool:
    def __init__(self, threads: int, reserve: int = 0) -> None:
        """Starts the threads. `reserve` of them only decode, and never read from storage.

        A pool that has no threads, or has been joined, runs work on the calling thread.
        """
    @property
    def size(self) -> int: ...
    @property
    def has_pillow_processes(self) -> bool: ...
    def enable_pillow_processes(self, command: Sequence[bytes]) -> None:
        """See csrc/decode/pillow_processes.h. `cancel` and `join` end the processes."""
    def call_each(self, function: Callable[[int], None], busy: Bytes) -> None:
        """Calls `function(i)` for each i in `range(len(busy))`, in parallel, with the GIL."""
    def cancel(self) -> None:
        """Makes current and future calls skip their unstarted samples and raise Cancelled."""
    def close_files(self) -> None:
        """Closes the record files that it has kept open, so that the next read reopens them."""
    def join(self) -> None:
        """Ends the threads, and closes the record files that the pool has kept open."""

class Format:
    """A scanner for one record file format. csrc/formats/formats.h describes the arguments."""

    @staticmethod
    def tfrecord(
        image: Sequence[str],
        label: Sequence[str],
        name: Sequence[str],
        height: Sequence[str],
        width: Sequence[str],
        channels: Sequence[str],
        needs_label: bool,
        needs_name: bool,
        shape: Sequence[int],
        detection: bool,
        sides: Sequence[str],
        boxes: Sequence[str],
        planar: bool,
    ) -> Format: ...
    @staticmethod
    def tar(
        image: Sequence[str],
        image_extensions: Sequence[str],
        labels: Sequence[tuple[str, bool, str]],
        default_labels: bool,
        members: Sequence[Sequence[str]],
        separate_images: bool,
    ) -> Format: ...
    @staticmethod
    def recordio(detection: bool) -> Format: ...
    @staticmethod
    def cifar10() -> Format: ...
    @staticmethod
    def caffe(detection: bool) -> Format: ...
    @staticmethod
    def caffe2(detection: bool) -> Format: ...
    def may_start_with(self, head: bytes) -> bool:
        """Whether an uncompressed file may start with `head`.

        It is always true for formats that are never compressed.
        """
    def scan(
        self, path: bytes, progress: Ints, stored_size: int
    ) -> tuple[bytes, bytes, bytes, bytes, bytes, list[Problem]] | Problem:
        """Indexes a file. Returns entries, names, name ends, extras, extra ends and problems.

        If the file cannot be indexed at all, it returns the one problem that says why.
        `progress[0]` receives the position in the file, and setting `progress[1]` stops the scan.
        `stored_size` is the file's size before any decompression, which bounds the index's size.
        """

class PackedGeometry:
    """Each image's crop, resize, padding and flips. It is immutable, and sizes are output sizes."""

    packed: NDArray[np.int32]  # [B, 20], as `Window` in csrc/shared/window.h
    widths: Ints
    heights: Ints
    narrowest: int
    widest: int
    lowest: int
    tallest: int
    views_all: bool  # whether no image is cropped or padded after its resize
    @staticmethod
    def whole(widths: Ints, heights: Ints) -> PackedGeometry: ...
    def cut_source(
        self, x: PerSample, y: PerSample, w: PerSample, h: PerSample
    ) -> PackedGeometry: ...
    def cut_view(
        self, x: PerSample, y: PerSample, w: PerSample, h: PerSample
    ) -> PackedGeometry: ...
    def padded(
        self, left: PerSample, top: PerSample, right: PerSample, bottom: PerSample
    ) -> PackedGeometry: ...
    def resized(self, width: PerSample, height: PerSample) -> PackedGeometry: ...
    def mirrored(self, which: Bools, vertically: bool, of_source: bool) -> PackedGeometry: ...
    def select(self, samples: Ints) -> PackedGeometry: ...
    def have_size(self, width: PerSample, height: PerSample) -> bool: ...
    def show_whole(self, widths: Ints, heights: Ints) -> bool: ...
    def offsets(self, channels: int) -> Ints:
        """Returns the offset of each image in a packed batch, followed by the total size."""

class OutputSpec:
    """How to resample and convert each image, and its element offset in the output."""

    def __init__(
        self,
        geometry: NDArray[np.int32],
        filter: int,
        axis_order: int,
        padding: int,
        fill: int,
        channels: int,
        element_size: int,
        pixel_stride: int,
        lut: Bytes,
        offsets: Ints,
    ) -> None: ...

class DriverError(Exception): ...

class Driver:
    def __init__(self, launch: int, upload: int, download: int, kernels: dict[str, int]) -> None:
        """Takes the addresses of three driver functions, and each kernel's handle."""

class GpuBatch:
    """GPU work that is ready to submit. See csrc/runtime/gpu_batch.h."""

    scratch_bytes: int
    undivided_bytes: int
    table_bytes: int
    def append(self, other: GpuBatch) -> None: ...
    def submit(
        self, driver: Driver, stream: int, tables: Bytes, scratch: int, source: int, output: int
    ) -> None: ...
    def refused(self, tables: Bytes) -> list[int]: ...

class ByteSource:
    """The bytes of one batch's samples. See csrc/io/byte_source.h."""

    @staticmethod
    def of_files(root: bytes, names: Bytes, starts: Ints, indices: Ints) -> ByteSource: ...
    @staticmethod
    def of_records(
        root: bytes, names: Bytes, starts: Ints, entries: Entries, indices: Ints
    ) -> ByteSource: ...
    @staticmethod
    def of_items(
        items: Sequence[
            bytes
            | memoryview
            | Bytes
            | str
            | PathLike[str]
            | tuple[str | PathLike[str], int, int]
            | None
        ],
    ) -> ByteSource:
        """Takes a list of encoded bytes, uint8 [H, W, C] arrays, paths and (path, offset, length).

        None stands for a sample that is known to be bad, which fails with a placeholder problem.
        """
    def fetch_all(self, pool: ThreadPool, busy: Bytes) -> list[bytes | Problem]:
        """Returns each sample's bytes or its problem."""

class ReadOptions:
    """See csrc/decode/record.h."""

    def __init__(
        self,
        for_gpu: bool,
        upright: bool,
        color: int,
        reports_orientation: bool,
        must_be_complete: bool,
        accepts_truncated: bool,
        max_pixels: int,
        clips_16_bit_gray: bool,
    ) -> None: ...

class EncodedBatch:
    """Fetched images with parsed headers. Its arrays have one value per row."""

    widths: Ints
    heights: Ints
    wanted: int  # the arena size that the batch needs; any excess is in overflow memory
    outside_arena: int  # bytes of the images that need no room in the arena
    failures: int  # rows that failed while they were read
    max_pixels: int  # of the largest image whose size is known
    @staticmethod
    def read(
        pool: ThreadPool, source: ByteSource, arena: Bytes, busy: Bytes, options: ReadOptions
    ) -> EncodedBatch:
        """Fetches each sample once, however small the arena is."""
    @staticmethod
    def probe(pool: ThreadPool, source: ByteSource, busy: Bytes) -> EncodedBatch:
        """Reads only the headers, so the result has sizes but cannot be decoded."""
    def reread(self, pool: ThreadPool, source: ByteSource, rows: Ints, busy: Bytes) -> None:
        """Replaces `rows` with the samples of `source`."""
    def offer_to_processes(self, pool: ThreadPool, busy: Bytes) -> None:
        """Lets the pool's Pillow processes take the rows that they can. Those count as native."""
    def move_to(self, pool: ThreadPool, arena: Bytes) -> None:
        """Moves the batch to another arena of at least `wanted` bytes."""
    def has_failed(self) -> Bools: ...
    def needs_pillow(self) -> Bools: ...
    def is_raw(self) -> Bools: ...
    def scales_in_blocks(self) -> Bools:
        """Whether each row's decoder scales by exactly n/8, rather than by resizing."""
    def orientations(self) -> Ints:
        """The EXIF orientations that native decoders found, if the options ask for them, or 1."""
    def are_all_native(self) -> bool:
        """Whether no row has failed or needs Pillow."""
    def leave_to_pillow(self) -> None:
        """Hands Pillow every encoded image that a native CPU decoder would have decoded."""
    def partition_by_decoder(self, rows: Ints, scale_num: Ints) -> tuple[Ints, int]:
        """Returns the samples that the GPU cannot decode, and how many of the others are raw."""
    def problem(self, row: int) -> Problem:
        """Why a failed row failed. This is a placeholder if the source knew that it is bad."""
    def data(self, row: int) -> bytes: ...
    def decode(
        self,
        pool: ThreadPool,
        rows: Ints,
        scale_num: Ints,
        color: int,
        spec: OutputSpec,
        output: Bytes,
        busy: Bytes,
    ) -> dict[str, int]:
        """Renders on the CPU, and returns the number of images for each native decoder.

        A row that turns out to be damaged has failed or needs Pillow afterward.
        """
    def plan(
        self, rows: Ints, scale_num: Ints, color: int, spec: OutputSpec, capacity: int
    ) -> GpuBatch:
        """Plans the rows that the GPU can decode. The batch must fit its arena."""
    def regions(self, rows: Ints, scale_num: Ints, color: int, spec: OutputSpec) -> StagedRegions:
        """Selects the rows that the CPU has to decode, but that the GPU should resample."""

class StagedRegions:
    bytes: int
    samples: list[int]
    def stage(
        self, pool: ThreadPool, staging: Bytes, busy: Bytes, capacity: int
    ) -> tuple[GpuBatch, dict[str, int]]:
        """Decodes into `staging`. Returns the plan, and the counts of `EncodedBatch.decode`."""

def jpeg_ends_early(file: bytes) -> bool:
    """Whether a JPEG's data ends before its last block. False for other formats."""

def set_pillow_rounds(rounds: bool) -> None:
    """Selects the formulas of Pillow 13.1, or of earlier releases, for all pixel operations."""

def vet_jpeg(file: bytes | memoryview) -> tuple[int, int, int, bool, bool] | None:
    """Returns the fields of VettedJpeg (csrc/jpeg/vetting.h), or None if Pillow might fail."""

def decode_png(file: bytes, width: int, height: int) -> Bytes | None:
    """Returns the [H, W, 3] pixels of a valid PNG file of this size, with up to 8 bits.

    Returns None for any other file, and for one in which Pillow would find metadata while loading.
    """

class Replay:
    """Recorded images, fused and divided into independent units. See csrc/replay."""

    def __init__(self, graphs: Sequence[tuple[bytes, bytes, bytes]]) -> None:
        """Joins graphs, each given as its nodes, outputs and tables.

        A node is doubles: its input, other, kind, width, height and number of values, and then the
        values. An output is the four int64 of an `Output`.
        """
    def plan(self, records: EncodedBatch, offsets: Ints, capacity: int) -> GpuBatch:
        """Plans the units that the GPU can decode. `records` has a row for each source.

        `offsets` has each output's distance in bytes from the address that is submitted.
        """
    def affected_by(self, sources: Sequence[int]) -> tuple[list[int], list[int], list[int]]:
        """Returns the units that read any of the sources, their outputs, and all their sources."""
    def run(
        self,
        pool: ThreadPool,
        units: list[int],
        records: EncodedBatch,
        sources: list[int],
        addresses: Ints,
    ) -> list[int]:
        """Runs units on the CPU. `records` has a row for each of `sources`, which are sorted.

        Returns sources that need Pillow. The units that read them are incomplete.
        """

def resample(
    pool: ThreadPool,
    pixels: Bytes,
    starts: Ints,
    widths: Ints,
    heights: Ints,
    spec: OutputSpec,
    output: Bytes,
) -> None:
    """Resamples RGBX images on the CPU. `starts` holds their byte offsets in `pixels`."""

def plan_resample(
    pixel_bytes: int, starts: Ints, widths: Ints, heights: Ints, spec: OutputSpec
) -> GpuBatch: ...
def resizing_matrix(length: int, resized: int, filter: int) -> Floats:
    """Returns the [resized, length] filter coefficients that `resample` uses for one axis."""

class PixelOps:
    """A batch's pixel operations. `starts` and `offsets` are input and output element offsets."""

    def __init__(
        self,
        pixel_ops: tuple[PixelOp, ...],
        widths: Ints,
        heights: Ints,
        starts: Ints,
        offsets: Ints,
        whole: bool,
        channels: int,
        output_channels: int,
        output_element: int,
        element_size: int,
        pixel_stride: int,
        lut: Bytes,
    ) -> None: ...
    def run(self, pool: ThreadPool, source: Bytes, output: Bytes) -> None: ...
    def plan(self) -> GpuBatch: ...

class Work:
    """A job that can run on either the CPU or the GPU. The kernels need a zeroed output."""

    output_bytes: int
    def run(self, pool: ThreadPool, source: Bytes, output: Bytes) -> None: ...
    def plan(self) -> GpuBatch: ...

class CoordTransforms:
    """Each sample's immutable coordinate transform. See csrc/annotations/coord_transform.h.

    Sample i has the objects `rows[starts[i] : starts[i + 1]]` of the arrays passed in.
    """

    @staticmethod
    def whole(widths: Ints, heights: Ints) -> CoordTransforms: ...
    @staticmethod
    def joined(parts: Sequence[CoordTransforms]) -> CoordTransforms: ...
    def select(self, samples: Ints) -> CoordTransforms: ...
    def cropped(
        self, x: PerSample, y: PerSample, w: PerSample, h: PerSample
    ) -> CoordTransforms: ...
    def resized(self, width: PerSample, height: PerSample) -> CoordTransforms: ...
    def mirrored(self, which: Bools, vertically: bool) -> CoordTransforms: ...
    def warped(
        self, which: Bools | bool, backward: Floats, width: PerSample, height: PerSample
    ) -> CoordTransforms: ...
    def matrices(self) -> Floats: ...
    def are_mirrored(self) -> Bools: ...
    def boxes(
        self, boxes: Float32s, areas: Float32s, relative: Bools, rows: Ints, starts: Ints
    ) -> tuple[Ints, Ints, Float32s, Float32s, Float32s]:
        """Returns the rows, starts, boxes, areas and visible fractions of the remaining objects."""
    def points(self, points: Float32s, origin: float, rows: Ints, starts: Ints) -> Float32s:
        """Transforms keypoints. Those that are unlabeled or cropped out become zeros."""
    def polygons(
        self, words: Words, part_starts: Ints, objects: Ints, rows: Ints, starts: Ints
    ) -> tuple[Float32s, Ints, Ints]:
        """Returns the vertices, each polygon's vertex count and each object's polygon count."""
    def mask_drawing_costs(
        self, words: Words, part_starts: Ints, objects: Ints, rows: Ints, starts: Ints
    ) -> Floats:
        """Returns [2, B]: the columns that a sample's polygons cross, and their bounds' area."""
    def masks(
        self,
        pool: ThreadPool,
        words: Words,
        part_starts: Ints,
        objects: Ints,
        rows: Ints,
        starts: Ints,
    ) -> Work: ...

def box_around_polygons(
    polygons: list[list[float]], width: int, height: int, max_crossings: float
) -> list[int] | None:
    """Returns the covered pixels' left, top, right and bottom, or None past `max_crossings`."""

def decode_rle_string(text: bytes) -> list[int] | None:
    """Decodes COCO's compressed RLE string, or returns None if it is invalid."""

def match_anchors(
    anchors: Float32s,
    boxes: Float32s,
    starts: Ints,
    high: float,
    low: float,
    keeps_best: bool,
    narrow: bool,
) -> Work:
    """See csrc/shared/anchor_job.h for the rules and the output, also of `encode_boxes`."""

def encode_boxes(
    anchors: Float32s,
    boxes: Float32s,
    starts: Ints,
    labels: Ints,
    criteria: float,
    offsets: bool,
    means: Sequence[float],
    stds: Sequence[float],
    background: int,
    narrow: bool,
) -> Work: ...
def park_threads_at_exit() -> None:
    """Keeps threads that are still running from crashing the process as it exits."""

def uniform(key: int, positions: Ints, low: float, span: float) -> Floats: ...
def integers(key: int, positions: Ints, highest: Ints, more: int) -> Ints: ...
def orders(key: int, positions: Ints, count: int) -> Ints: ...
def shares(key: int, positions: Ints, alpha: float, count: int) -> Floats: ...
def random_crops(
    key: int,
    positions: Ints,
    widths: Ints,
    heights: Ints,
    min_scale: float,
    max_scale: float,
    min_ratio: float,
    max_ratio: float,
) -> Ints: ...

erased_boxes = random_crops  # has the same signature

def area_crops(
    key: int,
    positions: Ints,
    widths: Ints,
    heights: Ints,
    min_scale: float,
    max_scale: float,
    min_ratio: float,
    max_ratio: float,
    attempts: int,
) -> Ints: ...
def overlapping_crops(
    key: int,
    positions: Ints,
    widths: Ints,
    heights: Ints,
    boxes: Float32s,
    starts: Ints,
    min_scale: float,
    max_scale: float,
    min_ratio: float,
    max_ratio: float,
    overlaps: Sequence[float],
    trials: int,
) -> Ints: ...
def fit_areas(shares: Floats, ratios: Floats, widths: Ints, heights: Ints, sides: Ints) -> bool:
    """Tries one crop for each sample whose [2, B] `sides` are 0. Returns whether all have one."""

def ssd_crops(
    key: int,
    positions: Ints,
    widths: Ints,
    heights: Ints,
    boxes: Float32s,
    starts: Ints,
    drawn: Sequence[Sequence[tuple[float, float, float]]],
    whole: float,
    width: int,
    height: int,
    attempts: int,
    total: int,
) -> Ints:
    """Samples SSD crops. SsdRule in csrc/runtime/rng.h describes the arguments."""

def load_ffmpeg(path: str) -> int:
    """Finds FFmpeg through a shared object that links to it. Returns libavcodec's version."""

def load_libsndfile(function: int) -> None:
    """Finds the loaded libsndfile, given the address of any of its functions."""

def scan_video(path: bytes, stop: Bytes) -> tuple[int, int, int, bytes] | Problem:
    """Returns a video's frame count, upright width and height and index, or its problem."""

def video_times(index: bytes) -> Floats:
    """Returns each frame's timestamp in seconds."""

def plan_trial_frame(planes: Bytes, spec: OutputSpec) -> GpuBatch:
    """Plans the conversion of one square 4:2:0 frame, for the self-check."""

class VideoEngine:
    """A GPU's hardware video decoding."""

    def open_ffmpeg(self, kind: str, node: str, cuda_stream: int) -> Problem | None:
        """Opens an FFmpeg hardware device, for the videos that NVDEC does not read."""
    def open_nvdec(self, cuda_library: str, video_library: str) -> Problem | None:
        """Opens NVIDIA's engines directly, in the calling thread's CUDA context."""

class IdleReaders:
    """A cache of open video files and decoders that are not in use."""

    def close_files(self) -> None: ...

class Clips:
    times: Floats
    def __init__(self, paths: list[bytes], indexes: list[bytes | Problem], frames: Ints) -> None:
        """`frames` is [clips, length], and each of its rows is non-decreasing."""
    def batch_for(self, spec: OutputSpec, color: int) -> ClipBatch: ...

class ClipBatch:
    """Clips to decode. With `is_sequential`, a decoder stays ready for the frames after a clip."""

    staged_bytes: int
    problems: list[Problem | None]
    by_hardware: list[int]
    has_refused_clips: bool  # whether the engine was unable to decode some clip
    def render(
        self,
        pool: ThreadPool,
        readers: IdleReaders,
        engine: VideoEngine | None,
        is_sequential: bool,
        busy: Bytes,
        output: Bytes,
    ) -> None: ...
    def stage(
        self,
        pool: ThreadPool,
        readers: IdleReaders,
        engine: VideoEngine | None,
        is_sequential: bool,
        busy: Bytes,
        planes: Bytes,
        capacity: int,
    ) -> GpuBatch: ...

def read_audio_files(
    pool: ThreadPool,
    root: bytes,
    names: Bytes,
    starts: Ints,
    indices: Ints,
    segments: Floats,
    memory: Bytes | None,
    busy: Bytes,
) -> tuple[Ints, list[Problem | None], int]:
    """Reads a batch of audio files. _decoders/audio.py describes the arguments and the result."""

def gather_audio(
    clips: Ints, source_bytes: int, channels: int, samples: int, sinc: Float32s, rolloff: float
) -> Work:
    """Plans mixing, resampling and padding. Each row is an AudioClip (csrc/shared/audio_job.h)."""
