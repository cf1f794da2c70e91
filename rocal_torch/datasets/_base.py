"""What all datasets share: indexing, and iteration under torch's own DataLoader."""

import itertools
import mmap
import operator
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from ..decoding.chain import Batch, chain_of, run_chain
from ..decoding.encoded import EncodedImages
from ..decoding.images import Images
from ..decoding.workspace import Workspace
from ..native.draws import Draws
from ..values.arrays import Ints
from ..values.errors import whole_number
from ..values.machine import ShardArgument, announce, checked_shard, resolve_shard, world
from ..values.order import Order, Shard
from ..values.seeds import key_of, torch_seed

Sample = tuple[torch.Tensor, int]


def _shared_number(value: int) -> torch.Tensor:
    """Forked workers inherit this memory, and torch shares a tensor with those that it spawns."""
    return torch.frombuffer(mmap.mmap(-1, 8), dtype=torch.int64).fill_(value)


class Dataset(IterableDataset[Sample]):
    """Records that can be read in any order. Lengths and indices are global, not the shard's.

    Args:
        labels: one for each record, -1 where there is none.
        transform: one of ours, or any callable that takes a uint8 [C, H, W] tensor.
        shuffle: whether each epoch has a new order. A loader's own `shuffle` overrides it.
        seed: for the order and the random draws. By default, 0 when sharded, else from torch.
        shard: "auto" for this rank's share under torchrun, (index, count), or None for everything.
    """

    def __init__(
        self,
        labels: Ints,
        transform: Callable[..., Any] | None,
        shuffle: bool,
        seed: int | None,
        shard: ShardArgument,
    ) -> None:
        chain_of([transform])
        self.targets = labels
        self.transform = transform
        self.shuffle = shuffle
        self.seed = None if seed is None else whole_number("seed", seed)
        self.shard = checked_shard(shard)
        self._world_when_pickled = Shard(0, 1)
        self.epoch_setting = (0, 0)  # the epoch, and how often it has been set
        self._epoch_for_workers = _shared_number(0)
        self._worker_that_ran: int | None = None

    @abstractmethod
    def read(self, indices: Ints, workspace: Workspace) -> EncodedImages: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Tells these records from others, wherever they are stored and labelled."""

    @abstractmethod
    def location(self) -> str:
        """Where the data is stored."""

    def __len__(self) -> int:
        return len(self.targets)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the random draws of the next pass."""
        epoch = whole_number("epoch", epoch, least=0)
        self.epoch_setting = (epoch, self.epoch_setting[1] + 1)
        self._epoch_for_workers.fill_(epoch)

    def __getitem__(self, index: int) -> Sample:
        """One image on the CPU and its label, with draws from torch's generator."""
        index = range(len(self))[operator.index(index)]
        indices = np.array([index], np.int64)
        return self._load(indices, Draws(torch_seed(), indices), Workspace(torch.device("cpu")))

    def __iter__(self) -> Iterator[Sample]:
        """This rank's and this worker's samples. Every rank gets the same number."""
        shard, worker = resolve_shard(self.shard), get_worker_info()
        if self.shard == "auto" and shard.ranks == 1 and worker:
            shard = self._world_when_pickled
        seed, (epoch, _) = self.seed, self.epoch_setting
        if worker:
            if self._worker_that_ran == os.getpid():  # a persistent one, with an old copy of us
                epoch = int(self._epoch_for_workers)
            self._worker_that_ran = os.getpid()
        if seed is None:
            # Each pass, torch draws one number and adds the worker's id to it.
            seed = 0 if shard.ranks > 1 else worker.seed - worker.id if worker else torch_seed()
        order = Order(len(self), 1, shard, "partial", self.shuffle, seed, epoch)
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        if first == 0:
            announce(order)
        key, workspace = key_of("draws", seed, epoch), Workspace(torch.device("cpu"))
        for step in itertools.islice(order, first, None, stride):
            yield self._load(step.indices, Draws(key, step.places), workspace)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return {**vars(self), "_world_when_pickled": world()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self._epoch_for_workers.is_shared():
            self._epoch_for_workers = _shared_number(self.epoch_setting[0])

    def _load(self, index: Ints, draws: Draws, workspace: Workspace) -> Sample:
        source = self.read(index, workspace)
        source.raise_problems()
        batch = Batch(Images.of(source), source.name_of)
        batch = run_chain(chain_of([self.transform]), batch, draws)
        return batch.tensor()[0], int(self.targets[index[0]])
