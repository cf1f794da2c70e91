"""Which samples come when: the order or the sampler, the epoch, and saving and restoring both."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..values.machine import announce, resolve_shard, world
from ..values.order import LastBatch, Order, Step
from ..values.seeds import key_of
from ._agreement import check_agreement
from ._progress import Cursor, Progress, State
from ._records import Records
from ._sampling import RestoredEpoch, Sampling


@dataclass
class Schedule:
    records: Records
    sampling: Sampling | None
    batch_size: int
    last_batch: LastBatch
    shuffle: bool | None
    seed: int | None
    unsharded_seed: int
    progress: Progress = field(default_factory=Progress)
    _dataset_settings: int = 0
    _sampler_epoch: int = 0

    def length(self) -> int:
        return len(self.order(Cursor(0)) if self.sampling is None else self.sampling)

    def order(self, start: Cursor) -> Order:
        """Worked out each time, since a process group may be started after the loader is built."""
        dataset = self.records.dataset
        shard = resolve_shard(dataset.shard)
        seeds = (self.seed, dataset.seed, 0 if shard.ranks > 1 else self.unsharded_seed)
        seed = int(next(seed for seed in seeds if seed is not None))
        shuffle = bool(dataset.shuffle if self.shuffle is None else self.shuffle)
        size = len(self.records)
        return Order(size, self.batch_size, shard, self.last_batch, shuffle, seed, *start[:2])

    def steps(self, start: Cursor) -> Iterator[Step]:
        if self.sampling is None:
            return iter(self.order(start))
        return self.sampling.steps(start.position)

    def draws_key(self, epoch: int) -> int:
        # Places are global in our own order, and each rank's own in a sampler's.
        whose = "draws" if self.sampling is None else f"draws of rank {world().rank}"
        return key_of(whose, self.order(Cursor(epoch)).seed, epoch)

    def begin(self) -> tuple[Cursor, Iterator[Step]]:
        """Where the next pass starts, and its steps."""
        self._notice_epochs()
        start = self.progress.start
        steps = self.steps(start)
        if start.position and not self.progress.chosen:
            # A state saved after an epoch's last batch goes on with the next epoch.
            if (step := next(steps, None)) is None:
                start = Cursor(start.epoch + 1)
                steps = self.steps(start)
            else:
                steps = itertools.chain([step], steps)
        if self.sampling is None:
            announce(order := self.order(start))
            if self.records.dataset.shard == "auto":
                check_agreement(self.records, order)
        return start, steps

    def set_epoch(self, epoch: int) -> None:
        if (sampler := self._epoch_sampler()) is not None:
            sampler.set_epoch(epoch)
        self._notice_epochs()
        self.progress.set_epoch(epoch)

    def state(self) -> State:
        self._notice_epochs()
        cursor, sampling = self.progress.now, self.sampling
        order, sampler = self.order(cursor), self._epoch_sampler()
        ranks = None if sampling is None else world().ranks
        return State(
            data=self.records.fingerprint(),
            size=order.size,
            shuffle=order.shuffle,
            seed=order.seed,
            epoch=cursor.epoch,
            position=cursor.position,
            sampler_ranks=ranks,
            sampler_batch_size=None if sampling is None else sampling.batch_size,
            sampler_epoch=None if sampler is None else int(sampler.epoch),
            # Each rank has its own, and a state must be the same on all.
            sampler_digest=cursor.digest if ranks == 1 else None,
        )

    def restore(self, state: State) -> None:
        state.check_fits(self.state())
        if (sampler := self._epoch_sampler()) is not None and state.sampler_epoch is not None:
            sampler.set_epoch(RestoredEpoch(state.sampler_epoch))
            self._sampler_epoch = sampler.epoch
        if self.sampling is not None and state.position:
            self.sampling.check_replay(state.position, state.sampler_digest)
        self.seed = state.seed
        self.progress.restore(Cursor(state.epoch, state.position, state.sampler_digest or 0))

    def _epoch_sampler(self) -> Any:
        return None if self.sampling is None else self.sampling.epoch_owner()

    def _notice_epochs(self) -> None:
        """`set_epoch` on the dataset or on the sampler counts as if the loader had been told."""
        epoch, settings = self.records.dataset.epoch_setting()
        if settings != self._dataset_settings:
            self._dataset_settings = settings
            self.progress.set_epoch(epoch)
        if (sampler := self._epoch_sampler()) is not None:
            seen, self._sampler_epoch = self._sampler_epoch, sampler.epoch
            if sampler.epoch != seen:
                self.progress.set_epoch(sampler.epoch)
            elif type(sampler.epoch) is not type(seen):
                self.progress.set_epoch(self.progress.start.epoch)
