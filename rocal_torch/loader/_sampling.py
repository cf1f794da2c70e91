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
from ._sampler_epoch import SamplerEpoch


@dataclass
class Sampling:
    """With a `batch_size` of None, `sampler` gives whole batches."""

    sampler: Iterable[Any]
    batch_size: int | None
    last_batch: LastBatch
    pass_epoch: int | None = None  # the sampler's, when its latest pass began

    def __post_init__(self) -> None:
        self.epochs = SamplerEpoch(self.sampler)

    def length(self) -> int:
        count = len(cast(Sized, self.sampler))
        if self.batch_size is None:
            return count
        whole, rest = divmod(count, self.batch_size)
        return whole + (rest > 0 and self.last_batch != "drop")

    def steps(self, records: Records, start: int = 0) -> Iterator[Step]:
        """From step `start` on. Earlier ones are replayed, which reads no sample."""
        place, digest = 0, 0
        self.pass_epoch = self.epochs.begin_pass()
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

    def restore(self, records: Records, epoch: int | None, steps: int, digest: int | None) -> None:
        """`digest` is that of the saved run's first `steps` batches, where it is known."""

        def replay() -> int | None:
            self.epochs.restore(epoch)
            step = next(itertools.islice(self.steps(records), steps - 1, None), None)
            return None if step is None else step.digest

        name = type(self.sampler).__name__
        if steps and digest is None and epoch is None and self.epochs.owner is not None:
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
        self.epochs.restore(epoch)
        self.pass_epoch = epoch

    def _batches(self) -> Iterator[Any]:
        batches = self._grouped()
        while True:
            with self.epochs.moving_by_itself():
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _grouped(self) -> Iterator[Any]:
        items = itertools.chain(self.sampler)  # some samplers start anew at each `iter`
        if self.batch_size is None:
            yield from items
            return
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or self.last_batch != "drop":
                yield batch
