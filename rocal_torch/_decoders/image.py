"""A batch of fetched images, which are decoded only once the transforms have chosen their crops.

Native code picks each image's decoder (csrc/decode/decoder.h), and Pillow is the fallback.
"""

import copy
import functools
import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from .. import _C
from .._arrays import Bools, Bytes, Ints
from .._core.annotations.batch import Annotations
from .._core.annotations.objects import Objects
from .._core.batch import Batch
from .._core.images.lazy import DecodingSource, Images
from .._core.labels import Labels
from .._core.operations.base import Chain
from .._core.operations.run import run_chain
from .._core.raw_batch import RawBatch
from .._core.rng import BatchRng
from .._core.specs.color import DecodeOptions
from .._core.specs.output_spec import OutputSpec
from .._core.workspace import Workspace
from .._io.byte_sources import ByteSource
from .._log import warn_once
from ..errors import Problem, Undecodable
from . import pillow
from .sixteen_bit import SixteenBitOutput

_REVERSING_X_AND_Y = (2, 3, 6, 7), (3, 4, 7, 8)  # the EXIF orientations that flip each axis
_warned_about_orientation: weakref.WeakSet[Objects] = weakref.WeakSet()


@functools.lru_cache(8)
def _all_rows_unscaled(count: int) -> tuple[Ints, Ints]:
    return np.arange(count, dtype=np.int64), np.full(count, 8, np.int64)


