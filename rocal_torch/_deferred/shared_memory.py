"""The shared memory through which workers send files and recipes to the main process.

It is an anonymous file, so it takes no room in /dev/shm, and it disappears with the last process
that uses it, however that process ends. Only the pages that have been written take memory.
"""

import mmap
import os
import weakref
from contextlib import suppress
from multiprocessing.reduction import DupFd
from typing import Any

from .recorder import MAX_BATCH_BYTES

_SLOT_BYTES = MAX_BATCH_BYTES + (64 << 20)  # with room for the recipe
_ALIGNMENT = 64


class SharedSlots:
    """Slots that each hold one batch. A worker fills one, and the main process frees it.

    The first pages hold a byte for each slot, which is 1 while the main process needs it.
    """

    def __init__(self, workers: int, per_worker: int, descriptor: int | None = None) -> None:
        self._workers, self.per_worker = workers, per_worker
        self._start = -(-workers * per_worker // mmap.PAGESIZE) * mmap.PAGESIZE
        size = self._start + workers * per_worker * _SLOT_BYTES
        self._descriptor = os.memfd_create("rocal_torch") if descriptor is None else descriptor
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        if descriptor is None:
            os.ftruncate(self._descriptor, size)
        self._pages = mmap.mmap(self._descriptor, size)
        self.memory = memoryview(self._pages)

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (self._workers, self.per_worker, DupFd(self._descriptor))

    def start_of(self, slot: int) -> int:
        return self._start + slot * _SLOT_BYTES

    def is_free(self, slot: int) -> bool:
        return not self.memory[slot]

    def set_in_use(self, slot: int, is_in_use: bool) -> None:
        self.memory[slot] = is_in_use

    def discard(self) -> None:
        """Returns the pages to the system, even if an unrelated child has inherited the file."""
        with suppress(OSError):
            self._pages.madvise(mmap.MADV_REMOVE)


def _attach(workers: int, per_worker: int, descriptor: Any) -> SharedSlots:
    return SharedSlots(workers, per_worker, descriptor.detach())


class SlotWriter:
    """One worker's end. It is the `Storage` that the worker's files are read into.

    Attributes:
        slot: that of the current batch, from its first reservation on.
        batch: counts the batches, so that a `place` shows whether it lies in the current slot.
    """

    def __init__(self, slots: SharedSlots, worker: int) -> None:
        self._slots = slots
        first = worker * slots.per_worker
        self._owners: dict[int, list[weakref.ref[Any]]] = {
            slot: [] for slot in range(first, first + slots.per_worker)
        }
        self.slot: int | None = None
        self.batch = self._next = self._end = self._reserved = 0

    def reserve(self, size: int) -> memoryview | None:
        """Returns room for `size` bytes, or None. It is given out again unless `commit` follows."""
        if self.slot is None and not self._take_slot():
            return None
        if self._next + size > self._end:
            return None
        self._reserved = size
        return self._slots.memory[self._next : self._next + size]

    def commit(self) -> int:
        """Keeps the last reservation, and returns its offset in the shared memory."""
        offset = self._next
        self._next += self._reserved + -self._reserved % _ALIGNMENT
        return offset

    def hold(self, owner: Any) -> None:
        assert self.slot is not None
        owner.place = (self.batch, self.commit())
        self._owners[self.slot].append(weakref.ref(owner))

    def finish_batch(self, is_sent: bool) -> None:
        if is_sent and self.slot is not None:
            self._slots.set_in_use(self.slot, True)
        self.slot, self.batch = None, self.batch + 1

    def _take_slot(self) -> bool:
        self.slot = next(filter(self._slots.is_free, self._owners), None)
        if self.slot is None:
            return False
        # The user's code may have kept images of the slot's last batch, as in a cache.
        for reference in self._owners[self.slot]:
            if (owner := reference()) is not None:
                owner.data, owner.place = bytes(owner.data), None
        self._owners[self.slot].clear()
        self._next = self._slots.start_of(self.slot)
        self._end = self._next + _SLOT_BYTES
        return True
