"""What `loader.sampler` is when the user gives none. Frameworks tell the epoch through it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler

from ..values.order import Order, Shard
from ..values.seeds import permutation_of
from ._lightning import is_called_by_trainer
from ._progress import Cursor
from ._schedule import Schedule


class _WithEpoch:
    epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class InOrder(_WithEpoch, SequentialSampler):
    """For other people's datasets."""


class Shuffled(_WithEpoch, RandomSampler):
    """For other people's datasets. It is torch's own, unless the loader gives it a `key`."""

    key: int | None = None

    def __iter__(self) -> Iterator[int]:
        if self.key is None:
            torchs: Iterator[int] = super().__iter__()
            return torchs
        return iter(np.resize(permutation_of(len(self.data_source), self.key), len(self)).tolist())


class OwnSampler(DistributedSampler[int]):
    """Shows the order of one of our datasets. Its class tells Lightning not to shard again."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def __getattr__(self, name: str) -> Any:
        if name not in ("dataset", "epoch", "seed", "shuffle", "rank", "num_replicas"):
            raise AttributeError(name)
        order = self._order()
        shard = {"rank": order.shard.rank, "num_replicas": order.shard.ranks}
        return (vars(order) | shard | {"dataset": self._schedule.given})[name]

    def __iter__(self) -> Iterator[int]:
        return (index for step in self._order() for index in step.indices.tolist())

    def __len__(self) -> int:
        return sum(len(step.indices) for step in self._order())

    def set_epoch(self, epoch: int) -> None:
        # A Trainer that cycles through a short loader would else repeat its passes in later epochs.
        if not is_called_by_trainer() or epoch >= self._schedule.progress.start.epoch:
            self._schedule.set_epoch(epoch)

    def _order(self) -> Order:
        return self._schedule.order(Cursor(self._schedule.next_epoch()))


@dataclass
class AllBatches(_WithEpoch):
    """The order of one of our datasets for a single rank, for a framework to shard."""

    schedule: Schedule

    @property
    def batch_size(self) -> int | None:
        return None if self.schedule.batch_seconds else self.schedule.batch_size

    @property
    def drop_last(self) -> bool:
        return self.schedule.last_batch == "drop"

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self._order())

    def __len__(self) -> int:
        return len(self._order())

    def _order(self) -> Order:
        return replace(self.schedule.order(Cursor(self.epoch or 0)), shard=Shard(0, 1))
