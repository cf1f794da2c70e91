"""Steps that come from the user's own sampler. It is obeyed as given, and never sharded."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..values.errors import ArgumentError, StateError
from ..values.order import LastBatch, Step
from ._records import Records


class _RestoredEpoch(int):
    """Given to a sampler on resuming, so that the user's next `set_epoch` can be told from it."""


@dataclass
class Sampling:
    """With a `batch_size` of None, `sampler` gives whole batches."""

    sampler: Iterable[Any]
    batch_size: int | None
    last_batch: LastBatch
    pass_epoch: int | None = None  # the sampler's, when its latest pass began
    _known_epoch: int | None = 0

    def length(self) -> int:
        count = len(cast(Sized, self.sampler))
        if self.batch_size is None:
            return count
        whole, rest = divmod(count, self.batch_size)
        return whole + (rest > 0 and self.last_batch != "drop")

    def steps(self, records: Records, start: int = 0) -> Iterator[Step]:
        """From step `start` on. Earlier ones are replayed, which reads no sample."""
        place, digest = 0, 0
        if isinstance(self.epoch, _RestoredEpoch):
            self.set_epoch(int(self.epoch))
        self.pass_epoch = self.epoch
        for number, batch in enumerate(self._batches(), 1):
            indices = records.checked(batch, "The sampler's batches")
            if not len(indices):
                raise ArgumentError("The batch_sampler gives an empty batch.")
            filled = self.batch_size if self.last_batch == "fill" else None
            slots = np.arange(filled or len(indices), dtype=np.int64)
            digest = zlib.crc32(indices.data, digest)
            if number > start:
                padding = slots >= len(indices)
                yield Step(np.resize(indices, len(slots)), place + slots, padding, number, digest)
            place += len(slots)

    @property
    def epoch(self) -> int | None:
        epoch = getattr(self._epoch_owner(), "epoch", None)
        return epoch if isinstance(epoch, int) else None

    def set_epoch(self, epoch: int) -> None:
        if (owner := self._epoch_owner()) is not None:
            owner.set_epoch(epoch)
        self._known_epoch = self.epoch

    def epoch_set_by_user(self, restored: int) -> int | None:
        """The loader's epoch, if the user has set the sampler's since the last call.

        `restored` is the loader's epoch that goes with a restored one of the sampler's.
        """
        known, self._known_epoch = self._known_epoch, self.epoch
        if self.epoch != known:
            return self.epoch
        return None if type(self.epoch) is type(known) else restored

    def restore(self, records: Records, epoch: int | None, steps: int, digest: int | None) -> None:
        """`digest` is that of the saved run's first `steps` batches, where it is known."""

        def rewind() -> None:
            if epoch is not None:
                self.set_epoch(_RestoredEpoch(epoch))

        def replay() -> int | None:
            rewind()
            step = next(itertools.islice(self.steps(records), steps - 1, None), None)
            return None if step is None else step.digest

        name = type(self.sampler).__name__
        if steps and digest is None and epoch is None and self._epoch_owner() is not None:
            raise StateError(
                f"{name} has set_epoch but no `epoch` attribute, so its order is unknown and this "
                "epoch cannot be resumed. Keep the epoch in `self.epoch`, or use shuffle=True."
            )
        digests = {replay(), replay(), *([] if digest is None else [digest])} if steps else set()
        if len(digests) > 1 or None in digests:
            raise StateError(
                f"{name} does not give the same indices again, so this epoch cannot be resumed. "
                "Use shuffle=True, or a sampler whose order follows from a seed and set_epoch, "
                "such as DistributedSampler."
            )
        rewind()
        self.pass_epoch = epoch

    def _epoch_owner(self) -> Any:
        """The sampler with `set_epoch`, perhaps within a batch sampler. One with `epoch` wins."""
        candidates = (self.sampler, getattr(self.sampler, "sampler", None))
        owners = [sampler for sampler in candidates if hasattr(sampler, "set_epoch")]
        return max(owners, key=lambda owner: hasattr(owner, "epoch"), default=None)

    def _batches(self) -> Iterator[Any]:
        batches = self._grouped()
        while True:
            before, batch = self.epoch, next(batches, None)
            if self.epoch != before:  # a sampler that moves its own epoch on is not the user
                self._known_epoch = self.epoch
            if batch is None:
                return
            yield batch

    def _grouped(self) -> Iterator[Any]:
        items = iter(self.sampler)
        if self.batch_size is None:
            yield from items
            return
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or self.last_batch != "drop":
                yield batch
