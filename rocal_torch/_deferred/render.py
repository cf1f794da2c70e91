"""Computes the outputs of a flat graph: on the GPU where it can, and otherwise on the CPU."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from .. import _C
from .._arrays import Bytes, Ints, starts_of
from .._core.specs.color import DecodeOptions
from .._core.specs.pillow_rounding import follow_installed_pillow
from .._core.workspace import Workspace
from .._decoders import pillow
from .._decoders.image import EncodedImages
from .._io.byte_sources import MemorySource
from ..errors import BadRecordError, Undecodable

Item = bytes | memoryview | Bytes  # a JPEG file, or [H, W, C] pixels
# Programs written for torch mostly ask for float32, so their batches leave less room than ours.
_SCRATCH_BUDGET = 80 << 20
_OPTIONS = DecodeOptions(plain_pillow=True)


class _Sources(EncodedImages):
    respects_pixel_limit = False  # it was applied when each file was opened

    def __init__(self, items: Sequence[Item], workspace: Workspace) -> None:
        super().__init__(MemorySource(items), np.arange(len(items)), workspace, _OPTIONS)
        self.raise_problems()
        self.records = self._records

    def not_for_gpu(self) -> list[int]:
        samples: list[int] = self.records.partition_by_decoder(self._rows, self._scale_num)[
            0
        ].tolist()
        return samples


def render(
    replay: _C.Replay,
    items: Sequence[Item],
    buffers: Sequence[torch.Tensor],
    places: Ints,
    workspace: Workspace,
) -> None:
    """Writes the graph's outputs into contiguous `buffers` on the workspace's device.

    `places` has a row for each output: its buffer, and its offset and size there in bytes.
    """
    follow_installed_pillow()
    left = list(range(len(items)))
    if workspace.gpu is None:
        _render_on_cpu(replay, items, left, buffers, places, workspace)
        return
    sources = _Sources(items, workspace)
    with workspace.report.during("decode"):
        offsets = _addresses(buffers, places) - buffers[0].data_ptr()
        capacity = min(workspace.gpu.capacity, _SCRATCH_BUDGET)
        planned = replay.plan(sources.records, offsets, capacity)
        tables = workspace.submit(planned, buffers[0], capacity)
    if left := sources.not_for_gpu():
        _render_on_cpu(replay, items, left, buffers, places, workspace)
    with workspace.report.during("gpu"):
        workspace.wait()
    if refused := planned.refused(tables):
        _render_on_cpu(replay, items, refused, buffers, places, workspace)
    _count(items, set(range(len(items))).difference(left, refused), "gpu", workspace)


def _count(items: Sequence[Item], sources: set[int], decoder: str, workspace: Workspace) -> None:
    arrays = sum(isinstance(items[source], np.ndarray) for source in sources)
    workspace.report.decoders.update({decoder: len(sources) - arrays, "raw": arrays})


def _addresses(buffers: Sequence[torch.Tensor], places: Ints) -> Ints:
    addresses: Ints = np.array([buffer.data_ptr() for buffer in buffers])[places[:, 0]]
    return addresses + places[:, 1]


def _render_on_cpu(
    replay: _C.Replay,
    items: Sequence[Item],
    sources: list[int],
    buffers: Sequence[torch.Tensor],
    places: Ints,
    workspace: Workspace,
) -> None:
    """Computes the outputs that depend on `sources`."""
    _count(items, set(sources), "libjpeg", workspace)
    if workspace.device.type == "cpu":
        _run_units(replay, list(items), sources, _addresses(buffers, places), workspace)
        return
    outputs = sorted(replay.affected_by(sources)[1])
    sizes = places[outputs, 2]
    starts = starts_of(sizes + -sizes % 8)
    memory = workspace.host_output(int(starts[-1]))
    addresses = np.zeros(len(places), np.int64)
    addresses[outputs] = memory.ctypes.data + starts[:-1]
    _run_units(replay, list(items), sources, addresses, workspace)

    copies: list[list[int]] = []  # neighboring outputs are copied together
    for start, (buffer, offset, size) in zip(
        starts.tolist(), places[outputs].tolist(), strict=False
    ):
        last = copies[-1] if copies else None
        if last and last[:3] == [buffer, start - last[3], offset - last[3]]:
            last[3] += size
        else:
            copies.append([buffer, start, offset, size])
    pixels, flat = torch.from_numpy(memory), [b.view(-1).view(torch.uint8) for b in buffers]
    with workspace.report.during("copy"):
        for buffer, start, offset, size in copies:
            flat[buffer][offset : offset + size].copy_(pixels[start : start + size], True)
        workspace.wait()


def _run_units(
    replay: _C.Replay, items: list[Item], sources: list[int], addresses: Ints, workspace: Workspace
) -> None:
    if workspace.gpu is not None:  # its arena holds the batch as it was staged for the GPU
        workspace = replace(workspace, gpu=None, is_long_lived=False)
    while sources:
        units, _, needed = replay.affected_by(sources)
        records = _Sources([items[source] for source in needed], workspace).records
        with workspace.report.during("decode"):
            sources = replay.run(workspace.pool, units, records, needed, addresses)
            for source in set(sources):
                items[source] = _decode_with_pillow(bytes(items[source]))
                workspace.report.decoders.update(pillow=1, libjpeg=-1)


def _decode_with_pillow(data: bytes) -> Bytes:
    """Decodes a file about which libjpeg warns, as Pillow's pixels are the right ones then."""
    try:
        size = pillow.size_of(data)
        return np.asarray(pillow.decode(data, size, _OPTIONS, size).image)
    except Undecodable as error:
        raise BadRecordError(
            f"A JPEG file of {len(data)} bytes in this batch {error.problem}. To find it, run "
            "`rocal-torch check` on the dataset.",
            code=error.problem.code,
        ) from error
