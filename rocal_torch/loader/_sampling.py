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


class RestoredEpoch(int):
    """Given to a sampler on resuming, so that the user's next `set_epoch` can be told from it."""


@dataclass(frozen=True)
class Sampling:
    """With a `batch_size` of None, `sampler` gives whole batches."""

    sampler: Iterable[Any]
    batch_size: int | None
    last_batch: LastBatch
    records: Records

    def __len__(self) -> int:
        count = len(cast(Sized, self.sampler))
        if self.batch_size is None:
            return count
        whole, rest = divmod(count, self.batch_size)
        return whole + (rest > 0 and self.last_batch != "drop")

    def steps(self, start: int = 0) -> Iterator[Step]:
        """From step `start` on. Earlier ones are replayed, which reads no sample."""
        place, digest = 0, 0
        for number, batch in enumerate(self._batches(), 1):
            indices = self.records.checked(batch, "The sampler")
            if not len(indices):
                raise ArgumentError("The batch_sampler gives an empty batch.")
            size = (
                self.batch_size if self.batch_size and self.last_batch == "fill" else len(indices)
            )
            slots = np.arange(size, dtype=np.int64)
            digest = zlib.crc32(indices.data, digest)
            if number > start:
                padding = slots >= len(indices)
                yield Step(np.resize(indices, size), place + slots, padding, number, digest)
            place += size

    def check_replay(self, steps: int, digest: int | None) -> None:
        """`digest` is that of the saved run's first `steps` batches, where it is known."""
        replays = [next(itertools.islice(self.steps(), steps - 1, None), None) for _ in range(2)]
        digests = {step and step.digest for step in replays} | ({digest} - {None})
        if len(digests) > 1 or None in digests:
            raise StateError(
                f"{type(self.sampler).__name__} does not give the same indices again, so this "
                "epoch cannot be resumed. Use shuffle=True, or a sampler whose order follows from "
                "a seed and set_epoch, such as DistributedSampler."
            )

    def epoch_owner(self) -> Any:
        """The sampler that has `set_epoch` and `epoch`, perhaps within a batch sampler."""
        for sampler in (self.sampler, getattr(self.sampler, "sampler", None)):
            if hasattr(sampler, "set_epoch") and isinstance(getattr(sampler, "epoch", None), int):
                return sampler
        return None

    def _batches(self) -> Iterator[Any]:
        items = iter(self.sampler)
        if self.batch_size is None:
            yield from items
            return
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or self.last_batch != "drop":
                yield batch
