"""The epoch of the user's sampler, which is how most programs tell a loader theirs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


def samplers_within(sampler: Any) -> Iterator[Any]:
    """Itself, and those that it wraps."""
    while sampler is not None:
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        inner = getattr(sampler, "sampler", None) if inner is None else inner
        sampler = None if inner is sampler else inner


def is_sharded(sampler: Any) -> bool:
    return any(getattr(one, "num_replicas", 1) != 1 for one in samplers_within(sampler))


class _Restored(int):
    """Given to a sampler on resuming, so that the user's next `set_epoch` can be told from it."""


@dataclass
class SamplerEpoch:
    sampler: Any
    _known: int | None = 0

    @property
    def owner(self) -> Any:
        """The sampler with `set_epoch`, perhaps within a batch sampler. One with `epoch` wins."""
        owners = [one for one in samplers_within(self.sampler) if hasattr(one, "set_epoch")]
        return max(owners, key=lambda owner: hasattr(owner, "epoch"), default=None)

    @property
    def value(self) -> int | None:
        epoch = getattr(self.owner, "epoch", None)
        return epoch if isinstance(epoch, int) else None

    def set(self, epoch: int) -> None:
        if (owner := self.owner) is not None:
            owner.set_epoch(epoch)
        self._known = self.value

    def restore(self, epoch: int | None) -> None:
        if epoch is not None:
            self.set(_Restored(epoch))

    def begin_pass(self) -> int | None:
        if isinstance(epoch := self.value, _Restored):
            self.set(int(epoch))
        return self.value

    @contextmanager
    def moving_by_itself(self) -> Iterator[None]:
        """A sampler that moves its own epoch on, as it gives indices, is not the user."""
        before = self.value
        yield
        if self.value != before:
            self._known = self.value

    def set_by_user(self, restored: int) -> int | None:
        """The loader's epoch, if the user has set the sampler's since the last call.

        `restored` is the loader's epoch that goes with a restored one of the sampler's.
        """
        known, self._known = self._known, self.value
        if self._known != known:
            return self._known
        return None if type(self._known) is type(known) else restored
