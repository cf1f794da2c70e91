"""The host extension. Whatever takes a pool runs on its threads, without the GIL.

A `busy` array has a byte for each sample, which is set while a thread works on that sample.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..values.arrays import Bytes, Ints

MAX_PIXELS: int

# Routes. Those between KERNELS and PILLOW lead to libjpeg.
KERNELS: int
PILLOW: int
FAILED: int

class Cancelled(Exception): ...

class ThreadPool:
    def __init__(self, threads: int) -> None:
        """With no threads, or once joined, work runs on the caller's thread."""
    def call_each(self, function: Callable[[int], None], busy: Bytes) -> None: ...
    def cancel(self) -> None:
        """From now on, every call skips the samples that it has not begun and raises Cancelled."""
    def join(self) -> None: ...

class Targets:
    """What to make of each image, and at which element of the output to put it."""

    def __init__(
        self,
        windows: NDArray[np.int32],
        filter: int,
        padding: int,
        fill: int,
        channels: int,
        element_size: int,
        pixel_stride: int,
        tone: Bytes,
        offsets: Ints,
    ) -> None: ...

class GpuGroup:
    """Launches that share one piece of scratch memory; the offsets are into it."""

    samples: list[int]
    scratch_bytes: int
    arena_start: int
    arena_end: int
    staging_offset: int  # where that part of the arena goes
    tables: memoryview
    tables_offset: int
    refused_offset: int  # a uint32 for each of `samples`
    launches: list[tuple[str, int, int]]  # kernel, blocks, threads
    def argument(self, scratch: int, source: int, output: int) -> bytes: ...

class Records:
    """Encoded images in memory. They are of no use if `wanted` is more than the arena held."""

    wanted: int
    def routes(self) -> Ints: ...
    def widths(self) -> Ints: ...
    def heights(self) -> Ints: ...
    def problem(self, row: int) -> str: ...
    def data(self, row: int) -> bytes: ...
    def decode(
        self, pool: ThreadPool, rows: Ints, targets: Targets, output: Bytes, busy: Bytes
    ) -> None:
        """Renders the rows that go to libjpeg, and changes the route of those it cannot."""
    def plan(self, rows: Ints, targets: Targets, budget: int) -> list[GpuGroup]:
        """Plans the rows that go to the kernels."""

def read_files(
    pool: ThreadPool,
    root: bytes,
    names: Bytes,
    starts: Ints,
    indices: Ints,
    for_gpu: bool,
    arena: Bytes,
    busy: Bytes,
) -> Records: ...
def read_memory(
    pool: ThreadPool, files: list[bytes], indices: Ints, for_gpu: bool, arena: Bytes, busy: Bytes
) -> Records: ...
def resample(
    pool: ThreadPool, pixels: Bytes, widths: Ints, heights: Ints, targets: Targets, output: Bytes
) -> None:
    """Renders from RGBX images that lie back to back."""

def plan_resample(pixel_bytes: int, widths: Ints, heights: Ints, targets: Targets) -> GpuGroup: ...
