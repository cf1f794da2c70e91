"""Carries out the native planner's groups: two copies in, the launches, and one copy out."""

from collections.abc import Callable

import numpy as np
import torch

from ..native import _host
from ..native.driver import Copy, Submission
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
    """Returns a function that, after `workspace.wait()`, lists the samples that were refused."""
    gpu = workspace.gpu
    assert gpu is not None
    staging = workspace.tables.take(sum(len(group.tables) for group in groups))
    verdicts = []
    with gpu.lock:
        scratch = gpu.scratch.take(max(group.scratch_bytes for group in groups)).data_ptr()
        pixels = scratch if source is None else source.data_ptr()
        for group in groups:
            tables, staging = staging[: len(group.tables)], staging[len(group.tables) :]
            tables.data[:] = group.tables
            uploads = [Copy(scratch + group.tables_offset, tables.ctypes.data, len(tables))]
            downloads = []
            if arena is not None:
                scans = arena[group.arena_start : group.arena_end]
                uploads.append(Copy(scratch + group.staging_offset, scans.ctypes.data, len(scans)))
                flags = tables[group.refused_offset - group.tables_offset :]
                downloads.append(
                    Copy(flags.ctypes.data, scratch + group.refused_offset, len(flags))
                )
                verdicts.append((group, flags.view(np.uint32)))
            argument = group.argument(scratch, pixels, output.data_ptr())
            gpu.kernels.submit(Submission(uploads, group.launches, argument, downloads))
    return lambda: [group.samples[i] for group, flags in verdicts for i in flags.nonzero()[0]]
