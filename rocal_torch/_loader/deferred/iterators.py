"""torch's two iterators, with the user's data code recording and the images replayed.

They keep torch's sampling, seeding, ordering, timeouts and errors, because that code is torch's.
"""

import os
from collections import deque
from typing import Any

from torch.utils.data import DataLoader as TorchLoader
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import (
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)

from ..._deferred import self_check
from ..._deferred.recording import Collate, LocalRecording, StartWorker, is_recording
from ..._deferred.shared_memory import SharedSlots
from ..._deferred.transport import LocalParcel, Message, WorkerParcel
from ..._log import warn_once
from ..engine import LoaderBase
from ..workers import Job
from .replayer import Replayer


class DeferringLoader(TorchLoader[Any]):
    """A short-lived torch loader with the attributes of one of ours."""

    _replayer: Replayer

    @staticmethod
    def like(loader: LoaderBase, **overrides: Any) -> "DeferringLoader":
        copy = object.__new__(DeferringLoader)
        vars(copy).update(vars(loader), _replayer=Replayer(loader))
        vars(copy).update(overrides)
        return copy

    def _get_iterator(self) -> Any:
        if is_recording():  # This loader is part of another one's dataset, which replays it.
            return super()._get_iterator()
        self.collate_fn = Collate(self.collate_fn, packs=self.num_workers > 0)
        if not self.num_workers:
            return _LocalIterator(self)
        self.check_worker_number_rationality()
        return _WorkerIterator(self)


class _LocalIterator(_SingleProcessDataLoaderIter):
    """Reads nothing ahead, since the data code shares its RNGs with the training loop."""

    def __init__(self, loader: DeferringLoader) -> None:
        self._replayer = loader._replayer
        self._recording = LocalRecording(self._replayer.history.has_images)
        super().__init__(loader)
        self._pins, self._pin_memory = self._pin_memory, False

    def _next_data(self) -> Any:
        recorder, replayer, parcel = self._recording.recorder, self._replayer, None
        try:
            with self._recording.active():
                batch = super()._next_data()  # type: ignore[no-untyped-call]
                if recorder.has_images:
                    recorder.is_packing = True
                    parcel = LocalParcel(batch)
                    batch = parcel.batch
        except StopIteration:
            replayer.stop()
            raise
        finally:
            replayer.history.add(recorder.finish_batch())
        if parcel:
            return replayer.finish(replayer.start(parcel, None, depth=1), self._pins)
        return replayer.deliver(pin_memory(batch) if self._pins else batch, [], pins=False)

    def __del__(self) -> None:
        self._replayer.stop()


class _WorkerIterator(_MultiProcessingDataLoaderIter):
    """Starts replaying the batches that have arrived, before torch's code asks for them.

    It only peeks at torch's queue. The sampler and the workers therefore run exactly as far ahead
    as they do under torch.
    """

    def __init__(self, loader: DeferringLoader) -> None:
        self._replayer, self._process = loader._replayer, os.getpid()
        self._peeked: deque[Any] = deque()  # taken from the queue, but not yet given to torch
        self._parcels: dict[int, WorkerParcel] = {}  # arrived and not delivered, by batch number
        self._jobs: dict[int, Job] = {}  # by the id of the parcel
        self._slots = _shared_slots(loader)
        has_images = self._replayer.history.has_images
        loader.worker_init_fn = StartWorker(
            loader.worker_init_fn, self._slots, self_check.verdicts, has_images
        )
        super().__init__(loader)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._cancel_jobs()
        self._is_resetting = True
        super()._reset(loader, first_iter)  # this drains the last epoch's batches
        self._is_resetting = False
        while self._parcels:
            self._free(self._parcels.popitem()[1])

    def _try_get_data(self, *arguments: Any, **keywords: Any) -> tuple[bool, Any]:
        if self._peeked:
            return True, self._peeked.popleft()
        return self._receive(*arguments, **keywords)

    def _receive(self, *arguments: Any, **keywords: Any) -> tuple[bool, Any]:
        has_arrived, result = super()._try_get_data(*arguments, **keywords)  # type: ignore[no-untyped-call]
        if has_arrived and type(message := result[1]) is Message and message.parcel:
            self._parcels[result[0]] = message.parcel
            self._start_jobs()
        return has_arrived, result

    def _peek(self) -> None:
        while not self._data_queue.empty() and (received := self._receive(0))[0]:
            self._peeked.append(received[1])
        self._start_jobs()

    def _start_jobs(self) -> None:
        """Starts the batches that are due soonest."""
        if self._is_resetting or not self._parcels:
            return
        depth = self._replayer.depth_for(next(iter(self._parcels.values())))
        for number in range(self._rcvd_idx, self._rcvd_idx + depth):
            if len(self._jobs) < depth and (parcel := self._parcels.get(number)):
                self._job_for(parcel)

    def _job_for(self, parcel: WorkerParcel) -> Job:
        if id(parcel) not in self._jobs:
            depth = self._replayer.depth_for(parcel)
            self._jobs[id(parcel)] = self._replayer.start(parcel, self._slots, depth)
        return self._jobs[id(parcel)]

    def _next_data(self) -> Any:
        try:
            message = super()._next_data()  # type: ignore[no-untyped-call]
        except StopIteration:
            self._cancel_jobs()
            raise
        if type(message) is not Message:
            return self._replayer.deliver(message, [], pins=False)
        self._replayer.history.add(message.notes)
        if (parcel := message.parcel) is None:
            return self._replayer.deliver(message.batch, [], pins=False)
        job = self._job_for(parcel)
        try:
            self._peek()
            return self._replayer.finish(job, self._pin_memory)
        finally:
            del self._jobs[id(parcel)]
            self._parcels = {n: other for n, other in self._parcels.items() if other is not parcel}
            self._free(parcel)
            self._start_jobs()

    def _free(self, parcel: WorkerParcel) -> None:
        if self._slots and parcel.slot is not None:
            self._slots.set_in_use(parcel.slot, False)

    def _cancel_jobs(self) -> None:
        self._replayer.stop()
        self._jobs.clear()

    def _shutdown_workers(self) -> None:
        self._cancel_jobs()
        super()._shutdown_workers()
        if self._slots and os is not None and self._process == os.getpid():
            self._slots.discard()
        self._slots = self._worker_init_fn = None


def _shared_slots(loader: DeferringLoader) -> SharedSlots | None:
    try:
        # A worker starts on its next batch while the main process is still replaying the last.
        return SharedSlots(loader.num_workers, (loader.prefetch_factor or 0) + 2)
    except (OSError, OverflowError) as error:
        warn_once(
            f"shared memory cannot be mapped ({error}), so images come from the workers through "
            "pipes, which is slower. Check `ulimit -v` and `ulimit -f`."
        )
        return None
