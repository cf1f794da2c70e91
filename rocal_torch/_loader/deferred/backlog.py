"""Decides when the batches that have arrived from the workers are replayed."""

from dataclasses import dataclass, field

from ..._deferred.shared_memory import SharedSlots
from ..._deferred.transport import Replayed, WorkerParcel
from ..workers import Job
from .replayer import MAX_JOBS, Replayer

_MEMORY_BUDGET = 480 << 20  # bytes, for the batches that have been started and not delivered
_ALWAYS_STARTED = 2  # batches, however large they are
_MAX_AHEAD = 12  # batches
# Small batches that are waiting share a job, since Python's time for each job limits the speed.
_IMAGES_PER_JOB, _BYTES_PER_JOB = 256, 160 << 20


@dataclass
class _Group:
    """The batches of one job. Its results are keyed by the id of each parcel."""

    parcels: list[WorkerParcel]
    job: Job
    results: dict[int, Replayed] = field(default_factory=dict)
    error: Exception | None = None


class Backlog:
    """The deferred batches from their arrival to their delivery. Numbers are torch's indices."""

    def __init__(self, replayer: Replayer, slots: SharedSlots | None, pins: bool) -> None:
        self._replayer, self._slots, self._pins = replayer, slots, pins
        self._waiting: dict[int, WorkerParcel] = {}  # by number
        self._started: dict[int, _Group] = {}  # by the id of each undelivered parcel
        self._jobs = self._bytes = 0

    def add(self, number: int, parcel: WorkerParcel) -> None:
        self._waiting[number] = parcel

    def start_jobs(self, due: int) -> None:
        """Starts waiting batches in order. `due` is the number of the one that is wanted next."""
        while self._waiting and self._jobs < MAX_JOBS:
            first = min(self._waiting)
            size = self._waiting[first].output_bytes
            # After a gap, later batches would hold the jobs and the memory that earlier ones need.
            is_next = first <= due + len(self._started) <= due + _MAX_AHEAD
            # Waiting for a whole job's room lets the next job be a large one.
            has_room = self._bytes + max(size, _BYTES_PER_JOB) <= _MEMORY_BUDGET
            if not is_next or not (has_room or len(self._started) < _ALWAYS_STARTED):
                return
            self._start(first)

    def take(self, parcel: WorkerParcel, due: int) -> Replayed:
        """Waits for a batch. `due` is the number of the one that will be wanted next."""
        if id(parcel) not in self._started:
            self._start(next(n for n, other in self._waiting.items() if other is parcel))
        self.start_jobs(due - 1)
        group = self._started[id(parcel)]
        if not (group.results or group.error):
            try:
                group.results = dict(
                    zip(map(id, group.parcels), self._replayer.finish(group.job), strict=True)
                )
            except Exception as error:
                group.error = error
            self._jobs -= 1
            self._free(group.parcels)
        del self._started[id(parcel)]
        self._bytes -= parcel.output_bytes
        self.start_jobs(due)
        if group.error:
            raise group.error
        return group.results.pop(id(parcel))

    def cancel(self) -> None:
        """Drops all batches, and ends the threads."""
        self._replayer.stop()
        unfinished = [
            group for group in self._started.values() if not (group.results or group.error)
        ]
        self._free([*self._waiting.values(), *(p for group in unfinished for p in group.parcels)])
        self._waiting.clear()
        self._started.clear()
        self._jobs = self._bytes = 0

    def close(self) -> None:
        self.cancel()
        self._slots = None

    def _start(self, first: int) -> None:
        """Starts a job for this batch and perhaps the next ones."""
        parcels = [self._waiting.pop(first)]
        images, size = parcels[0].images, parcels[0].output_bytes
        while (parcel := self._waiting.get(first + len(parcels))) and self._replayer.uses_gpu:
            images, more = images + parcel.images, size + parcel.output_bytes
            if images > _IMAGES_PER_JOB or more > _BYTES_PER_JOB:
                break
            size = more
            parcels.append(self._waiting.pop(first + len(parcels)))
        group = _Group(parcels, self._replayer.start(parcels, self._slots, self._pins))
        self._started |= dict.fromkeys(map(id, parcels), group)
        self._jobs, self._bytes = self._jobs + 1, self._bytes + size

    def _free(self, parcels: list[WorkerParcel]) -> None:
        for parcel in parcels:
            if self._slots and parcel.slot is not None:
                self._slots.set_in_use(parcel.slot, False)
