"""The public loader: its arguments, and what they mean for each pass."""

import operator
import os
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import torch

from .._torchvision.forms import Unsupported
from ..datasets import Dataset, ExternalSource
from ..decoding.chain import Chain, chain_of
from ..values.errors import ArgumentError, StateError, whole_number
from ..values.machine import core_share
from ..values.order import LastBatch, Step
from ..values.seeds import torch_seed
from ._accelerate import adapt_accelerate
from ._arguments import (
    ADDITIONS,
    arguments_for_fast_path,
    check_arguments,
    check_for_stream,
    resolve_device,
    torch_arguments,
)
from ._borrowed import Borrowed
from ._crew import Equipment
from ._explaining import explanation_of
from ._lightning import (
    adapt_lightning,
    check_sized_for_trainer,
    excuse_for_trainer,
    keep_order_when_rebuilt,
)
from ._pass import Pass, Plan
from ._pipeline import Feed, Supply
from ._progress import Cursor, Progress, State, Tracker
from ._recipe import Reader, Recipe
from ._records import Records
from ._samplers import OwnSampler
from ._sampling import Sampling
from ._schedule import Schedule
from ._stats import Stats, announce_slow_steps
from ._stream import Stream
from ._torch_order import TorchOrder

_DEPTH_ON_GPU, _DEPTH_ON_CPU = 6, 3
_SKIPPABLE_SHARE, _ALWAYS_SKIPPABLE = 0.1, 16
_ENDLESS_SECONDS = 1e12  # JSON has no infinity, and a state may be saved as that


