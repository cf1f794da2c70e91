"""The `Video` dataset."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from typing_extensions import Unpack

from ... import _C
from ..._arrays import Bytes, Floats, Ints
from ..._checks import one_of
from ..._decoders.video import VideoFiles
from ..._runtime.media_libraries import load_ffmpeg
from ...errors import ArgumentError, Problem
from .._base import AnyTransform, warn_about_bad_samples
from .._discovery.listing import Path, Paths
from .._discovery.probing import ProbeResult, probe
from .._file_list.choices import AUTO, Column, ColumnChoices
from .._file_list.kinds import FileKind
from .._media import ListOptions, Unit
from .clips import ClipDataset, ClipOptions

VIDEOS = FileKind(
    (
        *(b".mp4", b".m4v", b".mov", b".mkv", b".webm", b".avi", b".mpg", b".mpeg", b".ts"),
        *(b".mts", b".m2ts", b".flv", b".wmv", b".ogv", b".3gp", b".mxf", b".y4m", b".gif"),
    ),
    "video",
    "cats/1.mp4",
    unit="frames",
)
_SUMMARY = struct.Struct("<3i")  # frame count, width and height; the packed index follows
_TRIMMED_HINT = " (if the files are already trimmed to their segments, pass start_column=None)"
_TOLERANCE_SECONDS = 5e-4  # Matroska and most list files round times to milliseconds


class Video(ClipDataset):
    """Clips from video files.

    A sample is `(clip, label)`, where `clip` is a uint8 [T, C, H, W] tensor before any transform.
    Frames are rotated upright according to the file's metadata. Each video is indexed when it is
    first used, and the index is cached on disk.

    Args:
        path: a file, a folder, a folder of class folders, a glob pattern, a list of these, or a
            list file. Each line of a list file names a video, and optionally a label, a start and
            an end.
        sequence_length: the number of frames in a clip.
        step: the distance in frames between the starts of consecutive clips. The default is
            `sequence_length`.
        stride: the distance between consecutive frames of a clip.
        transform: a `rocal_torch` transform, which uses the same random parameters for all frames
            of a clip, or any callable that takes a [T, C, H, W] tensor.
        labels: an integer or a class name for each file. By default, labels come from the class
            folders or the list file, or else are -1. It cannot be combined with a list file.
        classes: the class names in label order. The default is the sorted names.
        root: the folder that a list file's paths are relative to. The default is the list's folder.
        unit: "frames" or "seconds", the unit of a list file's starts and ends. The default is the
            unit that the list implies, such as by its header, or else "frames".
        path_column, label_column, start_column, end_column: the columns of a list file, each as a
            name in its header or a position from 0. None means that there is no such column. By
            default they are detected as docs/lists.md describes.
        hardware: whether the GPU's video engines decode clips too, alongside the CPU's threads.
            Videos that no engine supports are decoded only in software.
        random_clip: whether each video is one sample, with a new random start in each epoch. It
            cannot be combined with `step`.
        pad_short: whether a video that is too short for a clip repeats its last frame. Otherwise it
            is left out with a warning, and listed in the attribute `too_short`.
        **options: `shuffle`, `seed`, `shard` and `mode` (except "I;16"), as for `Dataset`.

    Example:
        >>> dataset = rt.datasets.Video("videos", sequence_length=8, stride=2, random_clip=True)
        >>> clip, label = dataset[0]
    """

    gpu_work = "converting frames"
    must_match_to_join = (*ClipDataset.must_match_to_join, "hardware")
    _frame_store: VideoFiles

    def __init__(
        self,
        path: Paths,
        sequence_length: int,
        step: int | None = None,
        stride: int = 1,
        *,
        transform: AnyTransform = None,
        labels: Any = None,
        classes: Sequence[str] | None = None,
        root: Path | None = None,
        unit: Unit | None = None,
        path_column: Column = AUTO,
        label_column: Column = AUTO,
        start_column: Column = AUTO,
        end_column: Column = AUTO,
        hardware: bool = False,
        **options: Unpack[ClipOptions],
    ) -> None:
        if "exif_orientation" in options:
            raise ArgumentError("Videos are always rotated upright. Leave out exif_orientation.")
        super().__init__(sequence_length, step, stride, transform, **options)
        if self.decode_options.is_16_bit:
            raise ArgumentError(
                'VideoFiles are decoded to 8 bits. Pass mode="L" instead of "I;16".'
            )
        self.hardware = one_of("hardware", hardware, (False, True))
        list_options = ListOptions(
            root, unit, ColumnChoices(path_column, label_column, start_column, end_column)
        )
        targets = self._find_recordings(path, VIDEOS, labels, classes, list_options)
        findings = probe(self.paths, ("video", _C.VIDEO_INDEX_VERSION, load_ffmpeg()), _scan)
        self._reject_lengths_as_labels(
            targets, list_options, lambda i: _frame_count(findings[i]), "frames"
        )
        indexes, sizes, spans = self._resolve_segments(findings)
        color, is_sequential = self.decode_options.color, not self.random_clip
        self._frame_store = VideoFiles(
            self.paths, indexes, sizes, color, self.hardware, is_sequential
        )
        if bad := [(row, entry) for row, entry in enumerate(indexes) if isinstance(entry, Problem)]:
            (row, problem), recordings = bad[0], self.recordings
            first = problem.error(recordings.location_of(row), **recordings.location_fields(row))
            warn_about_bad_samples("video", len(bad), len(indexes), first)
        self._cut(spans, targets)

    def stored_sizes(self, threads: int) -> tuple[Ints, Ints]:
        widths, heights = self._frame_store.sizes[self._frame_store.sizes.all(axis=1)].T
        return widths, heights

    def __add__(self, other: Any) -> "Video":  # type: ignore[override]
        joined: Video = self._joined(other)
        store, other_store = self._frame_store, other._frame_store
        indexes, sizes = (
            [*store.indexes, *other_store.indexes],
            np.concatenate([store.sizes, other_store.sizes]),
        )
        joined._frame_store = replace(store, paths=joined.paths, indexes=indexes, sizes=sizes)
        return joined

    def _resolve_segments(
        self, findings: list[ProbeResult]
    ) -> tuple[list[ProbeResult], Ints, Ints]:
        """Returns each recording's index or problem, its frame size, and its span of frames."""
        sizes, spans = np.zeros((2, len(findings), 2), np.int64)
        indexes, segments = list(findings), self.recordings.segments.tolist()
        rows_of = defaultdict[bytes, list[int]](list)
        for row, finding in enumerate(findings):
            if isinstance(finding, bytes):
                rows_of[finding].append(row)
        for finding, rows in rows_of.items():
            frames, *size = _SUMMARY.unpack_from(finding)
            index, times, sizes[rows] = finding[_SUMMARY.size :], None, size
            for row in rows:
                start, end, in_seconds = segments[row]
                if in_seconds and (start or end):
                    times = _frame_times(index) if times is None else times
                    span = _frames_between(times, start, end)
                else:
                    span = _checked_span(frames, int(start), int(end) or frames)
                indexes[row], spans[row] = (span, 0) if isinstance(span, Problem) else (index, span)
        return indexes, sizes, spans


