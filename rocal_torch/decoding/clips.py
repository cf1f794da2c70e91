"""Clips: to the transforms, their frames are images that draw alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from ..native.draws import Draws
from ..values.arrays import Floats, Ints
from ..values.labels import Labels
from .batch import Batch, Timing, Transformed
from .chain import Chain, run_chain
from .images import Images, Source
from .samples import Naming, Samples
from .workspace import Workspace

_CHOOSING_THE_CLIP = -2  # no operation has this number


@dataclass(frozen=True)
class Clips:
    """A batch of frames, seen clip by clip."""

    frames: Batch

    @property
    def labels(self) -> Labels | None:
        return self.frames.labels and self.frames.labels.select(self._firsts)

    @property
    def views(self) -> Sequence["Clips"]:
        return [Clips(view) for view in self.frames.views]

    def tensor(self, channels_last: bool = False) -> torch.Tensor:
        """[B, T, C, H, W]."""
        return torch.unflatten(self.frames.tensor(channels_last), 0, (-1, self.frames.clip_length))

    def samples(self, channels_last: bool = False) -> list[torch.Tensor]:
        return self.frames.clips(channels_last)

    def unpadded_sizes(self) -> Ints:
        return self.frames.unpadded_sizes()[self._firsts]

    @property
    def _firsts(self) -> Ints:
        return np.arange(0, len(self.frames), self.frames.clip_length)


class ClipPlaces(NamedTuple):
    """Where each clip may lie in its video, by frame numbers."""

    videos: Ints
    earliest: Ints  # for its start
    latest: Ints
    last_frames: Ints  # a clip that is too long repeats that one

    def select(self, samples: Ints) -> "ClipPlaces":
        return ClipPlaces(*(column[samples] for column in self))


class Footage(Protocol):
    """Where frames lie: in video files, or in a file each."""

    def known_problem(self, video: int) -> str:
        """Why its clips fail without being read."""
        return ""

    def open(self, samples: "ClipSamples", frames: Ints) -> tuple[Source, Floats]:
        """The frames with these [B, T] numbers, and their times in seconds."""


class ClipSamples(Samples):
    """Nothing is read until the draws have said which frames."""

    def __init__(
        self,
        footage: Footage,
        naming: Naming,
        indices: Ints,
        workspace: Workspace,
        places: ClipPlaces,
        offsets: Ints,
    ) -> None:
        super().__init__(naming, indices, workspace)
        self._footage, self.places, self.offsets = footage, places, offsets
        self.widths = self.heights = self._starts = np.zeros(len(indices), np.int64)
        problems = map(footage.known_problem, places.videos.tolist())
        self.problems = {i: why for i, why in enumerate(problems) if why}

    def select(self, samples: Ints) -> "ClipSamples":
        chosen = super().select(samples)
        chosen.places = self.places.select(samples)
        return chosen

    def untransformed(self, draws: Draws) -> Batch:
        _, earliest, latest, last_frames = self.places
        self._starts = earliest + draws.for_operation(_CHOOSING_THE_CLIP).integers(
            latest - earliest
        )
        source, seconds = self._footage.open(
            self, np.minimum(self._starts[:, None] + self.offsets, last_frames[:, None])
        )
        length = len(self.offsets)
        self.widths, self.heights = source.widths[::length], source.heights[::length]
        return Batch(Images.of(source)).timed(Timing(length, seconds, self.place_of))

    def transformed(self, chain: Chain, draws: Draws, labels: Labels) -> Clips:
        labels = labels.select(np.arange(len(self.indices)).repeat(len(self.offsets)))
        return Clips(run_chain(chain, replace(self.untransformed(draws), labels=labels), draws))

    def own_fields(self, made: Transformed, wanted: Sequence[str]) -> dict[str, Any]:
        assert isinstance(made, Clips) and made.frames.timing
        return {"start_frames": self._starts, "timestamps": made.frames.timing.seconds}
