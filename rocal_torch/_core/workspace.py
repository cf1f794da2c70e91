"""The threads, buffers and GPU queue with which a batch is loaded."""

import functools
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch

from .. import _C
from .._arrays import Bytes
from .._runtime import driver
from .._runtime.buffers import Buffer, Recycler, Staging, heap_memory, host_memory, pinned_memory
from .._runtime.gpu_queue import GpuQueue
from .._runtime.report import BatchReport
from .specs.output_spec import OutputSpec, bucketed_empty

Result = TypeVar("Result")


@dataclass
class Workspace:
    """The resources of one prefetch thread or one direct call, used for one batch at a time.

    GPU work is queued on the device's current stream.

    Attributes:
        device: where batches are delivered.
        gpu: runs the kernels. If it is None, pixels are computed on the CPU and then copied.
        pool: the native threads for reading and for CPU work.
        readers: open video readers that can be reused.
        recycler: reuses the memory of batches that are delivered on the CPU.
        is_long_lived: whether it serves enough batches to make pinned memory worthwhile.
        report: the timings and counters of the current batch.
        file_bytes: the total file size of the last batch, from which `arena` is sized.
        call_on_user_thread: runs a function on the user's thread. It is None on that thread itself.
        has_16_bit_files: whether 16-bit files were decoded. Pillow then does their later resizes.
        before_render: a hook that gets the `Images` and the `OutputSpec` before each render.
        cancelled: set when the batch is no longer wanted.
        arena: host memory for the bytes of files.
        tables: host memory for the parameters of the decoding kernels.
        upload: host memory for pixels that the CPU computes for another device.
        regions: host memory for pixels that the CPU decodes and the GPU resamples.
        has_queued_work: whether GPU work has been queued since the last `wait`.
    """

    device: torch.device
    gpu: GpuQueue | None = None
    pool: _C.ThreadPool = field(default_factory=lambda: _C.ThreadPool(0))
    readers: _C.IdleReaders = field(default_factory=_C.IdleReaders)
    recycler: Recycler | None = None
    is_long_lived: bool = False
    report: BatchReport = field(default_factory=BatchReport)
    file_bytes: int = 0
    call_on_user_thread: Callable[[Callable[[], Any]], Any] | None = None
    has_16_bit_files: bool = False
    before_render: Callable[[Any, OutputSpec], None] | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        allocate: Callable[[int], Bytes] = host_memory if self.is_long_lived else heap_memory
        pins = self.is_long_lived and self.device.type == "cuda"
        staging = functools.partial(pinned_memory, self.device) if pins else allocate
        self.arena: Buffer[Bytes] = Buffer(staging if self.gpu else allocate)
        self.tables: Buffer[Bytes] = Buffer(staging)
        self.upload: Buffer[Bytes] = Buffer(staging)
        self.regions: Buffer[Bytes] = Buffer(staging)
        self._staging, self.has_queued_work = Staging(staging), False
        self._event = driver.blocking_event() if self.device.type == "cuda" else None

    def run_users_code(self, function: Callable[[], Result]) -> Result:
        """Calls `function` on the user's thread, so that it uses global RNGs in a fixed order."""
        if (call := self.call_on_user_thread) is None:
            result = function()
        else:
            stream = torch.cuda.current_stream(self.device) if self._event is not None else None
            self.call_on_user_thread = None
            try:
                with self.report.during("queue"):
                    result = call(functools.partial(self._call_isolated, function, stream))
            finally:
                self.call_on_user_thread = call
        self.wait()
        return result

    def _call_isolated(self, function: Callable[[], Any], stream: Any) -> Any:
        """Calls `function` without the training loop's stream, autocast and inference mode."""
        with (
            self.report.during("your code"),
            torch.inference_mode(False),
            torch.autocast("cpu" if stream is None else "cuda", enabled=False),
            nullcontext() if stream is None else torch.cuda.stream(stream),
        ):
            return function()

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise _C.Cancelled

    def host_output(self, size: int) -> Bytes:
        """Returns host memory for the CPU to write pixels to, before they go to `to_device`."""
        if self.device.type != "cpu":
            return self.upload.take(size)[:size]
        return self.recycler.take(size) if self.recycler else heap_memory(size)

    def to_device(self, pixels: torch.Tensor) -> torch.Tensor:
        """Copies a CPU tensor to the device, and waits for the copy."""
        if self.device.type == "cpu":
            return pixels
        with self.report.during("copy"):
            pixels = pixels.to(self.device, non_blocking=self._event is not None)
            self.wait()
        return pixels

    def submit(self, batch: _C.GpuBatch, output: torch.Tensor, capacity: int = 0) -> Bytes:
        """Queues a batch for GPU decoding.

        Returns the memory that, after `wait`, says which images the kernels rejected.
        """
        assert self.gpu is not None
        tables = self.tables.take(batch.table_bytes)
        self.gpu.submit(batch, tables, output, self.wait, capacity)
        return tables

    def render_from(
        self,
        spec: OutputSpec,
        source: torch.Tensor,
        on_cpu: Callable[[_C.ThreadPool, Bytes, Bytes], None],
        plan: Callable[[], _C.GpuBatch],
    ) -> torch.Tensor:
        """Renders `spec` from a flat tensor: with `plan` on the GPU, or else with `on_cpu`."""
        if self.gpu is None:
            output = self.host_output(spec.bytes)
            on_cpu(self.pool, source.cpu().view(torch.uint8).numpy(), output)
            return self.to_device(spec.tensor_of(output))
        return self._submit_from(source, plan(), spec.new_tensor(self.device))

    def run_work(self, work: _C.Work, source: torch.Tensor | None = None) -> torch.Tensor:
        """Runs native work on the GPU or the CPU, and returns its output as uint8.

        `source` is a flat tensor. If it is on the CPU, it must stay unchanged until `wait`.
        """
        self.report.bytes += (size := work.output_bytes)
        if not size:
            return torch.empty(0, dtype=torch.uint8, device=self.device)
        if self.gpu is None:
            source_bytes = (
                heap_memory(0) if source is None else source.cpu().view(torch.uint8).numpy()
            )
            work.run(self.pool, source_bytes, on_host := self.host_output(size))
            return self.to_device(torch.from_numpy(on_host))
        output = bucketed_empty(size, torch.uint8, self.device).zero_()
        if source is not None and source.device != self.device:
            source = bucketed_empty(len(source), source.dtype, self.device).copy_(source, True)
        return self._submit_from(output if source is None else source, work.plan(), output)

    def upload_arrays(self, values: dict[str, Any]) -> dict[str, Any]:
        """Copies the NumPy arrays in `values` to the device. They are complete after `wait`."""
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        if self._event is None:
            return values | {k: torch.from_numpy(v).to(self.device) for k, v in arrays.items()}
        # A copy from pageable memory could block until the stream is empty, so stage the arrays.
        for name, array in arrays.items():
            staged = np.ndarray(array.shape, array.dtype, self._stage(array.nbytes))
            staged[...] = array
            arrays[name] = torch.from_numpy(staged).to(self.device, non_blocking=self.is_long_lived)  # type: ignore
        return values | arrays

    def wait(self) -> None:
        """Sleeps until the queued GPU work is done, which frees the staging memory."""
        if self._event is not None:
            self._event.record(torch.cuda.current_stream(self.device))
            self._event.synchronize()
        self._staging.used, self.has_queued_work = 0, False

    def finish(self) -> None:
        """Like `wait`, but returns at once if nothing has been queued since the last wait."""
        if self.has_queued_work:
            with self.report.during("gpu"):
                self.wait()

    def _submit_from(
        self, source: torch.Tensor, batch: _C.GpuBatch, output: torch.Tensor
    ) -> torch.Tensor:
        assert self.gpu is not None
        self.gpu.submit_from(source, batch, self._stage(batch.table_bytes), output)
        # HIP may still be reading the pageable staging memory, whereas CUDA has copied it by now.
        if torch.version.hip and not self.is_long_lived:
            self.wait()
        return output

    def _stage(self, size: int) -> Bytes:
        memory = self._staging.take(size, self.wait) if self.is_long_lived else heap_memory(size)
        self.has_queued_work = True
        return memory