def _scan(path: bytes, stop: Bytes) -> ProbeResult:
    """Indexes a video for `probe`, which caches the result."""
    result = _C.scan_video(path, stop)
    return result if isinstance(result, Problem) else _SUMMARY.pack(*result[:3]) + result[3]


def _frame_count(finding: ProbeResult) -> int:
    return 0 if isinstance(finding, Problem) else int(_SUMMARY.unpack_from(finding)[0])


def _bad_segment(text: str) -> Problem:
    return Problem("bad_segment", text)


def _checked_span(frames: int, start: int, end: int) -> tuple[int, int] | Problem:
    if start >= frames or end > frames:
        return _bad_segment(
            f"has {frames} frames, but the segment is from {start} up to {end}{_TRIMMED_HINT}"
        )
    return (start, end) if start < end else _bad_segment(f"has no frame from {start} up to {end}")


def _frame_times(index: bytes) -> Floats:
    """Returns each frame's time since the first, or an empty array if the times ever decrease."""
    times = _C.video_times(index)
    return times - times[0] if (np.diff(times) >= 0).all() else times[:0]


def _frames_between(times: Floats, start: float, end: float) -> tuple[int, int] | Problem:
    """Converts a segment in seconds to a span of frames. An `end` of 0 means the video's end."""
    if not len(times):
        return _bad_segment(
            "has timestamps that go backward, as in concatenated files, so its segments must be "
            "given in frames"
        )
    frame_duration = times[-1] / max(len(times) - 1, 1)
    if max(start, end) > times[-1] + 2 * frame_duration + _TOLERANCE_SECONDS:
        return _bad_segment(
            f"lasts {times[-1] + frame_duration:.3f} s, but the segment reaches {max(start, end)} s"
            f"{_TRIMMED_HINT}"
        )
    first, stop = times.searchsorted(
        [start - _TOLERANCE_SECONDS, (end or np.inf) - _TOLERANCE_SECONDS]
    ).tolist()
    if first >= stop:
        return _bad_segment(f"has no frame from {start} s up to {f'{end} s' if end else 'its end'}")
    return first, stop
