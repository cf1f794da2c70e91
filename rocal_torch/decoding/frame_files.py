"""Clips whose frames are image files."""

import numpy as np

from ..values.arrays import Floats, Ints
from ..values.colour import Appearance
from .clips import ClipPlaces, ClipSamples
from .encoded import EncodedImages
from .samples import Naming
from .stores import FileStore
from .workspace import Workspace


class FrameFileSamples(ClipSamples):
    """Video i has the files from number `firsts[i]` on."""

    def __init__(
        self,
        store: FileStore,
        firsts: Ints,
        appearance: Appearance,
        frame_rate: float,
        naming: Naming,
        indices: Ints,
        workspace: Workspace,
        places: ClipPlaces,
        offsets: Ints,
    ) -> None:
        super().__init__(naming, indices, workspace, places, offsets)
        self.store, self.appearance = store, appearance
        self._firsts, self._frame_rate = firsts, frame_rate

    def open(self, frames: Ints) -> tuple[EncodedImages, Floats]:
        files = _Frames(self, (self._firsts[self.places.videos, None] + frames).ravel())
        sizes = np.stack([files.widths, files.heights], axis=1).reshape(*frames.shape, 2)
        for clip, frame in np.argwhere((sizes != sizes[:, :1]).any(axis=2)).tolist():
            if (first := clip * frames.shape[1]) not in files.problems:
                found = "is {} x {}, unlike the clip's first, which is {} x {}"
                problem = found.format(*sizes[clip, frame], *sizes[clip, 0])
                files.problems.setdefault(first + frame, problem)
        files.raise_problems()
        return files, frames / self._frame_rate


class _Frames(EncodedImages):
    """A frame's problem is its clip's."""

    def __init__(self, clips: FrameFileSamples, files: Ints) -> None:
        super().__init__(clips.store, files, clips.workspace, clips.appearance)
        self._clips = clips

    def raise_problems(self) -> None:
        for frame, why in sorted(self.problems.items()):
            problem = f"has the frame {self.place_of(frame)}, which {why}"
            self._clips.problems.setdefault(frame // len(self._clips.offsets), problem)
        self._clips.raise_problems()
