"""The passes over other people's datasets: torch's order, with epochs and a state added.

A pass draws from torch's generators just what torch's loader would, so it has the same order. To
resume it, the state holds the generator as it was then.
"""

import base64
import hashlib
import itertools
import math
import operator
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..values.errors import StateError
from ..values.machine import world
from ..values.seeds import key_of
from ._catalogue import Catalogue
from ._progress import State
from ._sampler_epoch import SamplerEpoch, samplers_within
from ._samplers import Shuffled

_REPLAYED_BEYOND = 8  # batches, so that even an early place shows a sampler that is random

# The marks of this process's sharded loaders, by their size, shuffling and first epoch.
_marks: defaultdict[tuple[int, bool, int], list[int]] = defaultdict(list)


@dataclass
class Place:
    """Where a pass stands, and all that it needs to go on from there."""

    epoch: int
    position: int = 0  # batches handed over
    seed: int | None = None  # of its draws
    generator: str | None = None  # as the sampler found it, if it drew from it
    digest: int | None = None  # of its first batch; on several ranks, the sampler's seed
    sampler_epoch: int | None = None


class TorchOrder:
    """`sampler` gives the indices of whole batches, or of samples if there are no batches."""

    def __init__(
        self, sampler: Any, catalogue: Catalogue, seed: int | None, in_order: bool
    ) -> None:
        self._sampler, self._catalogue, self._in_order = sampler, catalogue, in_order
        self._epochs = SamplerEpoch(sampler)
        self._seed, self._is_seeded = seed, seed is not None
        self._mark: int | None = None  # of the generator, at the first pass
        self._next, self._is_chosen = Place(0), False
        self._latest: Place | None = None
        self._has_been_told = False
        self._first_generator: str | None = None  # so that epoch 0 can come again

    def set_epoch(self, epoch: int) -> None:
        self._notice()
        self._epochs.set(epoch)
        self._choose(epoch)

    def skip(self, batches: int) -> None:
        self._next, self._is_chosen = Place(self.next_epoch(), batches), True

    def upcoming(self) -> Place:
        """Where the next pass starts. One saved after its last batch is over, unless chosen."""
        self._notice()
        is_over = self._next.position and self._next.position >= self._length()
        place = Place(self._next.epoch + 1) if is_over and not self._is_chosen else self._next
        return replace(place, sampler_epoch=self._epochs.value)

    def next_epoch(self) -> int:
        return self.upcoming().epoch

    def open(self) -> Place:
        """At `iter`. The place is a draft, since `set_epoch` may yet follow."""
        if self._mark is None:
            self._mark = mark_of(self._generator())
        return self.upcoming()

    def has_moved_from(self, draft: Place) -> bool:
        now = self.upcoming()
        return (
            now.position != draft.position
            or (now.epoch != draft.epoch and self._follows_epochs())
            or (now.sampler_epoch or 0) != (draft.sampler_epoch or 0)
        )

    def begin(self, place: Place, free_seed: int) -> None:
        """At the first `next`. `free_seed` is for a program that leaves epochs alone."""
        place.epoch, place.sampler_epoch = self.next_epoch(), self._epochs.begin_pass()
        if self._seed is None:
            self._seed = self._first_seed(place.epoch)
        if place.seed is None:
            is_steady = self._follows_epochs() or world().ranks > 1
            place.seed = key_of("pass", self._seed, place.epoch) if is_steady else free_seed
        self._next, self._is_chosen, self._latest = Place(place.epoch + 1), False, place

    def end(self, place: Place) -> None:
        if self._latest is place:
            self._latest = None

    def indices(self, place: Place) -> Iterator[Any]:
        """From its position on. Nothing is drawn before the first is asked for."""
        start = place.position
        return (
            itertools.islice(self._all_indices(place), start, None)
            if start < self._length()
            else iter(())
        )

    def state(self) -> State:
        self._notice()
        data = self._catalogue.fingerprint()
        place, ranks = self._latest or self._next, world().ranks
        inner = list(samplers_within(self._sampler))
        is_sharded = any(hasattr(s, "num_replicas") or hasattr(s, "num_processes") for s in inner)
        if ranks > 1 and not is_sharded and any(hasattr(one, "generator") for one in inner):
            data += f" as rank {world().rank} draws it"
        epoch = place.sampler_epoch if place.position else self._epochs.value
        return State(
            data,
            self._catalogue.size,
            self._shuffled() is not None,
            self._seed,
            place.epoch,
            place.position,
            sampler_ranks=ranks,
            sampler_batch_size=getattr(self._sampler, "batch_size", None),
            sampler_epoch=None if epoch is None else int(epoch),
            sampler_digest=place.digest,
            sampler_generator=place.generator,
            pass_seed=place.seed,
        )

    def restore(self, state: State) -> None:
        self._catalogue.may_have_changed()
        state.check_fits(self.state())
        place = Place(state.epoch)
        if state.position:
            drawn = state.pass_seed, state.sampler_generator, state.sampler_digest
            place = Place(state.epoch, state.position, *drawn, state.sampler_epoch)
        own_seed, self._seed = self._seed, self._seed if state.seed is None else state.seed
        try:
            if 0 < place.position < self._length():
                self._check_replay(place)
        except StateError:
            self._seed = own_seed
            raise
        self._epochs.restore(state.sampler_epoch)
        self._next, self._is_chosen, self._latest = place, False, None

    def _check_replay(self, place: Place) -> None:
        if not self._in_order:
            raise StateError("With in_order=False, an epoch cannot be resumed. Leave that out.")

        def replay() -> tuple[int | None, list[int | None]]:
            self._epochs.restore(place.sampler_epoch)
            indices = self._all_indices(trial := replace(place))
            some = itertools.islice(indices, place.position + _REPLAYED_BEYOND)
            digests = list(map(_digest_of, some))
            return trial.digest, digests

        with torch.random.fork_rng(devices=[]):
            first, second = replay(), replay()
        owner = self._epochs.owner
        hides_epoch = owner is not None and not hasattr(owner, "epoch") and world().ranks > 1
        if first != second or place.digest != first[0] or hides_epoch:
            raise StateError(
                f"{type(self._sampler).__name__} does not give the same indices again, so this "
                "epoch cannot be resumed. Keep its seed as it was. Use shuffle=True, one of "
                "torch's samplers, or one whose order follows from a seed and from its `epoch`."
            )

    def _all_indices(self, place: Place) -> Iterator[Any]:
        follows = self._follows_epochs()
        if (shuffled := self._shuffled()) is not None:
            is_torchs = not follows or (place.epoch == 0 and not self._is_seeded) or place.generator
            seed = self._mark if self._seed is None else self._seed
            shuffled.key = None if is_torchs else key_of("order", seed or 0, place.epoch)
            if follows and is_torchs:
                place.generator = place.generator or self._first_generator
        generator = self._generator()
        found = generator.get_state()
        before = _restore(generator, place.generator) if place.generator else found
        items = itertools.chain(self._sampler)  # some samplers start anew at each `iter`
        first = list(itertools.islice(items, 1))
        has_drawn = not torch.equal(before, generator.get_state())
        if place.generator and generator is torch.default_generator:
            generator.set_state(found)
        place.generator = base64.b64encode(before.numpy().data).decode() if has_drawn else None
        # Each rank has its own batches, and a state must be the same on all.
        place.digest = (
            _digest_of(first[0]) if first and world().ranks == 1 else self._samplers_seed()
        )
        if place.epoch == 0:
            self._first_generator = place.generator
        if self._epochs.value != place.sampler_epoch is not None:
            self._epochs.accept()
        yield from first
        epoch = self._epochs.value
        yield from items
        if self._epochs.value != epoch:
            self._epochs.accept()

    def _first_seed(self, epoch: int) -> int:
        assert self._mark is not None
        given = self._samplers_seed()
        if self._shuffled() is not None or (given is None and world().ranks == 1):
            return self._mark
        # It has to be the same on all ranks, and yet differ between two loaders of one dataset.
        shuffles = any(
            getattr(one, "shuffle", False) is True for one in samplers_within(self._sampler)
        )
        marks = _marks[self._catalogue.size, shuffles, epoch]
        marks += [] if self._mark in marks else [self._mark]
        return key_of(given or 0, marks.index(self._mark))

    def _samplers_seed(self) -> int | None:
        inner = samplers_within(self._sampler)
        seeds = (getattr(one, name, None) for one in inner for name in ("seed", "initial_seed"))
        return next((seed for seed in seeds if isinstance(seed, int)), None)

    def _choose(self, epoch: int) -> None:
        self._next = self._next if epoch == self._next.epoch else Place(epoch)
        self._is_chosen, self._has_been_told, self._latest = True, True, None

    def _notice(self) -> None:
        if (epoch := self._epochs.set_by_user(restored=self._next.epoch)) is not None:
            self._choose(epoch)

    def _follows_epochs(self) -> bool:
        return self._is_seeded or self._has_been_told or self._epochs.value is not None

    def _length(self) -> float:
        return operator.length_hint(self._sampler) or math.inf

    def _shuffled(self) -> Shuffled | None:
        return next((s for s in samplers_within(self._sampler) if isinstance(s, Shuffled)), None)

    def _generator(self) -> torch.Generator:
        found = (getattr(one, "generator", None) for one in samplers_within(self._sampler))
        return next((g for g in found if isinstance(g, torch.Generator)), torch.default_generator)


def mark_of(generator: torch.Generator) -> int:
    """A number that follows from its state. Drawing one would change what the program draws."""
    return key_of(hashlib.sha256(generator.get_state().numpy().data).hexdigest())


def _digest_of(indices: Any) -> int | None:
    """None unless they are whole numbers."""
    try:
        each = (
            indices
            if isinstance(indices, list | tuple) or getattr(indices, "ndim", False)
            else [indices]
        )
        return zlib.crc32(str(list(map(operator.index, each))).encode())
    except TypeError:
        return None


def _restore(generator: torch.Generator, text: str) -> torch.Tensor:
    try:
        state = torch.frombuffer(bytearray(base64.b64decode(text)), dtype=torch.uint8)
        generator.set_state(state)
    except (ValueError, RuntimeError) as error:
        raise StateError(
            "This state is damaged: 'sampler_generator' is none of torch's."
        ) from error
    return state
