"""Runs the user's data code with lazy images: in torch's workers, or on the user's own thread."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch.utils.data import default_collate, default_convert

from . import self_check
from .patches import OPENING, OPERATING
from .recorder import Recorder, thread
from .shared_memory import SharedSlots, SlotWriter
from .tensors.canvases import LazyCanvases
from .transport import Message, pack


def is_recording() -> bool:
    return thread.recorder is not None


@dataclass
class Collate:
    """Wraps the user's `collate_fn`. In a worker, it also packs the batch."""

    function: Callable[[Any], Any]
    packs: bool

    def __call__(self, samples: Any) -> Any:
        recorder = thread.recorder
        assert recorder is not None
        notes = recorder.notes
        are_all_real = not recorder.has_images or 0 < notes.opened <= notes.forced.total()
        if are_all_real or self.function in (default_collate, default_convert):
            batch = self.function(samples)
        else:
            with LazyCanvases():
                batch = self.function(samples)
        return _message_for(batch, recorder) if self.packs else batch


def _message_for(batch: Any, recorder: Recorder) -> Any:
    writer, parcel = recorder.storage, None
    assert writer is None or isinstance(writer, SlotWriter)
    try:
        if recorder.has_images:
            recorder.is_packing = True
            batch, parcel = pack(batch, writer)
    finally:
        notes = recorder.finish_batch()
        if writer:
            writer.finish_batch(is_sent=parcel is not None)
    OPENING.update()
    OPERATING.update()
    return Message(notes, batch, parcel) if notes or parcel else batch


@dataclass
class StartWorker:
    """Wraps the user's `worker_init_fn`. After it, the worker's main thread records for good."""

    function: Callable[[int], None] | None
    slots: SharedSlots | None
    verdicts: dict[str, bool]

    def __call__(self, worker: int) -> None:
        try:
            if self.function is not None:
                self.function(worker)
        finally:  # torch goes on using a worker whose function has failed
            # Lazy values live for a whole batch, which makes full collections frequent. Without
            # this, each would walk all that the worker has inherited, while the others wait.
            gc.freeze()
            self_check.verdicts.update(self.verdicts)
            OPENING.acquire()
            OPERATING.acquire()
            writer = None if self.slots is None else SlotWriter(self.slots, worker)
            thread.recorder = Recorder(writer, lambda: None)


class LocalRecording:
    """Records on the user's thread, and leaves the libraries untouched between batches."""

    def __init__(self) -> None:
        # Most patches wait for the first image, since applying them takes as long as a small batch.
        self.recorder = Recorder(None, OPERATING.acquire)

    @contextmanager
    def active(self) -> Iterator[None]:
        OPENING.acquire()
        if self.recorder.has_images:
            OPERATING.acquire()
        try:
            thread.recorder = self.recorder
            yield
        finally:
            thread.recorder = None
            OPENING.release()
            if self.recorder.has_images:
                OPERATING.release()
