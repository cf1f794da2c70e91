"""The passes over other people's datasets: torch's order, with epochs, seeds and a state added."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..values.errors import StateError
from ..values.machine import world
from ..values.seeds import key_of
from ._catalogue import Catalogue
from ._progress import State
from ._replaying import Place, Replayer, mark_of

# The marks of this process's sharded loaders, by their size, shuffling and first epoch.
_marks: defaultdict[tuple[int, bool, int], list[int]] = defaultdict(list)


class TorchOrder:
    """Until a program tells it an epoch or gives it a seed, each pass is torch's own."""

    _seed: int | None
    _mark: int | None  # of the sampler's generator, at the first pass
    _first_place: Place | None  # so that epoch 0 can come again

    def __init__(
        self, sampler: Any, catalogue: Catalogue, seed: int | None, in_order: bool
    ) -> None:
        self._replayer, self._catalogue, self._in_order = Replayer(sampler), catalogue, in_order
        self._epochs = self._replayer.epochs
        self._is_seeded = seed is not None
        self._next, self._is_chosen = Place(0), False
        self._latest: Place | None = None
        self._told: int | None = None
        self._mark_at_iter = 0
        self._start_run(seed)

    def set_epoch(self, epoch: int) -> None:
        self._notice()
        self._choose(epoch)
        if not self._next.position:
            self._epochs.set(epoch)

    def skip(self, batches: int) -> None:
        self._next, self._is_chosen = Place(self.next_epoch(), batches), True

    def next_epoch(self) -> int:
        return self._upcoming().epoch

    def open(self, again: bool) -> Place:
        """At `iter`. The place is a draft, since `set_epoch` may yet follow."""
        place = self._upcoming()
        if not again:
            self._mark_at_iter = mark_of(self._replayer.generator)
        if self._mark is None:
            self._mark = self._mark_at_iter
        if place.turn == (0, 0) and self._first_place and self._replayer.shuffled is not None:
            place.generator = place.generator or self._first_place.generator
        return place

    def indices(self, place: Place) -> Iterator[Any]:
        if self._is_over(place):
            return iter(())
        indices = self._replayer.indices(place, self._order_key(place))
        return itertools.islice(indices, place.position, None)

    def has_moved_from(self, draft: Place) -> bool:
        now = self._upcoming()
        has_other_turn = now.turn != draft.turn and self._follows_epochs()
        return has_other_turn or now.position != draft.position or self._mark is None

    def begin(self, place: Place, free_seed: int, view_seed: int) -> None:
        """At the first `next`. `view_seed` tells apart loaders that have the same generator."""
        place.epoch, place.sampler_epoch = self.next_epoch(), self._epochs.begin_pass()
        if self._seed is None:
            self._seed = self._first_seed(place.epoch)
            self._view_seed = view_seed if world().ranks == 1 else 0
        if place.seed is None and (self._follows_epochs() or world().ranks > 1):
            place.seed = key_of("pass", self._seed, self._view_seed, *place.turn)
        elif place.seed is None:
            place.seed = key_of(free_seed, view_seed)
        self._next, self._is_chosen, self._latest = Place(place.epoch + 1), False, place
        if place.turn == (0, 0) and self._follows_epochs():
            self._first_place = place

    def end(self, place: Place) -> None:
        if self._latest is place:
            self._latest = None

    def state(self) -> State:
        self._notice()
        replayer, data = self._replayer, self._catalogue.fingerprint()
        place, ranks = self._latest or self._next, world().ranks
        if (
            ranks > 1
            and replayer.has("generator")
            and not replayer.has("num_replicas", "num_processes")
        ):
            data += f" as rank {world().rank} draws it"
        epoch = place.sampler_epoch if place.position else self._epochs.value
        return State(
            data,
            self._catalogue.size,
            replayer.shuffled is not None,
            self._seed,
            place.epoch,
            place.position,
            sampler_ranks=ranks,
            sampler_batch_size=getattr(replayer.sampler, "batch_size", None),
            sampler_epoch=None if epoch is None else int(epoch),
            sampler_digest=place.digest,
            sampler_generator=place.generator,
            pass_seed=place.seed,
        )

    def restore(self, state: State) -> None:
        self._catalogue.may_have_changed()
        state.check_fits(self.state())
        place, seed = Place(state.epoch), self._seed if state.seed is None else state.seed
        if state.position:
            drawn = state.pass_seed, state.sampler_generator, state.sampler_digest
            place = Place(state.epoch, state.position, *drawn, state.sampler_epoch)
        if place.position and not self._is_over(place):
            if not self._in_order:
                raise StateError("With in_order=False, an epoch cannot be resumed. Leave it out.")
            self._replayer.check(place, None if place.generator else _key_of(seed, place))
        self._epochs.restore(state.sampler_epoch)
        self._seed, self._told = seed, state.sampler_epoch
        self._next, self._is_chosen, self._latest = place, False, None

    def _start_run(self, seed: int | None) -> None:
        self._seed, self._view_seed = seed, 0
        self._mark = self._first_place = None

    def _upcoming(self) -> Place:
        """Where the next pass starts. One saved after its last batch is over, unless chosen."""
        self._notice()
        goes_on = self._is_chosen or not self._is_over(self._next)
        place = self._next if goes_on else Place(self._next.epoch + 1)
        return replace(place, sampler_epoch=self._epochs.value)

    def _order_key(self, place: Place) -> int | None:
        """None leaves the order to torch's generator."""
        is_first = place.turn == (0, 0) and not self._is_seeded
        if place.generator or ((is_first or not self._follows_epochs()) and place.seed is None):
            return None
        return _key_of(self._mark if self._seed is None else self._seed, place)

    def _first_seed(self, epoch: int) -> int:
        assert self._mark is not None
        given = self._replayer.seed
        if self._replayer.shuffled is not None or (given is None and world().ranks == 1):
            return self._mark
        # It has to be the same on all ranks, and yet differ between two loaders of one dataset.
        marks = _marks[self._catalogue.size, bool(self._replayer.find(bool, "shuffle")), epoch]
        marks += [] if self._mark in marks else [self._mark]
        return key_of(given or 0, marks.index(self._mark))

    def _choose(self, epoch: int) -> None:
        self._next = self._next if epoch == self._next.epoch else Place(epoch)
        self._is_chosen, self._told, self._latest = True, epoch, None

    def _notice(self) -> None:
        epoch = self._epochs.set_by_user(restored=self._next.epoch)
        if epoch is None:
            return
        told = self._epochs.value
        if (
            told is not None
            and self._told is not None
            and told < self._told
            and not self._is_seeded
        ):
            self._start_run(None)  # such as a second `fit`, which is not to repeat the first
        if self._next.sampler_epoch not in (None, told):
            self._next = Place(epoch)
        self._choose(epoch)
        self._told = told

    def _follows_epochs(self) -> bool:
        return self._is_seeded or self._told is not None or self._epochs.value is not None

    def _is_over(self, place: Place) -> bool:
        try:
            return place.position > 0 and place.position >= len(self._replayer.sampler)
        except (TypeError, NotImplementedError):
            return False


def _key_of(seed: int | None, place: Place) -> int:
    return key_of("order", seed or 0, *place.turn)
