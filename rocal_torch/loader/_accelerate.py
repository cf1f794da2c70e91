"""Keeps our loader within what Accelerate prepares. It is never imported from here.

Accelerate would rebuild any DataLoader as torch's. So it gets a stand-in, shards that as it sees
fit, and ours then takes the place of the one that it has built, with the batches that it chose.
"""

import copy
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from torch.utils import data
from torch.utils.data import DataLoader as TorchLoader

from ..values.errors import ArgumentError, StateError, warn_once
from ..values.machine import world
from ._borrowed import Borrowed
from ._progress import FREE_PEEKS, Progress
from ._sampler_epoch import is_sharded
from ._samplers import AllBatches, OwnSampler
from ._sampling import Sampling


def adapt_accelerate(ours: type) -> None:
    if (module := sys.modules.get("accelerate.data_loader")) is not None:
        _adapt(module, ours)


@functools.cache
def _adapt(module: Any, ours: type) -> None:
    _divert(module.prepare_data_loader, ours, _prepared)
    _divert(module.skip_first_batches, ours, _skipping)


def _divert(function: Any, ours: type, handle: Callable[..., Any]) -> None:
    """Changes the function itself, since users have long since imported it by name."""
    original = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__
    )
    original.__kwdefaults__ = function.__kwdefaults__

    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        given = dict(inspect.signature(original).bind(*arguments, **keywords).arguments)
        if not isinstance(given["dataloader"], ours):
            return original(**given)
        return handle(original, given.pop("dataloader"), **given)

    def diverted(*arguments: Any, _dispatch: Any = None, **keywords: Any) -> Any:
        return _dispatch(*arguments, **keywords)

    function.__code__, function.__defaults__ = diverted.__code__, None
    function.__kwdefaults__, function.__wrapped__ = {"_dispatch": dispatch}, original


def _prepared(prepare: Callable[..., Any], loader: Any, **options: Any) -> Any:
    if isinstance(loader, _Prepared):
        return loader
    if isinstance(loader, _Unprepared):
        raise ArgumentError("Prepare the loader first, and then skip its batches.")
    base = copy.copy(loader)
    is_stateful = options.pop("use_stateful_dataloader", False)
    made = prepare(_stand_in_for(base), **options)
    if not hasattr(made, "base_dataloader"):
        raise ArgumentError("This loader cannot be prepared for XLA. Take torch's DataLoader.")
    stock = made.base_dataloader
    if base._option("device") is None and (device := vars(made).get("device")) is not None:
        vars(base).update(device=device, _given=base._given | {"device"})
    if base._schedule:
        vars(base).update(sampler=stock.sampler, batch_sampler=stock.batch_sampler)
        base._schedule.sampling = Sampling(stock.batch_sampler, None, "partial")
    elif base._borrowed:
        vars(base).update(vars(stock))
        base._borrowed = Borrowed(base)
    elif stock.dataset is not base.dataset or stock.batch_size != base.batch_size:
        raise ArgumentError("An ExternalSource is never sharded. Let Accelerate dispatch batches.")
    kind: type = type(made)
    prepared = object.__new__(_with(_Prepared, kind))
    vars(prepared).update(vars(made), base_dataloader=base, use_stateful_dataloader=is_stateful)
    prepared._handed = {}
    return prepared


def _stand_in_for(base: Any) -> Any:
    """What Accelerate is to shard: all the data, in an order that is the same on every rank."""
    if base._external:
        return TorchLoader(base.dataset, base.batch_size, drop_last=base.drop_last)
    sampler, batches = _unsharded(base.sampler, base.batch_sampler)
    if base._borrowed:
        stand_in = copy.copy(base)
        vars(stand_in).update(sampler=sampler, batch_sampler=batches)
        return stand_in
    schedule = base._schedule = replace(base._schedule, progress=Progress())
    by_hand = isinstance(schedule.records.dataset.shard, tuple)
    if by_hand or base.last_batch == "fill" or "padding" in base.fields:
        raise ArgumentError(
            "Accelerate shards and pads by itself, and gather_for_metrics drops its repeats. Leave "
            'out the dataset\'s shard, last_batch="fill" and the field "padding".'
        )
    if schedule.seed is None and schedule.records.dataset.seed is None and world().ranks > 1:
        schedule.seed = 0
    if isinstance(sampler, OwnSampler):
        batches = AllBatches(schedule)
    elif batches is None:
        batches = data.BatchSampler(sampler, schedule.batch_size, base.drop_last)
    stand_in = TorchLoader(range(len(base.dataset)), batch_sampler=batches)  # type: ignore[arg-type]
    vars(stand_in)["drop_last"] = base.drop_last
    return stand_in


