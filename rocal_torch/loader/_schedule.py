"""Which samples come when: the order or the sampler, the epoch, and saving and restoring both."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..values.errors import StateError, warn_once
from ..values.machine import announce, has_process_group, resolve_shard, world
from ..values.order import Grouping, LastBatch, Order, Step
from ..values.packing import Budget, Packing
from ..values.seeds import key_of
from ._agreement import check_agreement
from ._progress import FREE_PEEKS, Cursor, Progress, State, Tracker
from ._records import Records
from ._sampling import Sampling

# Sharded loaders that have run a whole first epoch with neither a seed nor `set_epoch`, by their
# kind. All ranks count alike, so this is the next one's seed: else a program that builds its loader
# for each epoch would get the same epoch every time.
_predecessors: Counter[tuple[str, int, bool]] = Counter()


@dataclass
class Schedule:
    given: Any  # the loader's dataset
    records: Records  # what that held when the latest pass began
    sampling: Sampling | None
    batch_size: int
    last_batch: LastBatch
    shuffle: bool | None
    seed: int | None
    unsharded_seed: int
    groups: bool  # by aspect ratio
    batch_seconds: float | None
    progress: Progress = field(default_factory=Progress)
    _sharded_seed: int | None = None
    _dataset_settings: int = 0
    _resumed_runs: dict[int, int] = field(default_factory=dict)  # by epoch; see Grouping.run
    _resumed_budgets: dict[int, Budget] = field(default_factory=dict)  # likewise

    def __post_init__(self) -> None:
        if self._sharded_seed is None:
            self._sharded_seed = _predecessors[self._kind()] if _predecessors else 0

    def length(self) -> int:
        if self.sampling:
            return self.sampling.length()
        return len(replace(self.order(Cursor(0)), size=len(self.given)))

    def order(self, start: Cursor) -> Order:
        """Worked out each time, since a process group may be started after the loader is built."""
        dataset = self.records.dataset
        shard = resolve_shard(dataset.shard)
        default_seed = self._sharded_seed if shard.ranks > 1 else self.unsharded_seed
        seeds = (self.seed, dataset.seed, default_seed)
        seed = int(next(seed for seed in seeds if seed is not None))
        size, grouping = self.records.size, None
        if self.groups:
            run = self._resumed_runs.get(start.epoch, self.batch_size * shard.ranks)
            grouping = Grouping(self.records.aspect_ratios, run)
        packing = None
        if self.batch_seconds:
            budget = Budget(
                self.batch_seconds, self.batch_size if self.batch_size > 1 else size, shard.ranks
            )
            packing = Packing(
                self.records.durations, budget, self._resumed_budgets.get(start.epoch, budget)
            )
        steps = (self.batch_size, shard, self.last_batch)
        return Order(size, *steps, self._shuffles(), seed, *start[:2], grouping, packing)

    def steps(self, start: Cursor) -> Iterator[Step]:
        if self.sampling is None:
            return iter(self.order(start))
        return self.sampling.steps(self.records, start.position)

    def draws_key(self, epoch: int) -> int:
        # Places are global in our own order, and each rank's own in a sampler's.
        whose = "draws" if self.sampling is None else f"draws of rank {world().rank}"
        return key_of(whose, self.order(Cursor(epoch)).seed, epoch)

    def begin(self) -> tuple[Cursor, Iterator[Step]]:
        """Where the next pass starts, and its steps."""
        self._notice_edits()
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
            announce(self.order(start))
        return start, steps

    def beside(self, others: int) -> "Schedule":
        """For a pass that starts with so many others, as in `zip(loader, loader)`.

        It has their epoch and position, so one state resumes them all, but its own order and draws.
        """
        return replace(self, seed=key_of("beside", self.order(Cursor(0)).seed, others))

    def track(self, start: Cursor) -> Tracker:
        order = self.order(start)

        def on_commit() -> None:
            # Not earlier, since one rank alone may peek at any loader.
            if self.sampling is None:
                check_agreement(self.records, order)

        is_sharded = order.shard.ranks > 1
        if is_sharded and order.shuffle and self.progress.peeks > FREE_PEEKS:
            warn_once(
                "next(iter(loader)) gives a sharded loader's first batch again and again, as with "
                "a DistributedSampler. For new batches, keep the iterator or call set_epoch."
            )
        dataset = self.records.dataset
        is_untold = self.seed is dataset.seed is None and not (self.progress.chosen or start.epoch)
        is_collective = dataset.shard == "auto" and self.sampling is None and has_process_group()

        def on_end() -> None:
            if is_untold and is_sharded and is_collective:
                _predecessors[self._kind()] = order.seed + 1

        return Tracker(self.progress, start.epoch, on_commit, on_end, counts_peeks=not is_sharded)

    def set_epoch(self, epoch: int) -> None:
        self._notice_epochs()
        self.progress.set_epoch(epoch)
        if self.sampling:
            self.sampling.epochs.set(epoch)

    def next_epoch(self) -> int:
        self._notice_epochs()
        start = self.progress.start
        if not start.position or self.progress.chosen:
            return start.epoch
        return start.epoch + (
            start.position >= (self.length() if self.sampling else self.records.size)
        )

    def skip(self, batches: int) -> None:
        start = Cursor(self.next_epoch(), batches)
        if self.sampling is None:
            skipped = itertools.islice(self.order(Cursor(start.epoch)), batches)
            start = Cursor(start.epoch, max((step.reached for step in skipped), default=0))
        self.progress.restore(start)
        self.progress.chosen = True

    def state(self) -> State:
        self._notice_epochs()
        cursor = self.progress.now
        order = self.order(cursor)
        state = State(self.records.fingerprint, order.size, order.shuffle, order.seed, *cursor[:2])
        if packing := order.packing:
            seconds, clips, ranks = packing.first_budget
            state = replace(
                state,
                packed_durations=packing.digest,
                packed_seconds=seconds,
                packed_clips=clips,
                packed_ranks=ranks,
            )
        if not (sampling := self.sampling):
            return replace(state, grouped_run=order.grouping.run if order.grouping else None)
        epoch, ranks = (
            sampling.pass_epoch if cursor.position else sampling.epochs.value,
            world().ranks,
        )
        return replace(
            state,
            sampler_ranks=ranks,
            sampler_batch_size=sampling.batch_size or getattr(sampling.sampler, "batch_size", None),
            sampler_epoch=None if epoch is None else int(epoch),
            # Each rank has its own, and a state must be the same on all.
            sampler_digest=cursor.digest if ranks == 1 else None,
        )

    def restore(self, state: State) -> None:
        self._notice_edits()
        state.check_fits(self.state())
        seed, self.seed = self.seed, state.seed  # first, since a sampler may follow from it
        try:
            if self.sampling:
                replayed = state.sampler_epoch, state.position, state.sampler_digest
                self.sampling.restore(self.records, *replayed)
        except StateError:
            self.seed = seed
            raise
        run = state.grouped_run if state.position else None
        self._resumed_runs = {state.epoch: run} if run else {}
        budget = state.budget if state.position else None
        self._resumed_budgets = {state.epoch: budget} if budget else {}
        self.progress.restore(Cursor(state.epoch, state.position, state.sampler_digest or 0))

    def _kind(self) -> tuple[str, int, bool]:
        return self.records.dataset.location(), self.records.size, self._shuffles()

    def _shuffles(self) -> bool:
        return bool(self.records.dataset.shuffle if self.shuffle is None else self.shuffle)

    def _notice_edits(self) -> None:
        if (records := Records.behind(self.given)) and records != self.records:
            self.records = records

    def _notice_epochs(self) -> None:
        """`set_epoch` on the dataset or on the sampler counts as if the loader had been told."""
        epoch, settings = self.records.dataset.epoch_setting
        if settings != self._dataset_settings:
            self._dataset_settings = settings
            self.progress.set_epoch(epoch)
        if self.sampling:
            chosen = self.sampling.epochs.set_by_user(restored=self.progress.start.epoch)
            if chosen is not None:
                self.progress.set_epoch(chosen)