class DataLoader(torch.utils.data.DataLoader[Any]):
    """torch's DataLoader, with native reading and GPU decoding.

    It takes our datasets (docs/loader.md) and torchvision's (docs/from-torch.md). Any other is
    loaded as torch would load it.

    Args:
        num_workers: native threads. 0 means this rank's share of the cores.
        prefetch_factor: batches in the making or waiting, in all.
        device: by default, this rank's GPU if there is one, chosen at the first batch.
        transform: applied after the dataset's own.
        fields: what each tuple holds, from images, labels, sizes, unpadded_sizes, names, indices
            and padding, and any that the dataset adds. By default, what its samples hold.
        last_batch: "partial", "drop" (as `drop_last=True`) or "fill" (with repeated samples).
        seed: by default the dataset's; else from torch's generator, but 0 when sharded.
        decoder: "auto", "gpu" or "cpu". It changes speed, never pixels.
        on_error: "raise", or "skip" to log a bad record and leave it out of its batch.
        skip_limit: the share of an epoch that may be skipped. By default 10%, and at least 16.
        memory_format: `torch.contiguous_format` or `torch.channels_last`.
        aspect_ratio_grouping: whether wide and tall images go in different batches, for detection.
        batch_seconds: for `Audio`: a batch holds clips of like duration, as many as fit so many
            seconds with their padding, and at most `batch_size` if that is above 1.
    """

    fields: Sequence[str] | None
    last_batch: LastBatch
    _given: set[str]  # see `_option`
    _passes: list[weakref.ref[Pass]]

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[Any],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: torch.device | str | int | None = None,
        transform: Callable[..., Any] | None = None,
        fields: Sequence[str] | None = None,
        last_batch: LastBatch = "partial",
        seed: int | None = None,
        decoder: Literal["auto", "gpu", "cpu"] = "auto",
        on_error: Literal["raise", "skip"] = "raise",
        skip_limit: float | None = None,
        memory_format: torch.memory_format = torch.contiguous_format,
        aspect_ratio_grouping: bool = False,
        batch_seconds: float | None = None,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        self._schedule: Schedule | None = None
        self._external: Stream | None = None
        self._borrowed: Borrowed | None = None
        self._stats = Stats()
        adapt_accelerate(DataLoader)
        adapt_lightning(DataLoader)
        self._forget_resources()
        records = Records.behind(dataset)
        ours = records.dataset if records else dataset
        if not isinstance(ours, Dataset | ExternalSource):
            super().__init__(**torch_arguments(arguments))
            self._given = {k for k, default in ADDITIONS.items() if arguments[k] != default}
            vars(self).update({name: arguments[name] for name in self._given})
            self._borrowed = Borrowed(self)
            if arguments_for_fast_path(self):
                self._borrowed.reading(self)
            return

        arguments["fields"] = ours.fields if fields is None else fields
        check_arguments(arguments, ours)
        # torch would refuse many arguments beside an iterable dataset or without worker processes.
        super().__init__(dataset)
        last_batch = "drop" if drop_last else last_batch
        vars(self).update(arguments, last_batch=last_batch, drop_last=last_batch == "drop")
        self._given = set(ADDITIONS)
        if seed is None and generator is not None:
            seed = torch_seed(generator)
        if isinstance(ours, ExternalSource):
            check_for_stream(arguments)
            seed = next(given for given in (seed, ours.seed, torch_seed()) if given is not None)
            self._external = Stream(ours, batch_size or 1, self.last_batch, seed)
            return
        assert records is not None
        seconds = batch_seconds and min(float(batch_seconds), _ENDLESS_SECONDS)
        steps = (batch_size or 1, self.last_batch, shuffle, seed, torch_seed())
        self._schedule = Schedule(dataset, records, None, *steps, aspect_ratio_grouping, seconds)
        if dataset is ours:
            keep_order_when_rebuilt(self)
        self._order_by(sampler, batch_sampler)
        if aspect_ratio_grouping or batch_seconds:  # so that an unfit dataset is refused at once
            self._schedule.order(Cursor(0))

    def __class_getitem__(cls, batch: Any) -> types.GenericAlias:
        """For annotations such as `DataLoader[Batch]`, which torch's allows."""
        return types.GenericAlias(cls, batch)

    def __len__(self) -> int:
        """The steps of a whole epoch, also when the next pass resumes in the middle of one."""
        course = self._schedule or self._external
        return course.length() if course else super().__len__()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self._borrowed is None:
            waiting = [weakref.ref(one) for one in _alive(self._passes) if not one.has_begun]
            return self._new_pass(lambda: self._plan(sum(one.has_begun for one in _alive(waiting))))
        if not self._borrowed.belongs_to(self):
            self._borrowed = Borrowed(self)
        return self._borrowed.iterate(self)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. The epoch of a state just loaded keeps its position."""
        epoch = whole_number("epoch", epoch, least=0)
        if self._external or self._is_resumable:
            (self._external or self._course()).set_epoch(epoch)
        elif hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """A few plain values, the same on every rank, that say which batches were handed over."""
        try:
            check_sized_for_trainer(self)
            return self._course().state().saved()
        except StateError as error:
            excuse_for_trainer(error)
            return {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there."""
        try:
            check_sized_for_trainer(self)
            course, state = self._course(), State.parse(state_dict)
            self._stop_passes()
            course.restore(state)
        except StateError as error:
            excuse_for_trainer(error)

    def close(self) -> None:
        """Ends any pass, and frees all threads and buffers. A later pass makes new ones."""
        self._stop_passes()
        self._forget_resources()

    def stats(self) -> dict[str, Any]:
        """Whether the loader or the model is the bottleneck, time per stage, and skipped files."""
        if self._borrowed and isinstance(reason := self._borrowed.reading(self), Unsupported):
            raise ArgumentError(f"stats() needs the fast path, but {reason}.")
        return self._stats.summary(prefetched=len(self._ahead.started) if self._ahead else 0)

    def explain(self) -> str:
        """What runs where, what is fused and what falls back. It makes one batch to find out."""
        return "\n".join(explanation_of(self))

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_passes", "_ahead", "_equipment")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget_resources()

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks before it prepares, and may have been imported after we were built."""
        adapt_accelerate(DataLoader)
        return False

    @property
    def _index_sampler(self) -> Any:
        return self._borrowed.indices if self._borrowed else super()._index_sampler

    @property
    def _is_resumable(self) -> bool:
        return bool(self._schedule or (self._borrowed and self._borrowed.order))

    def _option(self, name: str) -> Any:
        """A torch program may use the names of our arguments for attributes of its own."""
        return vars(self)[name] if name in self._given else ADDITIONS[name]

    def _order_by(self, sampler: Any, batch_sampler: Any) -> None:
        schedule = self._native()
        if batch_sampler is not None:
            schedule.sampling = Sampling(batch_sampler, None, "partial")
            sampler = torch.utils.data.SequentialSampler(schedule.given)  # as torch has it
        elif sampler is not None:
            schedule.sampling = Sampling(sampler, schedule.batch_size, self.last_batch)
        sampler = OwnSampler(schedule) if sampler is None else sampler
        vars(self).update(sampler=sampler, batch_sampler=batch_sampler)

    def _course(self) -> Schedule | TorchOrder:
        if self._borrowed and self._borrowed.order:
            return self._borrowed.order
        if self._schedule:
            return self._schedule
        raise StateError(
            f"{type(self.dataset).__name__} decides the order itself, and so cannot be resumed. "
            "Save its position in your source."
        )

    def _next_epoch(self, otherwise: int) -> int:
        if self._external:
            return self._external.progress.start.epoch
        return self._course().next_epoch() if self._is_resumable else otherwise

    def _native(self) -> Schedule:
        assert self._schedule is not None
        return self._schedule

    def _new_pass(self, plan: Callable[[], Plan]) -> Pass:
        self._notice_fork()
        new = Pass(plan, self.__len__)
        self._passes = list(map(weakref.ref, [*_alive(self._passes), new]))
        return new

    def _forget_resources(self) -> None:
        self._passes = []
        self._ahead: Feed | None = None
        self._equipment: Equipment | None = None

    def _notice_fork(self) -> None:
        if self._equipment and self._equipment.process != os.getpid():
            self._forget_resources()

    def _stop_passes(self) -> None:
        for running in _alive(self._passes):
            running.close()
        self._keep(None)

    def _keep(self, ahead: Feed | None) -> None:
        if self._ahead:
            self._ahead.discard()
        self._ahead = ahead

    def _equip(self) -> Equipment:
        self._notice_fork()
        if self._equipment is None:
            self._equipment = Equipment(
                resolve_device(self._option("device"), self._option("decoder")),
                self._option("decoder"),
            )
        return self._equipment

    def _threads(self) -> int:
        return self.num_workers or core_share()

    def _depth(self) -> int:
        usual = _DEPTH_ON_GPU if self._equip().gpu_decodes else _DEPTH_ON_CPU
        if self._borrowed:  # there it was meant for each worker
            return max(self.prefetch_factor or 0, usual)
        return self.prefetch_factor or usual

    def _recipe(self, schedule: Schedule, epoch: int) -> Recipe:
        return self._recipe_for(schedule.records, schedule.draws_key(epoch))

    def _recipe_for(self, reader: Reader, key: int) -> Recipe:
        dataset = self._external.source if self._external else self._native().records.dataset
        chain = chain_of([dataset.transform, self._option("transform")])
        return self._recipe_with(reader, chain, tuple(self.fields or dataset.fields), key)

    def _recipe_with(
        self, reader: Reader, chain: Chain, fields: tuple[str, ...], key: int
    ) -> Recipe:
        on_cpu = self._equip().device.type == "cpu"
        return Recipe(
            reader,
            chain,
            fields,
            key,
            channels_last=self._option("memory_format") == torch.channels_last,
            skips=self._option("on_error") == "skip",
            pins=self.pin_memory and on_cpu and torch.cuda.is_available(),
            collate=self.collate_fn,
            batched=self.batch_size is not None or self.batch_sampler is not None,
        )

    def _feed(self, schedule: Schedule, start: Cursor, steps: Iterator[Step]) -> Feed:
        recipe = self._recipe(schedule, start.epoch)
        announce_slow_steps(recipe.chain)
        predictable = recipe.pure and schedule.sampling is None
        identity = (schedule.order(start), recipe) if predictable else None
        # A `prefetch_factor` counts batches.
        bundles = not schedule.records.dataset.holds_arrays and self.prefetch_factor is None
        size = schedule.records.size if bundles and self._may_bundle(recipe) else 0
        return Feed(recipe, steps, identity, bundled_from=size)

    def _may_bundle(self, recipe: Recipe) -> bool:
        return self._equip().bundles and recipe.separable

    def _plan_of(self, feed: Feed, tracker: Tracker | None = None, **more: Any) -> Plan:
        means = (self._equip(), self._stats, self._threads(), self._depth(), self.timeout)
        tracker = tracker or Tracker(Progress(), 0)
        return Plan(Supply(feed, *means, **more), tracker, self._skips_allowed)

    def _plan(self, elders: int = 0) -> Plan:
        """`elders` counts the earlier passes that have begun since this one was asked for."""
        if self._external:
            announce_slow_steps(
                chain_of([self._external.source.transform, self._option("transform")])
            )
            return self._plan_of(*self._external.begin(self._recipe_for))
        schedule = self._native()
        start, steps = schedule.begin()
        if others := min(elders, schedule.progress.peeks):  # those still at their first batch
            own = schedule.beside(others)
            return self._plan_of(self._feed(own, start, own.steps(start)), schedule.track(start))
        feed = self._feed(schedule, start, steps)
        if self._ahead and self._ahead.identity == feed.identity:
            feed, self._ahead = self._ahead, None
        self._keep(None)

        def following() -> Feed | None:
            cursor = Cursor(start.epoch + 1)
            ahead = self._feed(schedule, cursor, schedule.steps(cursor)) if feed.identity else None
            return ahead if ahead and ahead.identity else None

        return self._plan_of(feed, schedule.track(start), following=following, keep=self._keep)

    def _skips_allowed(self, samples_so_far: int) -> float:
        samples: float = samples_so_far
        limit: float | None = self._option("skip_limit")
        if self._schedule:
            order = self._schedule.order(Cursor(0))
            samples = max(order.size / order.shard.ranks, samples)
        elif length := operator.length_hint(self.dataset):
            samples = max(length, samples)
        elif limit:  # a share of the first few samples would allow none
            return max(limit * samples, _ALWAYS_SKIPPABLE)
        return (
            max(_SKIPPABLE_SHARE * samples, _ALWAYS_SKIPPABLE) if limit is None else limit * samples
        )


def _alive(passes: list[weakref.ref[Pass]]) -> list[Pass]:
    return [one for known in passes if (one := known()) is not None]