class EncodedImages(RawBatch, DecodingSource):
    """Images whose sizes are known but whose pixels have not been decoded.

    The constructor reads them into the workspace's arena, so they are valid only until the
    workspace reads another batch. A *row* is a position in the batch as it was read, and a
    *sample* is a position in this object, which `select` may have reduced to a subset.
    """

    respects_pixel_limit = True  # whether Pillow's MAX_IMAGE_PIXELS applies

    def __init__(
        self,
        source: ByteSource,
        indices: Ints,
        workspace: Workspace,
        options: DecodeOptions,
        objects: Objects | None = None,
    ) -> None:
        super().__init__(source, indices, workspace)
        self._source, self._options, self._objects = source, options, objects
        self.channels = options.color.channels
        self.dtype = torch.uint16 if options.is_16_bit else torch.uint8
        self._rows, self._scale_num = _all_rows_unscaled(len(indices))
        with workspace.report.during("read"):
            self._read()
            self.widths, self.heights = self._records.widths, self._records.heights
            self._each_for_pillow(self._measure_with_pillow)
        if self.respects_pixel_limit and pillow.warns_about(self._records.max_pixels):
            self._warn_about_sizes()
        self._stored_sizes = self.widths, self.heights  # by row
        if objects is not None:
            self._check_sizes(objects.records.sizes[indices])
            if (tags := self._records.orientations()).max() > 1:
                self._warn_about_orientation(int(tags.argmax()))
            self.problems |= objects.records.problems_of(indices)

    @property
    def is_scaled(self) -> bool:
        return bool((self._scale_num != 8).any())

    def scaled(self, scale_num: Ints) -> "EncodedImages":
        """Returns a copy that decodes at `scale_num` / 8 of the size, and shares `problems`."""
        scaled = copy.copy(self)
        scaled._scale_num = scale_num
        scaled.widths, scaled.heights = (
            -(-lengths[self._rows] * scale_num // 8) for lengths in self._stored_sizes
        )
        return scaled

    def select(self, samples: Ints) -> "EncodedImages":
        subset = super().select(samples)
        subset._rows, subset._scale_num = self._rows[samples], self._scale_num[samples]
        return subset

    def as_batch(self, labels: Labels | None = None) -> Batch:
        if self._objects is None:
            return Batch(Images.of(self), self.location_of, labels)
        annotations = Annotations.of(self._objects, self.indices)
        return Batch(
            self.images_with_coord_transforms(), self.location_of, labels, annotations=annotations
        )

    def images_with_coord_transforms(self) -> Images:
        """Returns lazy images, which track coordinates if the dataset has annotations."""
        if self._objects is None:
            return Images.of(self)
        widths, heights = (lengths[self._rows] for lengths in self._stored_sizes)
        coord_transforms = _C.CoordTransforms.whole(widths, heights)
        if self.is_scaled:
            stored, sizes = np.array([widths, heights]), np.array([self.widths, self.heights])
            # Scaling in blocks may leave the last stored row and column partly empty. If the
            # orientation reverses an axis, that gap comes first and shifts the image.
            in_blocks = self._records.scales_in_blocks()[self._rows]
            scales = np.where(in_blocks, 8 / self._scale_num, stored / sizes)
            tags = self._records.orientations()[self._rows] * self._options.upright
            is_reversed = [np.isin(tags, reversing) for reversing in _REVERSING_X_AND_Y]
            backward = np.tile(np.eye(3), (len(widths), 1, 1))
            backward[:, [0, 1], [0, 1]] = scales.T
            backward[:, :2, 2] = (is_reversed * (stored - scales * sizes)).T
            coord_transforms = coord_transforms.warped(True, backward, self.widths, self.heights)
        return replace(Images.of(self), coord_transforms=coord_transforms)

    def location_of(self, sample: int) -> str:
        location = super().location_of(sample)
        if self._objects:
            location += self._objects.origin_of(self.indices[sample])
        return location

    def transformed(self, chain: Chain, rng: BatchRng, labels: Labels) -> Batch:
        return run_chain(chain, self.as_batch(labels), rng)

    def untransformed(self, rng: BatchRng) -> Batch:
        return self.as_batch()

    def render(self, spec: OutputSpec) -> torch.Tensor:
        workspace = self.workspace
        with workspace.report.during("decode"):
            if self._options.is_16_bit:
                output = self._render_16_bits(spec)
            elif (on_gpu := self._render_on_gpu(spec)) is not None:
                output = on_gpu
            else:
                output = workspace.to_device(spec.tensor_of(self._render_on_cpu(spec)))
        self.raise_problems()
        return output

    def _read(self) -> None:
        """Fetches each sample once, and parses its header."""
        workspace, indices, options = self.workspace, self.indices, self._options
        pool = workspace.pool
        read_options = _C.ReadOptions(
            workspace.gpu is not None and not options.is_16_bit,
            options.upright,
            options.color,
            self._objects is not None,
            pillow.must_be_complete(options),
            pillow.accepts_truncated(),
            pillow.max_pixels() if self.respects_pixel_limit else _C.MAX_PIXELS,
            options.plain_pillow,
        )
        busy = workspace.report.watch(len(indices), self.location_of)
        self.naming = self._source = source = self._source.prefetch(indices, pool, busy)
        arena = workspace.arena.take(workspace.file_bytes or source.estimate_bytes(indices))
        records = _C.EncodedBatch.read(pool, source.native(indices), arena, busy, read_options)
        self._records = records
        if records.failures:
            source.retry(indices, np.flatnonzero(records.has_failed()), pool, self._reread)
        workspace.file_bytes = needed = records.wanted
        workspace.report.bytes += needed + records.outside_arena
        if needed > len(arena):  # the GPU uploads the batch as one range of pinned memory
            records.move_to(pool, workspace.arena.take(needed))
        if options.is_16_bit:
            records.leave_to_pillow()
        elif not records.are_all_native():
            pillow.use_processes(records, pool, busy)

    def _reread(self, rows: Ints) -> Ints:
        """Returns the rows that still fail."""
        busy = self.workspace.report.watch(len(rows), lambda i: self.location_of(int(rows[i])))
        source = self._source.native(self.indices[rows])
        self._records.reread(self.workspace.pool, source, rows, busy)
        return rows[self._records.has_failed()[rows]]

    def _check_sizes(self, stated: Ints) -> None:
        """Marks the images whose size differs from the (height, width) in their annotations."""
        heights, widths = stated.T
        differ = (
            (heights > 0) & (widths > 0) & ((heights != self.heights) | (widths != self.widths))
        )
        for i in np.flatnonzero(differ).tolist():
            actual, expected = (self.widths[i], self.heights[i]), (widths[i], heights[i])
            fix = f". If its EXIF tag rotates it, pass exif_orientation={not self._options.upright}"
            text = "is {} x {}, but its annotations are for {} x {}".format(*actual, *expected)
            text += fix * bool(actual == expected[::-1])
            self.problems.setdefault(i, Problem("bad_annotations", text))

    def _warn_about_sizes(self) -> None:
        """Pillow warns about the large images that it opens, and this does so for the others."""
        records = self._records
        for sample in self._samples_where(~(records.needs_pillow() | records.has_failed())):
            try:
                if pillow.warns_about(self.widths[sample] * self.heights[sample]):
                    pillow.warn_about_size()
            except Undecodable as error:
                self.problems[sample] = error.problem

    def _warn_about_orientation(self, sample: int, is_applied: bool = False) -> None:
        """Warns once per dataset: only some annotation tools apply the tag, and none record it."""
        if (
            self._objects is None
            or self._options.upright
            or self._objects in _warned_about_orientation
        ):
            return
        _warned_about_orientation.add(self._objects)
        if is_applied:
            how = "Pillow always applies in this format. If such images were annotated as they are "
            how += "stored, remove their tags. Otherwise"
        else:
            how = "is ignored. If such images were annotated upright"
        warn_once(
            f"{self.location_of(sample)} has an EXIF orientation, which {how}, pass "
            "exif_orientation=True."
        )

    def _samples_where(self, row_flags: Bools) -> list[int]:
        samples: list[int] = np.flatnonzero(row_flags[self._rows]).tolist()
        return samples

    def _render_16_bits(self, spec: OutputSpec) -> torch.Tensor:
        for sample in self._samples_where(self._records.is_raw()):
            text = 'holds raw 8-bit pixels, but mode="I;16" reads image files'
            self.problems[sample] = Problem("unsupported", text)
        output = SixteenBitOutput(spec, self.workspace)
        count = self._each_for_pillow(
            lambda i, data: output.add(i, self._decode_with_pillow(i, data))
        )
        self.workspace.report.decoders.update(pillow=count)
        return output.finish()

    def _render_on_gpu(self, spec: OutputSpec) -> torch.Tensor | None:
        """Returns None if there is no GPU, or if it can do nothing for any of the images."""
        workspace, records = self.workspace, self._records
        if workspace.gpu is None:
            return None
        decoding = (self._rows, self._scale_num, self._options.color, spec.native())
        for_cpu, raw = records.partition_by_decoder(self._rows, self._scale_num)
        by_kernels = len(self.indices) - len(for_cpu) - raw
        capacity = workspace.gpu.capacity
        planned = records.plan(*decoding, capacity)
        if len(for_cpu):
            decoded = self._decode_regions(records.regions(*decoding), planned, capacity)
            for_cpu = np.setdiff1d(for_cpu, decoded)
        if len(for_cpu) == len(self.indices):
            return None
        tables = workspace.submit(planned, output := spec.new_tensor(workspace.device), capacity)
        if len(for_cpu):
            self._fill_in(self.select(for_cpu), for_cpu, spec, output)
        with workspace.report.during("gpu"):
            workspace.wait()
        refused = np.array(planned.refused(tables), np.int64)
        workspace.report.decoders.update(gpu=by_kernels - len(refused), raw=raw)
        if len(refused):
            self._decode_again(refused, spec, output)
        return output

    def _decode_regions(
        self, regions: _C.StagedRegions, planned: _C.GpuBatch, capacity: int
    ) -> Ints:
        """Decodes on the CPU, and adds the resampling to `planned`. Returns the samples done."""
        workspace, samples = self.workspace, np.array(regions.samples, np.int64)
        if not len(samples):
            return samples
        workspace.report.bytes += regions.bytes
        busy = workspace.report.watch(len(samples), lambda i: self.location_of(int(samples[i])))
        staging = workspace.regions.take(regions.bytes)
        resampling, counts = regions.stage(workspace.pool, staging, busy, capacity)
        planned.append(resampling)
        workspace.report.decoders.update(dict(sorted(counts.items())))
        has_failed = self._records.has_failed() | self._records.needs_pillow()
        return samples[~has_failed[self._rows[samples]]]

    def _decode_again(self, samples: Ints, spec: OutputSpec, output: torch.Tensor) -> None:
        """Decodes on the CPU the samples that the kernels refused.

        Staging dropped their headers, so their files are read a second time. Keeping the original
        bytes for this rare case would cost a copy of every image.
        """
        on_cpu = replace(self.workspace, gpu=None, is_long_lived=False)
        again = EncodedImages(self._source, self.indices[samples], on_cpu, self._options)
        again = again.scaled(self._scale_num[samples])
        resized = (again.widths != self.widths[samples]) | (again.heights != self.heights[samples])
        for sample in np.flatnonzero(resized).tolist():
            again.problems.setdefault(sample, Problem("changed", "changed while it was being read"))
        self._fill_in(again, samples, spec, output)

    def _fill_in(
        self, part: "EncodedImages", samples: Ints, spec: OutputSpec, output: torch.Tensor
    ) -> None:
        """Renders `part` on the CPU, and copies it to the positions `samples` of the GPU output."""
        if not part.problems:
            part_spec = spec.select(samples)
            pixels = torch.from_numpy(part._render_on_cpu(part_spec))
            for i, sample in enumerate(samples.tolist()):
                image = pixels[part_spec.bytes_of(i)]
                output.view(torch.uint8)[spec.bytes_of(sample)].copy_(image, non_blocking=True)
            with self.workspace.report.during("gpu"):
                self.workspace.wait()
        self.problems.update({int(samples[i]): why for i, why in part.problems.items()})

    def _render_on_cpu(self, spec: OutputSpec) -> Bytes:
        workspace, count = self.workspace, len(self.indices)
        output = workspace.host_output(spec.bytes)
        busy = workspace.report.watch(count, self.location_of)
        decoding = (self._rows, self._scale_num, self._options.color)
        counts = self._records.decode(workspace.pool, *decoding, spec.native(), output, busy)

        def render_with_pillow(sample: int, data: bytes) -> None:
            selection = np.array([sample])
            width, height = self.widths[selection], self.heights[selection]
            pixels = pillow.packed(self._decode_with_pillow(sample, data), self._options.color)
            destination = output[spec.bytes_of(sample)]
            this_thread = _C.ThreadPool(0)
            target = spec.select(selection).native()
            _C.resample(
                this_thread, pixels, np.zeros_like(selection), width, height, target, destination
            )

        counts["pillow"] += self._each_for_pillow(render_with_pillow)
        workspace.report.decoders.update(dict(sorted(counts.items())))
        return output

    def _decode_with_pillow(self, sample: int, data: bytes) -> Image.Image:
        stored_width, stored_height = (int(n[self._rows[sample]]) for n in self._stored_sizes)
        scaled = int(self.widths[sample]), int(self.heights[sample])
        decoded = pillow.decode(data, (stored_width, stored_height), self._options, scaled)
        # This has to wait for decoding, because a PNG's tag may come after its pixels.
        if decoded.orientation > 1 or decoded.has_forced_orientation:
            self._warn_about_orientation(sample, decoded.has_forced_orientation)
        return decoded.image

    def _measure_with_pillow(self, sample: int, data: bytes) -> None:
        self.widths[sample], self.heights[sample] = pillow.size_of(data, self._options.upright)

    def _each_for_pillow(self, work: Callable[[int, bytes], None]) -> int:
        """Records the native failures, and calls `work` for each sample that is left to Pillow.

        Returns the number of those samples.
        """
        if self._records.are_all_native():
            return 0
        for sample in self._samples_where(self._records.has_failed()):
            known = self._source.known_problem(int(self.indices[sample]))
            self.problems[sample] = known or self._records.problem(self._rows[sample])
        samples = self._samples_where(self._records.needs_pillow())

        def guarded(i: int) -> None:
            try:
                work(samples[i], self._records.data(self._rows[samples[i]]))
            except Undecodable as error:
                self.problems[samples[i]] = error.problem

        busy = self.workspace.report.watch(len(samples), lambda i: self.location_of(samples[i]))
        self.workspace.pool.call_each(guarded, busy)
        return len(samples)
