"""The seed, the epoch and the position. Frameworks and checkpoints touch nothing else."""

import copy
import math
import weakref
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from ..values.errors import warn_once
from ._ranks import RankCheck


@dataclass
class Cursor:
    """Where an iteration stands, and all that it needs to go on from there."""

    epoch: int
    position: int = 0  # samples over all ranks; with a sampler, this rank's batches
    finished: bool = False  # whether no batch is left
    # docs/distributed.md describes these, as keys of the saved state.
    sampler_epoch: int | None = None
    sampler_digest: int | None = None
    sampler_generator: str | None = None
    pass_seed: int | None = None


class EpochState:
    """Each iteration is a new epoch, unless `set_epoch` or a loaded state says otherwise."""

    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self.lookahead = 0  # batches that a framework takes before the user gets them
        self.keeps_latest = False  # whether a state describes an iteration that was left early
        self.skipped_ahead = False  # whether `set_epoch` has ever passed over an epoch
        self.order_seed: int | None = None  # what PyTorch datasets are then shuffled by
        # A run that began with a state of version 4 or older keeps that release's keys.
        self.position_keys = False
        self.base_epoch: int | None = None
        self._next, self._after, self._chosen = Cursor(0), 1, False
        self._restored: tuple[Cursor, int] | None = None  # until an iteration goes on from it
        self._live: list[weakref.ref[Iteration]] = []  # the outermost first
        self._latest: tuple[Cursor, Cursor] | None = None  # an iteration's cursor and origin
        self._starts = 0
        self._only_peeked = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_live": []}

    @property
    def upcoming(self) -> Cursor:
        """Where the next iteration starts. A finished epoch is over, unless it was asked for."""
        is_over = self._next.finished and not self._chosen
        return Cursor(self._after) if is_over else replace(self._next)

    def set_epoch(self, epoch: int) -> None:
        self.skipped_ahead |= epoch > self.upcoming.epoch
        self._go_to(epoch)
        self._chosen = True

    def advance_to(self, epoch: int) -> None:
        """For a framework whose own count would repeat epochs that have been run."""
        if epoch >= self.upcoming.epoch:
            self._go_to(epoch)

    def restore(self, cursor: Cursor, after: int, chosen: bool = False) -> None:
        self._next, self._after, self._chosen = cursor, after, chosen
        self._restored = (cursor, after) if cursor.position else None
        self._live, self._latest = [], None

    def described(self) -> tuple[Cursor, int]:
        """The outermost live iteration, or else the next one; and the epoch that follows it."""
        live = [one for one in self._iterations() if not (one.is_idle and one.overtaken > 1)]
        places = [(one.cursor, one.origin) for one in sorted(live, key=lambda one: one.is_idle)]
        places += [self._latest] if self.keeps_latest and self._latest else []
        cursor, origin = places[0] if places else (self._next, self._next)
        return cursor, self._after if origin is self._next else self.upcoming.epoch

    def for_new_loader(self) -> "EpochState":
        """With the seed, and with the epoch only if that was loaded or set."""
        new = copy.copy(self)
        is_own = self._latest is None or self._chosen
        new.restore(*((self._next, self._after) if is_own else (Cursor(0), 1)))
        return new

    def _go_to(self, epoch: int) -> None:
        self._only_peeked &= epoch == self._next.epoch
        if self._restored and self._restored[0].epoch == epoch:
            self._next, self._after = replace(self._restored[0]), self._restored[1]
        else:
            self._next, self._after = Cursor(epoch), epoch + 1
            self._restored = self.base_epoch = None

    def _iterations(self) -> list["Iteration"]:
        return [one for known in self._live if (one := known()) is not None]


class Tracker:
    """Is told how an iteration goes."""

    def delivered(self, position: int) -> None:
        pass

    def continued(self) -> None:
        """Another batch is asked for."""

    def exhausted(self) -> None:
        pass

    def closed(self) -> None:
        pass


class Iteration(Tracker):
    """Made at `iter` and started at the first `next`, because `set_epoch` may come in between."""

    cursor: Cursor
    origin: Cursor  # the `_next` that it started from

    def __init__(self, epochs: EpochState) -> None:
        self._epochs, self._starts_before = epochs, epochs._starts
        self._batches = self._number = self.overtaken = 0
        self._ahead: deque[int] = deque()
        self._counted = False
        self._end = math.inf
        self._check: RankCheck | None = None

    @property
    def is_idle(self) -> bool:
        """Programs keep such an iterator without using it again, as after a look at one batch."""
        return self._batches <= 1 or self.cursor.finished

    def start(self, sharded: bool = False, cursor: Cursor | None = None) -> Cursor:
        """A sharded iteration counts from its second batch, so one rank alone may peek.

        `cursor` is a copy of `upcoming` that is already in use. It gets the epoch.
        """
        epochs = self._epochs
        for other in epochs._iterations():
            other.overtaken += 1 + epochs._chosen
            if other._number > self._starts_before:  # both were open at once, as in zip
                other._count()
        if epochs._next.finished and not epochs._chosen:
            epochs._next, epochs._after = Cursor(epochs._after), epochs._after + 1
        self.origin, self.cursor = epochs._next, cursor or replace(epochs._next)
        self.cursor.epoch = self.origin.epoch
        epochs._starts = self._number = epochs._starts + 1
        epochs._live = [*map(weakref.ref, [*epochs._iterations(), self])]
        epochs._latest = self.cursor, self.origin
        if not sharded:
            self._count()
        return self.cursor

    def expect(self, end: float, check: RankCheck | None = None) -> None:
        """`end` is the position after the last batch."""
        self._end, self._check = end, check

    def delivered(self, position: int) -> None:
        if self._check and self._counted:
            self._check.compare(is_last=position >= self._end)
        self._ahead.append(position)
        if len(self._ahead) > self._epochs.lookahead:
            self.cursor.position, self.overtaken = self._ahead.popleft(), 0
            self.cursor.finished = self.cursor.position >= self._end
            self._batches += 1

    def continued(self) -> None:
        if self._batches:
            self._epochs._restored = None
            self._count()

    def exhausted(self) -> None:
        self._epochs._restored = None
        self._count()
        if self._check:
            self._check.compare(is_last=True)

    def closed(self) -> None:
        epochs = self._epochs
        epochs._live = [known for known in epochs._live if known() not in (self, None)]
        if self._check and self._batches and not self._counted:
            if epochs._only_peeked:
                warn_once(
                    "next(iter(loader)) gives a sharded loader's first batch again and again. "
                    "For new batches, keep the iterator or call set_epoch."
                )
            epochs._only_peeked = True

    def _count(self) -> None:
        if self._counted:
            return
        epochs, self._counted = self._epochs, True
        epochs._only_peeked = False
        if epochs._next is self.origin:  # or else `set_epoch` or another iteration has won
            epochs._next, epochs._after = Cursor(epochs._after), epochs._after + 1
            epochs._chosen = False
        if self._check:
            self._check.publish()
