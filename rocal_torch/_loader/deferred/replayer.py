"""Replays deferred batches on prefetch threads, and hands them to the training loop."""

import functools
from typing import Any

import torch

from ..._deferred.shared_memory import SharedSlots
from ..._deferred.transport import Parcel, Replayed
from ..._sampling.ranks import cores_per_rank
from ..engine import LoaderBase
from ..prefetch import wait_for
from ..workers import DeviceResources, Job, WorkerPool
from .explain import announce

_MAX_DEPTH, _MIN_DEPTH = 6, 2
_MEMORY_BUDGET = 480 << 20  # bytes, for the batches that are replayed ahead


class Replayer:
    """Serves one iterator. It touches the GPU only once a batch has been deferred."""

    def __init__(self, loader: LoaderBase) -> None:
        # Storing the loader would make a cycle, as it stores an iterator with persistent workers.
        self._engine, self._name = loader._engine, type(loader.dataset).__name__
        self._options = loader._option("device"), loader._option("decoder")
        self.history = self._engine.history
        self._worker_pool: WorkerPool | None = None
        self._delivered: list[torch.Tensor] = []

    @property
    def _resources(self) -> DeviceResources:
        return self._engine.resources_for(*self._options)

    def depth_for(self, parcel: Parcel) -> int:
        """Returns how many such batches may be in flight."""
        most = _MAX_DEPTH if self._resources.gpu_decodes else _MIN_DEPTH + 1
        return min(max(_MEMORY_BUDGET // max(parcel.bytes, 1), _MIN_DEPTH), most)

    def start(self, parcel: Parcel, slots: SharedSlots | None, depth: int) -> Job:
        resources = self._resources
        resources.depth = depth
        if self._worker_pool is None:
            self._worker_pool = WorkerPool(resources, cores_per_rank())
        job = Job(functools.partial(parcel.unpack, slots))
        self._worker_pool.submit(job, depth)
        return job

    def finish(self, job: Job, pins: bool) -> Any:
        """Waits for a job, and returns its batch."""
        wait_for([job], timeout=0)
        replayed: Replayed = job.take_result()
        self.history.decoders.update(job.report.decoders)
        if replayed.tensors[0].is_cuda:
            stream = torch.cuda.current_stream(replayed.tensors[0].device)
            for tensor in replayed.tensors:
                tensor.record_stream(stream)
            # Prefetchers such as timm's expect CPU tensors, and read them on a stream of their own.
            # They wait for that stream before they ask for more, so keep the memory until then.
            self._delivered = replayed.tensors
        return self.deliver(replayed.batch, replayed.tensors, pins)

    def deliver(self, batch: Any, replayed: list[torch.Tensor], pins: bool) -> Any:
        batch = self.history.placed(batch, replayed, pins)
        if self.history.batches == 1:
            announce(self._name, self.history)
        return batch

    def stop(self) -> None:
        """Cancels the jobs, and ends the threads. They start again when they are needed."""
        if self._worker_pool is not None:
            self._worker_pool.stop()
        self._worker_pool = None