def _unsharded(sampler: Any, batches: Any) -> tuple[Any, Any]:
    if isinstance(sampler, OwnSampler) or not is_sharded(sampler if batches is None else batches):
        return sampler, batches
    if type(sampler) is not data.DistributedSampler:
        raise ArgumentError("Accelerate would shard this sampler again. Give it all the data.")
    warn_once("Accelerate does the sharding, in place of the DistributedSampler.")
    sampler = data.DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, sampler.seed)
    if batches is None:
        return sampler, None
    return sampler, data.BatchSampler(sampler, batches.batch_size, batches.drop_last)


def _skipping(_: Callable[..., Any], loader: Any, num_batches: int = 0) -> Any:
    kind: type = type(loader)
    rest = object.__new__(kind if isinstance(loader, _Skipping) else _with(_Unprepared, kind))
    vars(rest).update(vars(loader), _whole=vars(loader).get("_whole", loader))
    rest._skipped += num_batches
    return rest


@functools.cache
def _with(mixin: type, kind: type) -> Any:
    return type(kind.__name__, (mixin, kind), {})


class _Skipping:
    _skipped = 0
    _whole: Any = None  # the loader of which this one skips batches

    def __len__(self) -> int:
        return max(int(super().__len__()) - self._skipped, 0)  # type: ignore[misc]


class _Unprepared(_Skipping):
    def __iter__(self) -> Iterator[Any]:
        if not self._whole._is_resumable:
            return itertools.islice(self._whole, self._skipped, None)
        self._whole._course().skip(self._skipped)
        batches: Iterator[Any] = iter(self._whole)
        return batches


class _Prepared(_Skipping):
    base_dataloader: Any
    iteration: int  # the epoch, which Accelerate sets at the start of each pass
    _handed: dict[str, Any]  # the state before Accelerate's look ahead
    _running: int | None = None  # the epoch of a pass that is under way
    _peeks = 0  # since the latest pass

    def __iter__(self) -> Iterator[Any]:
        self.iteration += self._running == self.iteration  # as in zip(loader, loader)
        base, epoch, count = self.base_dataloader, self.iteration, 0
        if self._skipped and (self._is_dispatched or not base._is_resumable):
            self.skip_batches = self._skipped
        elif self._skipped:
            self.set_epoch(epoch)
            base._course().skip(self._skipped)
        try:
            for batch in super().__iter__():  # type: ignore[misc]
                count, self._running = count + 1, self._running if count else epoch
                yield batch
        finally:
            self._running = None
            # Accelerate counts only whole passes, and so would repeat the start of an epoch.
            is_peek = count <= bool(base._schedule) and not self._skipped
            self._peeks = self._peeks + 1 if is_peek else 0
            if self.iteration == epoch and (not is_peek or self._peeks > FREE_PEEKS):
                self.iteration += 1
            if self._whole is not None:
                self._whole.iteration = self.iteration

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self).__bases__[1],), vars(self)

    def set_epoch(self, epoch: int) -> None:
        self.base_dataloader.set_epoch(epoch)
        super().set_epoch(epoch)  # type: ignore[misc]
        self._running = None
        self._handed.clear()

    def state_dict(self) -> dict[str, Any]:
        if self._is_dispatched:
            raise StateError("Batches that Accelerate dispatches resume by skip_first_batches.")
        return dict(self._handed or self.base_dataloader.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.base_dataloader.load_state_dict(state)
        self.iteration = self.base_dataloader._next_epoch(self.iteration)
        self._handed.clear()

    @property
    def _is_dispatched(self) -> bool:
        return hasattr(type(self), "_fetch_batches")

    def _update_state_dict(self) -> None:
        if self.base_dataloader._is_resumable and not self._is_dispatched:
            self._handed.update(self.base_dataloader.state_dict())


def _unpickled(kind: type) -> Any:
    return object.__new__(_with(_Prepared, kind))
