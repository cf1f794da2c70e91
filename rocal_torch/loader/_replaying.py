"""Takes indices from a sampler as torch's loader would, and so that they can be taken again.

torch's samplers draw their whole order at `iter` or at the first `next`. To resume, it is enough to
have their generator as it was then.
"""

import base64
import hashlib
import itertools
import operator
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..values.errors import StateError
from ..values.machine import world
from ..values.seeds import key_of
from ._sampler_epoch import SamplerEpoch, samplers_within
from ._samplers import Shuffled

_REPLAYED_BEYOND = 8  # batches, so that even an early place shows a sampler that is random


@dataclass
class Place:
    """Where a pass stands, and all that it needs to go on from there."""

    epoch: int
    position: int = 0  # batches handed over
    seed: int | None = None  # of its draws
    generator: str | None = None  # as the sampler found it, if it drew from it
    digest: int | None = None  # of its first batch; on several ranks, the sampler's seed
    sampler_epoch: int | None = None

    @property
    def turn(self) -> tuple[int, int]:
        """The epoch that was last told, and the passes since. No later epoch has the same."""
        told = self.epoch if self.sampler_epoch is None else int(self.sampler_epoch)
        return told, self.epoch - told


class Replayer:
    """`sampler` gives the indices of whole batches, or of samples if there are no batches."""

    def __init__(self, sampler: Any) -> None:
        self.sampler, self.epochs = sampler, SamplerEpoch(sampler)

    def find(self, kind: type, *names: str) -> Any:
        """The first attribute of that type, in the sampler or those that it wraps."""
        found = (
            getattr(one, name, None) for one in samplers_within(self.sampler) for name in names
        )
        return next((value for value in found if isinstance(value, kind)), None)

    def has(self, *names: str) -> bool:
        return any(hasattr(one, name) for one in samplers_within(self.sampler) for name in names)

    @property
    def shuffled(self) -> Shuffled | None:
        return next((s for s in samplers_within(self.sampler) if isinstance(s, Shuffled)), None)

    @property
    def generator(self) -> torch.Generator:
        return self.find(torch.Generator, "generator") or torch.default_generator

    @property
    def seed(self) -> int | None:
        seed: int | None = self.find(int, "seed", "initial_seed")
        return seed

    def indices(self, place: Place, key: int | None) -> Iterator[Any]:
        """From the epoch's start. It calls `iter` now. `key` is for `Shuffled`."""
        saved, place.generator = place.generator, None
        with self._drawing(place, saved), self._keyed(key):
            # Through `next` alone: some samplers are their own iterators, and restart at `iter`.
            items = map(next, itertools.repeat(iter(self.sampler)))
        return self._drawn(items, place, saved, key)

    def check(self, place: Place, key: int | None) -> None:
        def replay() -> tuple[int | None, list[int | None]]:
            self.epochs.restore(place.sampler_epoch)
            indices = self.indices(trial := replace(place), key)
            some = itertools.islice(indices, place.position + _REPLAYED_BEYOND)
            digests = list(map(_digest_of, some))
            return trial.digest, digests

        with torch.random.fork_rng(devices=[]):
            first, second = replay(), replay()
        owner = self.epochs.owner
        hides_epoch = owner is not None and not hasattr(owner, "epoch") and world().ranks > 1
        if first != second or place.digest != first[0] or hides_epoch:
            raise StateError(
                f"{type(self.sampler).__name__} does not give the same indices again, so this "
                "epoch cannot be resumed. Keep its seed as it was. Use shuffle=True, one of "
                "torch's samplers, or one whose order follows from a seed and from its `epoch`."
            )

    def _drawn(
        self, items: Iterator[Any], place: Place, saved: str | None, key: int | None
    ) -> Iterator[Any]:
        with self._drawing(place, saved), self._keyed(key), self.epochs.moving_by_itself():
            first = list(itertools.islice(items, 1))
        # Each rank has its own batches, and a state must be the same on all.
        place.digest = _digest_of(first[0]) if first and world().ranks == 1 else self.seed
        yield from first
        with self.epochs.moving_by_itself():
            yield from items

    @contextmanager
    def _drawing(self, place: Place, saved: str | None) -> Iterator[None]:
        """Lets the sampler draw from the `saved` generator, or else notes what it drew from."""
        generator = self.generator
        found = generator.get_state()
        before = _restore(generator, saved) if saved else found
        yield
        has_drawn = not torch.equal(before, generator.get_state())
        if saved and (generator is torch.default_generator or not has_drawn):
            generator.set_state(found)
        if has_drawn and place.generator is None:
            place.generator = base64.b64encode(before.numpy().data).decode()

    @contextmanager
    def _keyed(self, key: int | None) -> Iterator[None]:
        if (shuffled := self.shuffled) is None:
            yield
            return
        shuffled.key = key
        try:
            yield
        finally:
            shuffled.key = None


def mark_of(generator: torch.Generator) -> int:
    """A number that follows from its state. Drawing one would change what the program draws."""
    return key_of(hashlib.sha256(generator.get_state().numpy().data).hexdigest())


def _digest_of(indices: Any) -> int | None:
    """None unless they are whole numbers."""
    try:
        each = indices if isinstance(indices, Collection) else [indices]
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
