"""torch's two iterators, with the user's data code recording and the images replayed.

They keep torch's sampling, seeding, ordering, timeouts and errors, because that code is torch's.
"""

import os
from collections import deque
from typing import Any

import torch
from torch.utils.data import DataLoader as TorchLoader
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import (
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)

from ..._deferred import self_check
from ..._deferred.recording import Collate, LocalRecording, StartWorker, is_recording
from ..._deferred.shared_memory import SharedSlots
from ..._deferred.transport import LocalParcel, Message
from ..._log import warn_once
from ..engine import LoaderBase
from .backlog import Backlog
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
        self._recording = LocalRecording()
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
            (replayed,) = replayer.finish(replayer.start([parcel], None, self._pins))
            return replayer.deliver(*replayed)
        return replayer.deliver(pin_memory(batch) if self._pins else batch)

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
        self._slots = _shared_slots(loader)
        loader.worker_init_fn = StartWorker(loader.worker_init_fn, self._slots, self_check.verdicts)
        pins = loader.pin_memory and torch.cuda.is_available()
        self._backlog = Backlog(self._replayer, self._slots, pins)
        super().__init__(loader)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._backlog.cancel()
        self._is_resetting = True
        super()._reset(loader, first_iter)  # this drains the last epoch's batches
        self._is_resetting = False
        self._backlog.cancel()

    @property
    def _due(self) -> int:
        """The number of the next batch. Out of order, any that has arrived may be next."""
        return self._rcvd_idx if getattr(self, "_in_order", True) else self._send_idx

    def _try_get_data(self, *arguments: Any, **keywords: Any) -> tuple[bool, Any]:
        if self._peeked:
            return True, self._peeked.popleft()
        if not self._is_resetting:
            self._backlog.start_jobs(self._due)
        return self._receive(*arguments, **keywords)

    def _receive(self, *arguments: Any, **keywords: Any) -> tuple[bool, Any]:
        has_arrived, result = super()._try_get_data(*arguments, **keywords)  # type: ignore[no-untyped-call]
        if has_arrived and type(message := result[1]) is Message and message.parcel:
            self._backlog.add(result[0], message.parcel)
        return has_arrived, result

    def _next_data(self) -> Any:
        try:
            message = super()._next_data()  # type: ignore[no-untyped-call]
        except StopIteration:
            self._backlog.cancel()
            raise
        if type(message) is not Message:
            return self._replayer.deliver(message)
        self._replayer.history.add(message.notes)
        if message.parcel is None:
            return self._replayer.deliver(message.batch)
        while not self._data_queue.empty() and (received := self._receive(0))[0]:
            self._peeked.append(received[1])
        return self._replayer.deliver(*self._backlog.take(message.parcel, self._due))

    def _shutdown_workers(self) -> None:
        self._replayer.stop()
        super()._shutdown_workers()
        if self._slots and os is not None and self._process == os.getpid():
            self._backlog.close()
            self._slots.discard()
        self._slots = self._worker_init_fn = None


def _shared_slots(loader: DeferringLoader) -> SharedSlots | None:
    try:
        # A worker starts on its next batch while the main process is still replaying its last.
        return SharedSlots(loader.num_workers, (loader.prefetch_factor or 0) + 2)
    except (OSError, OverflowError) as error:
        warn_once(
            f"shared memory cannot be mapped ({error}), so images come from the workers through "
            "pipes, which is slower. Check `ulimit -v` and `ulimit -f`."
        )
        return None
