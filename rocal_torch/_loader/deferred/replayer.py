"""Replays deferred batches on prefetch threads, and hands them to the training loop."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from ..._deferred.shared_memory import SharedSlots
from ..._deferred.transport import Parcel, Replayed, unpack
from ..._sampling.ranks import cores_per_rank
from ..engine import LoaderBase
from ..prefetch import wait_for
from ..workers import DeviceResources, Job, WorkerPool
from .explain import announce

MAX_JOBS = 4  # in flight; each may hold several batches


class Replayer:
    """Serves one iterator. It touches the GPU only once a batch has been deferred."""

    def __init__(self, loader: LoaderBase) -> None:
        # Storing the loader would make a cycle, as it stores an iterator with persistent workers.
        self._engine, self._name = loader._engine, type(loader.dataset).__name__
        self._options = loader._option("device"), loader._option("decoder")
        self.history = self._engine.history
        self._worker_pool: WorkerPool | None = None
        self._delivered: Sequence[torch.Tensor] = ()

    @property
    def _resources(self) -> DeviceResources:
        return self._engine.resources_for(*self._options)

    @property
    def uses_gpu(self) -> bool:
        return self._resources.gpu_decodes

    def start(self, parcels: Sequence[Parcel], slots: SharedSlots | None, pins: bool) -> Job:
        resources = self._resources
        resources.depth = MAX_JOBS
        if self._worker_pool is None:
            self._worker_pool = WorkerPool(resources, cores_per_rank())
        job = Job(functools.partial(unpack, parcels, slots, pins), len(parcels))
        self._worker_pool.submit(job, MAX_JOBS)
        return job

    def finish(self, job: Job) -> list[Replayed]:
        wait_for([job], timeout=0)
        self.history.decoders.update(job.report.decoders)
        batches: list[Replayed] = job.take_result()
        return batches

    def deliver(self, batch: Any, replayed: Sequence[torch.Tensor] = ()) -> Any:
        """Returns what the loader yields for a batch, given those of its tensors that were lazy."""
        if replayed and replayed[0].is_cuda:
            stream = torch.cuda.current_stream(replayed[0].device)
            for tensor in replayed:
                tensor.record_stream(stream)
            # Prefetchers such as timm's expect CPU tensors, and read them on a stream of their own.
            # They wait for that stream before they ask for more, so keep the memory until then.
            self._delivered = replayed
        batch = self.history.placed(batch, bool(replayed))
        if self.history.batches == 1:
            announce(self._name, self.history)
        return batch

    def stop(self) -> None:
        """Cancels the jobs, and ends the threads. They start again when they are needed."""
        if self._worker_pool is not None:
            self._worker_pool.stop()
        self._worker_pool = None
