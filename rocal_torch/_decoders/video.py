"""Decodes frames from video files. Decoding is lazy: it waits until the crops are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from .. import _C
from .._arrays import Floats, Ints
from .._core.clips import RawClipBatch
from .._core.images.lazy import DecodingSource
from .._core.specs.color import Color
from .._core.specs.output_spec import OutputSpec
from .._core.workspace import Workspace
from .._io.paths import PathTable
from .._log import warn_once
from .._runtime.media_libraries import load_ffmpeg, video_engine
from ..errors import Problem


@dataclass(frozen=True)
class VideoFiles:
    """The `FrameStore` for video files."""

    paths: PathTable
    indexes: Sequence[bytes | Problem]  # each video's packed index, or why it has none
    sizes: Ints  # [videos, 2]: width and height after rotation
    color: Color
    hardware: bool
    is_sequential: bool  # whether the frames after a clip are likely to be requested next

    def known_problem(self, video: int) -> Problem | None:
        return index if isinstance(index := self.indexes[video], Problem) else None

    def open(self, samples: RawClipBatch, frames: Ints) -> tuple["VideoFrames", Floats]:
        load_ffmpeg()
        videos = samples.positions.videos.tolist()
        paths, indexes = [self.paths.encoded(i) for i in videos], [self.indexes[i] for i in videos]
        with samples.workspace.report.during("read"):
            clips = _C.Clips(paths, indexes, frames)
        widths, heights = np.ascontiguousarray(self.sizes[videos].repeat(frames.shape[1], 0).T)
        return VideoFrames(self, samples, frames, clips, widths, heights), clips.times


@dataclass(frozen=True)
class VideoFrames(DecodingSource):
    """The frames of a batch of clips, as B * T images that are decoded when they are rendered."""

    videos: VideoFiles
    samples: RawClipBatch
    frames: Ints  # [B, T] frame numbers
    clips: _C.Clips
    widths: Ints
    heights: Ints
    dtype = torch.uint8

    @property
    def channels(self) -> int:
        return self.videos.color.channels

    @property
    def workspace(self) -> Workspace:
        return self.samples.workspace

    def part(self, samples: Ints) -> "VideoFrames":
        length = self.frames.shape[1]
        clips = samples[::length] // length
        return self.videos.open(self.samples.part(clips), self.frames[clips])[0]

    def render(self, spec: OutputSpec) -> torch.Tensor:
        samples, videos, workspace = self.samples, self.videos, self.workspace
        report = workspace.report
        engine = video_engine(workspace.device) if videos.hardware else None
        with report.during("decode"):
            batch = self.clips.batch_for(spec.native(), videos.color)
            busy = report.watch(len(samples.indices), samples.location_of)
            arguments = (workspace.pool, workspace.readers, engine, videos.is_sequential, busy)
            if workspace.gpu:
                report.bytes += batch.staged_bytes
                planes = workspace.arena.take(batch.staged_bytes)
                gpu_batch = batch.stage(*arguments, planes, capacity := workspace.gpu.capacity)
            else:
                batch.render(*arguments, host_output := workspace.host_output(spec.bytes))
        samples.problems = {i: problem for i, problem in enumerate(batch.problems) if problem}
        samples.raise_problems()
        self._report_decoders(batch)
        if not workspace.gpu:
            return workspace.to_device(spec.tensor_of(host_output))
        with report.during("gpu"):
            workspace.submit(gpu_batch, output := spec.new_tensor(workspace.device), capacity)
            workspace.wait()
        return output

    def _report_decoders(self, batch: _C.ClipBatch) -> None:
        """Records which decoder handled the clips, and warns if the hardware refused some."""
        by_hardware = sum(batch.by_hardware)
        in_software = len(self.samples.indices) - by_hardware
        self.workspace.report.decoders.update(hardware=by_hardware, ffmpeg=in_software)
        if batch.has_refused_clips:
            warn_once(
                "some videos are decoded only in software, because the GPU's video engine does not "
                "take their codec, pixel format or size, or finds them damaged."
            )
