"""A batch of sound files, decoded into one block of memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ..native import _host
from ..native.draws import Draws
from ..native.media import load_sound_libraries
from ..values.arrays import Bytes, Floats, Ints
from ..values.errors import ArgumentError
from ..values.labels import Labels
from ..values.paths import PathTable
from .batch import Transformed
from .chain import Chain, relabelled, run_on_sounds
from .gathering import Sinc, SoundLayout, gathered_sound
from .padded import Padded
from .samples import Naming, Samples
from .sounds import Sounds
from .workspace import Workspace

_DECODERS = ("libsndfile", "ffmpeg", "flac")  # as csrc/media/sound_file.h numbers them
_USUAL_CLIP_BYTES = 512 << 10
_SAMPLES_IN_CACHE = 1 << 17


class Decoded(NamedTuple):
    starts: Ints
    frames: Ints
    channels: Ints
    rates: Ints
    sample_bytes: Ints
    decoders: Ints


@dataclass(frozen=True)
class SoundFiles:
    paths: PathTable
    stretches: Floats  # [files, 3]: start, end, and whether those are seconds

    def read(
        self, indices: Ints, pool: _host.ThreadPool, memory: Bytes | None, busy: Bytes
    ) -> tuple[Decoded, list[str], int]:
        """Also each file's problem, and the memory that they need. With none, it only measures."""
        load_sound_libraries()
        files = (*self.paths.native, indices, self.stretches[indices])
        columns, problems, needed = _host.read_sounds(pool, *files, memory, busy)
        return Decoded(*columns), problems, needed


class Delivery(NamedTuple):
    sample_rate: int | None
    downmix: bool
    usual_rate: int


class SoundSamples(Samples):
    """They are valid until the workspace reads again."""

    main_field = "audio"

    def __init__(
        self,
        files: SoundFiles,
        delivery: Delivery,
        naming: Naming,
        indices: Ints,
        workspace: Workspace,
    ) -> None:
        super().__init__(naming, indices, workspace)
        self._delivery, report = delivery, workspace.report
        needed = workspace.file_bytes or len(indices) * _USUAL_CLIP_BYTES
        with report.during("decode"):
            while True:
                memory, busy = (
                    workspace.arena.take(needed),
                    report.watch(len(indices), self.place_of),
                )
                self._decoded, problems, needed = files.read(indices, workspace.pool, memory, busy)
                if needed <= len(memory):
                    break
        self._memory, workspace.file_bytes = memory[:needed], needed
        report.bytes += needed
        self.problems = {i: why for i, why in enumerate(problems) if why}
        self.widths, self.heights = self._decoded.frames, self._decoded.channels

    def select(self, samples: Ints) -> "SoundSamples":
        chosen = super().select(samples)
        chosen._decoded = Decoded(*(column[samples] for column in self._decoded))
        return chosen

    def transformed(self, chain: Chain, draws: Draws, labels: Labels) -> Sounds:
        workspace, (sample_rate, downmix, usual_rate) = self.workspace, self._delivery
        starts, frames, channels, rates, sample_bytes, decoders = self._decoded
        if not downmix and (odd := channels != channels[0]).any():
            i = int(odd.argmax())
            raise ArgumentError(
                f"A batch's clips must have one number of channels, but {self.place_of(0)} has "
                f"{channels[0]} and {self.place_of(i)} has {channels[i]}. Give Audio downmix=True."
            )
        workspace.report.decoders.update(_DECODERS[number] for number in decoders.tolist())
        layout = SoundLayout(starts, frames, channels, 1, sample_bytes, channels if downmix else 1)
        new_rates = np.full_like(rates, sample_rate) if sample_rate else rates.copy()
        with workspace.report.during("transform"), torch.no_grad():
            source, count = torch.from_numpy(self._memory), 1 if downmix else int(channels[0])
            means = (Sinc(), workspace, self.place_of)
            gathered = gathered_sound(source, layout, count, (rates, new_rates), *means)
            sounds = Sounds(*gathered, new_rates, workspace, self.place_of, None, False, usual_rate)
            workspace.report.passes = [[], *([number] for number in range(len(chain)))]
            sounds = _run(chain, sounds, draws)
        return replace(sounds, labels=relabelled(chain, labels, self.place_of))

    def untransformed(self, draws: Draws) -> Padded:
        """Each as [samples, channels]."""

        def made(samples: Ints) -> Sounds:
            return self.select(samples).transformed((), draws, Labels(samples))

        kinds = self._decoded.channels * (not self._delivery.downmix)
        return Padded.of_groups(kinds, made, self.place_of).permuted((1, 0))

    def own_fields(self, made: Transformed, wanted: Sequence[str]) -> dict[str, Any]:
        assert isinstance(made, Sounds)
        if "sample_rates" not in wanted and (odd := made.rates != made.usual_rate).any():
            i = int(odd.argmax())
            raise ArgumentError(
                f"The clips have mixed sample rates: {self.place_of(i)} comes at {made.rates[i]} Hz"
                + (f", and others at {made.usual_rate} Hz" if made.usual_rate else "")
                + '. Give Audio a sample_rate, or ask the loader for the field "sample_rates".'
            )
        return {"lengths": made.lengths, "sample_rates": made.rates}


def _run(chain: Chain, sounds: Sounds, draws: Draws) -> Sounds:
    """The CPU is several times as fast on a few clips at a time, which stay in its cache."""
    if sounds.workspace.device.type != "cpu" or not (chain and all(one.pure for one in chain)):
        return run_on_sounds(chain, sounds, draws)
    groups = np.cumsum(sounds.lengths) // _SAMPLES_IN_CACHE
    return sounds.in_groups(groups, lambda part, own: run_on_sounds(chain, part, draws.select(own)))
