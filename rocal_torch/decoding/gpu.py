"""Carries out the native planner's groups: two copies in, the launches, and one copy out."""

from collections.abc import Callable

import numpy as np
import torch

from ..native import _host
from ..values.arrays import Bytes
from .workspace import Workspace

# A batch of large photographs is decoded in groups of about this much scratch memory.
SCRATCH_BUDGET = 288 << 20


def launch(
    groups: list[_host.GpuGroup],
    workspace: Workspace,
    output: torch.Tensor,
    arena: Bytes | None = None,
    source: torch.Tensor | None = None,
) -> Callable[[], list[int]]:
    """Returns a function that waits, and lists the samples that the kernels have refused."""
    gpu = workspace.gpu
    assert gpu is not None
    staging = workspace.tables.take(sum(len(group.tables) for group in groups))
    verdicts = []
    with gpu.lock:
        scratch = gpu.scratch.take(max(group.scratch_bytes for group in groups))
        for group in groups:
            tables, staging = staging[: len(group.tables)], staging[len(group.tables) :]
            tables.data[:] = group.tables
            _upload(tables, scratch, group.tables_offset)
            if arena is not None:
                _upload(arena[group.arena_start : group.arena_end], scratch, group.staging_offset)
            pixels = scratch if source is None else source
            argument = group.argument(scratch.data_ptr(), pixels.data_ptr(), output.data_ptr())
            gpu.kernels.launch(group.launches, argument)
            if arena is not None:
                verdict = tables[group.refused_offset - group.tables_offset :]
                on_gpu = scratch[group.refused_offset : group.refused_offset + len(verdict)]
                torch.from_numpy(verdict).copy_(on_gpu, non_blocking=True)
                verdicts.append((group, verdict.view(np.uint32)))

    def refused() -> list[int]:
        workspace.wait()
        return [group.samples[i] for group, flags in verdicts for i in flags.nonzero()[0]]

    return refused


def _upload(memory: Bytes, scratch: torch.Tensor, offset: int) -> None:
    scratch[offset : offset + len(memory)].copy_(torch.from_numpy(memory), non_blocking=True)
