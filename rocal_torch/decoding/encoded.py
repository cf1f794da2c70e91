"""A batch of image files in memory: their sizes are known, and no pixel has been decoded."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from ..native import _host
from ..values.arrays import Bytes, Ints
from ..values.colour import Colour
from ..values.errors import BadRecordError
from ..values.paths import PathTable
from . import pillow
from .targets import Targets
from .workspace import Workspace

Files = PathTable | list[bytes]

_USUAL_FILE_BYTES = 128 << 10


class EncodedImages:
    """Reads `files[indices]`. They are valid until the workspace reads again.

    A sample that turns out bad, now or when it is rendered, is listed in `problems`.
    """

    dtype = torch.uint8

    def __init__(
        self, files: Files, indices: Ints, workspace: Workspace, colour: Colour = Colour.RGB
    ) -> None:
        self.colour, self.channels = colour, colour.channels
        self.workspace = workspace
        self.indices = indices
        self.problems: dict[int, str] = {}
        self._files = files
        self._rows = np.arange(len(indices), dtype=np.int64)
        self._eighths = np.full(len(indices), 8, np.int64)
        with workspace.report.during("read"):
            self._read()
            self.widths, self.heights = self._records.widths(), self._records.heights()
            self._each_for_pillow(self._measure_with_pillow)
        self._stored_sizes = self.widths, self.heights  # by row

    @property
    def is_scaled(self) -> bool:
        return bool((self._eighths != 8).any())

    def scaled(self, eighths: Ints) -> "EncodedImages":
        """The same files, with the same `problems`, to be decoded at 1/8 to 16/8 of their size."""
        scaled = copy.copy(self)
        scaled._eighths = eighths
        scaled.widths, scaled.heights = (
            -(-lengths[self._rows] * eighths // 8) for lengths in self._stored_sizes
        )
        return scaled

    def select(self, samples: Ints) -> "EncodedImages":
        chosen = copy.copy(self)
        chosen.indices, chosen._rows = self.indices[samples], self._rows[samples]
        chosen.widths, chosen.heights = self.widths[samples], self.heights[samples]
        chosen._eighths, chosen.problems = self._eighths[samples], {}
        return chosen

    def name_of(self, sample: int) -> str:
        index = int(self.indices[sample])
        return self._files[index] if isinstance(self._files, PathTable) else f"image {index}"

    def describe_problem(self, sample: int) -> str:
        return f"{self.name_of(sample)} (sample {self.indices[sample]}) {self.problems[sample]}"

    def raise_problems(self) -> None:
        if self.problems:
            raise BadRecordError(
                f"{self.describe_problem(min(self.problems))}. Replace or remove the file, "
                'or pass on_error="skip" to rocal_torch.DataLoader.'
            )

    def render(self, targets: Targets) -> torch.Tensor:
        workspace = self.workspace
        with workspace.report.during("decode"):
            staged = self._routes() == _host.KERNELS
            if staged.any():
                output = self._render_on_gpu(targets, (~staged).nonzero()[0])
            else:
                output = workspace.deliver(targets.tensor_of(self._render_on_cpu(targets)))
        self.raise_problems()
        return output

    def _read(self) -> None:
        workspace, count = self.workspace, len(self.indices)
        for_gpu = workspace.gpu is not None
        needed = workspace.file_bytes or count * _USUAL_FILE_BYTES
        while True:
            self._arena = workspace.arena.take(needed)
            rest = (self.indices, for_gpu, self._arena, workspace.report.watch(count, self.name_of))
            if isinstance(files := self._files, PathTable):
                self._records = _host.read_files(
                    workspace.pool, files.root, files.names, files.starts, *rest
                )
            else:
                self._records = _host.read_memory(workspace.pool, files, *rest)
            needed = self._records.wanted
            if needed <= len(self._arena):
                break
        workspace.file_bytes = needed
        workspace.report.bytes += needed + self._records.outside_arena

    def _routes(self) -> Ints:
        return self._records.routes()[self._rows]

    def _render_on_gpu(self, targets: Targets, for_cpu: Ints) -> torch.Tensor:
        workspace = self.workspace
        assert workspace.gpu is not None
        output = targets.new_tensor(workspace.device)
        decoding = (self._rows, self._eighths, self.colour)
        planned = self._records.plan(*decoding, targets.native(), workspace.gpu.capacity)
        tables = workspace.submit(planned, output)
        if len(for_cpu):
            self._fill_in(self.select(for_cpu), for_cpu, targets, output)
        with workspace.report.during("gpu"):
            workspace.wait()
        refused = np.array(planned.refused(tables), np.int64)
        workspace.report.decoders["gpu"] += len(self.indices) - len(for_cpu) - len(refused)
        if len(refused):
            self._decode_again(refused, targets, output)
        return output

    def _decode_again(self, samples: Ints, targets: Targets, output: torch.Tensor) -> None:
        """Staging has changed the bytes of these samples, so the CPU reads them anew."""
        on_cpu = replace(self.workspace, gpu=None, lasting=False)
        again = EncodedImages(self._files, self.indices[samples], on_cpu, self.colour)
        again = again.scaled(self._eighths[samples])
        resized = (again.widths != self.widths[samples]) | (again.heights != self.heights[samples])
        for sample in np.flatnonzero(resized).tolist():
            again.problems.setdefault(sample, "changed while it was being read")
        self._fill_in(again, samples, targets, output)

    def _fill_in(
        self, part: "EncodedImages", samples: Ints, targets: Targets, output: torch.Tensor
    ) -> None:
        """Renders `part` on the CPU, into the places of `samples` on the GPU."""
        if not part.problems:
            own_targets = targets.select(samples)
            pixels = torch.from_numpy(part._render_on_cpu(own_targets))
            for i, sample in enumerate(samples.tolist()):
                made = pixels[own_targets.bytes_of(i)]
                output.view(torch.uint8)[targets.bytes_of(sample)].copy_(made, non_blocking=True)
            with self.workspace.report.during("gpu"):
                self.workspace.wait()
        self.problems.update({int(samples[i]): why for i, why in part.problems.items()})

    def _render_on_cpu(self, targets: Targets) -> Bytes:
        workspace, count = self.workspace, len(self.indices)
        output = workspace.host_output(targets.bytes)
        busy = workspace.report.watch(count, self.name_of)
        decoding = (self._rows, self._eighths, self.colour)
        self._records.decode(workspace.pool, *decoding, targets.native(), output, busy)

        def render_with_pillow(sample: int, data: bytes) -> None:
            one = np.array([sample])
            width, height = self.widths[one], self.heights[one]
            stored_width, stored_height = (int(n[self._rows[sample]]) for n in self._stored_sizes)
            size, scaled = (stored_width, stored_height), (int(width[0]), int(height[0]))
            pixels = pillow.decode(data, size, self.colour, scaled)
            place = output[targets.bytes_of(sample)]
            this_thread = _host.ThreadPool(0)
            _host.resample(this_thread, pixels, width, height, targets.select(one).native(), place)

        by_pillow = self._each_for_pillow(render_with_pillow)
        workspace.report.decoders.update(libjpeg=count - by_pillow, pillow=by_pillow)
        return output

    def _measure_with_pillow(self, sample: int, data: bytes) -> None:
        self.widths[sample], self.heights[sample] = pillow.size_of(data)

    def _each_for_pillow(self, work: Callable[[int, bytes], None]) -> int:
        """Notes native code's failures, gives `work` what it left to Pillow, and counts those."""
        routes = self._routes()
        if routes.max() < _host.PILLOW:
            return 0
        for sample in np.flatnonzero(routes == _host.FAILED).tolist():
            self.problems[sample] = self._records.problem(self._rows[sample])
        samples = np.flatnonzero(routes == _host.PILLOW).tolist()

        def guarded(i: int) -> None:
            try:
                work(samples[i], self._records.data(self._rows[samples[i]]))
            except pillow.Undecodable as problem:
                self.problems[samples[i]] = str(problem)

        busy = self.workspace.report.watch(len(samples), lambda i: self.name_of(samples[i]))
        self.workspace.pool.call_each(guarded, busy)
        return len(samples)
