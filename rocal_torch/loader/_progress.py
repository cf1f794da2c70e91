"""Which epoch comes next, how far the last pass got, and the saved form of that."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from ..values.errors import StateError
from ..values.order import Step
from ..values.packing import Budget

FREE_PEEKS = 3  # in a row. More are a loop that trains on `next(iter(loader))`
STATE_VERSION = 4
_NEW_IN_VERSION = {
    2: ("grouped_run",),
    3: ("packed_durations", "packed_seconds", "packed_clips", "packed_ranks"),
    4: ("sampler_generator", "pass_seed"),
}


class Cursor(NamedTuple):
    epoch: int
    position: int = 0  # samples over all ranks; with the user's sampler, this rank's batches
    digest: int = 0


class Progress:
    """A pass moves the epoch on when its second batch is asked for, so that a peek does not."""

    def __init__(self) -> None:
        self.start = Cursor(0)  # of the next pass
        self.chosen = False  # whether the user asked for that very epoch
        self.peeks = 0  # since the latest pass
        self._reached: Cursor | None = None
        self._moves = 0  # how often `start` has been set

    @property
    def now(self) -> Cursor:
        return self._reached or self.start

    def set_epoch(self, epoch: int) -> None:
        self.restore(self.start if epoch == self.start.epoch else Cursor(epoch))
        self.chosen = True

    def restore(self, cursor: Cursor) -> None:
        if cursor != self.start:  # Fabric tells the coming epoch before each peek
            self.peeks = 0
        self.start, self.chosen, self._reached = cursor, False, None
        self._moves += 1


class Tracker:
    """Tells the progress about one pass. `set_epoch`, or a pass that got further, wins over it."""

    def __init__(
        self,
        progress: Progress,
        epoch: int,
        on_commit: Callable[[], None] = lambda: None,
        on_end: Callable[[], None] = lambda: None,
        counts_peeks: bool = False,
    ) -> None:
        self._progress, self._epoch, self._on_commit = progress, epoch, on_commit
        self._on_end, self._counts_peeks = on_end, counts_peeks
        self._moves, self._before = progress._moves, progress._reached
        self._own: Cursor | None = None
        self._committed = False

    def commit(self) -> None:
        if self._committed:
            return
        self._committed, self._progress.peeks = True, 0
        self._move_on()
        self._on_commit()

    def handed(self, step: Step) -> None:
        if self._own is None:
            self._progress.peeks += 1
            if self._counts_peeks and self._progress.peeks > FREE_PEEKS:
                self._move_on()
        self._progress._reached = self._own = Cursor(self._epoch, step.reached, step.digest)

    def exhausted(self) -> None:
        self.commit()
        self._progress._reached = None
        self._on_end()

    def abandoned(self) -> None:
        if not self._committed and self._own and self._progress._reached is self._own:
            self._progress._reached = self._before

    def _move_on(self) -> None:
        progress = self._progress
        if self._moves == progress._moves:
            progress.start, progress.chosen = Cursor(self._epoch + 1), False
            progress._moves += 1


@dataclass(frozen=True)
class State:
    """What `state_dict()` holds, besides its version. docs/distributed.md describes each value."""

    data: str
    size: int
    shuffle: bool
    seed: int | None
    epoch: int
    position: int
    sampler_ranks: int | None = None
    sampler_batch_size: int | None = None
    sampler_epoch: int | None = None
    sampler_digest: int | None = None
    grouped_run: int | None = None
    packed_durations: int | None = None
    packed_seconds: float | None = None
    packed_clips: int | None = None
    packed_ranks: int | None = None
    sampler_generator: str | None = None
    pass_seed: int | None = None

    @property
    def budget(self) -> Budget | None:
        if self.packed_seconds and self.packed_clips and self.packed_ranks:
            return Budget(self.packed_seconds, self.packed_clips, self.packed_ranks)
        return None

    @property
    def aspect_ratio_grouping(self) -> bool:
        return bool(self.grouped_run)

    def saved(self) -> dict[str, Any]:
        return {"version": STATE_VERSION, **asdict(self)}

    @staticmethod
    def parse(saved: Any) -> "State":
        if not isinstance(saved, Mapping) or not isinstance(saved.get("version"), int):
            raise StateError("This is not the state_dict() of a rocal_torch.DataLoader.")
        for version, names in _NEW_IN_VERSION.items():
            if saved["version"] == version - 1:
                saved = {**saved, "version": version, **dict.fromkeys(names)}
        if saved["version"] != STATE_VERSION:
            raise StateError(
                f"This state has version {saved['version']}, and this release of rocal_torch reads "
                f"up to version {STATE_VERSION}. Upgrade rocal_torch."
            )
        for field in fields(State):
            kind: Any = field.type
            if field.name not in saved or not isinstance(saved[field.name], kind):
                raise StateError(f"This state is damaged: {field.name!r} is missing or mistyped.")
        state = State(**{field.name: saved[field.name] for field in fields(State)})
        past_end = state.sampler_ranks is None and state.position > state.size
        lacks_budget = state.packed_durations is not None and min(state.budget or [0]) <= 0
        if min(state.epoch, state.position, state.grouped_run or 0) < 0 or past_end or lacks_budget:
            raise StateError("This state is damaged: its epoch or position is out of range.")
        return state

    def check_fits(self, own: "State") -> None:
        if (self.data, self.size) != (own.data, own.size):
            raise StateError(
                f"This state belongs to another dataset: it had {self.size} samples (fingerprint "
                f"{self.data}), and this one has {own.size} ({own.data}). Restore the files, "
                f"labels and split, or start the epoch anew with set_epoch({self.epoch})."
            )
        if self.position == 0:
            return
        if self.packed_durations != own.packed_durations:
            raise StateError(
                "This state was saved in mid-epoch, and either only one of the two loaders has "
                "batch_seconds, or some files' durations have changed. Build the loader as it was, "
                f"or start the epoch anew with set_epoch({self.epoch})."
            )
        for name in ("shuffle", "aspect_ratio_grouping", "sampler_ranks", "sampler_batch_size"):
            if getattr(self, name) != getattr(own, name):
                raise StateError(
                    f"This state was saved in mid-epoch with {name}={getattr(self, name)}, and "
                    f"this loader has {getattr(own, name)}. Build the loader as it was (with your "
                    f"own sampler, on as many ranks), or start the epoch anew with "
                    f"set_epoch({self.epoch})."
                )
