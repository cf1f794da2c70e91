"""Makes Accelerate, and so Hugging Face's Trainer, work with `rt.DataLoader` and `rt.datasets`.

Accelerate rebuilds every loader as a `torch.utils.data.DataLoader`. To avoid that, it is given a
placeholder loader to shard by its own rules. A copy of the `rt.DataLoader` then replaces the loader
that Accelerate has built, and takes over its sharded samplers.
"""

import contextvars
import copy
import inspect
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import data
from torch.utils.data import DataLoader as TorchLoader

from .._loader import DataLoader
from .._loader.epochs.epoch_state import Cursor
from .._loader.epochs.generators import seed_from_state
from .._loader.epochs.samplers import LoaderSampler, NativeSampler
from .._loader.epochs.user_sampler import UserSampler, shard_of
from .._loader.sources.external import StreamSource
from .._loader.sources.native import NativeSource
from .._loader.sources.torch_dataset import TorchSource
from .._log import warn_once
from .._sampling.order import Order, Shard
from .._sampling.ranks import OuterSplit, outer_split
from ..errors import ArgumentError
from .accelerate_loaders import Prepared, Unprepared, skipping
from .adoption import drop_subclass, is_adopted, plain_loaders, release
from .patching import Original, our_dataset_in, require_version, with_mixin, wrap

_SEED_ATTRIBUTE = "_rocal_torch_seed"
# What is saved of a prepared torch loader that reads an `rt.datasets` dataset.
_SAVED_ATTRIBUTES = ("iteration", _SEED_ATTRIBUTE)


def patch(package: str) -> None:
    wrap("accelerate.data_loader", "prepare_data_loader", _prepare_data_loader)
    wrap("accelerate.data_loader", "skip_first_batches", _skip_first_batches)
    wrap("accelerate.data_loader", "DataLoaderAdapter.__init__", _with_plain_loaders)
    wrap("accelerate.data_loader", "DataLoaderDispatcher.__iter__", _iterate_dispatcher)
    wrap("accelerate.data_loader", "IterableDatasetShard.__iter__", _iterate_dataset_shard)
    wrap("accelerate.checkpointing", "save_accelerator_state", _save_state)
    wrap("accelerate.checkpointing", "load_accelerator_state", _load_state)


def _require_version() -> None:
    require_version("accelerate", (0, 34), 2)


def _bound_arguments(function: Original, *arguments: Any, **keywords: Any) -> dict[str, Any]:
    """Returns a call's arguments by parameter name, however they were passed."""
    return dict(inspect.signature(function).bind(*arguments, **keywords).arguments)


def _with_plain_loaders(original: Original, *arguments: Any, **keywords: Any) -> Any:
    """Wraps a function in which Accelerate builds a loader that `install` must leave alone."""
    with plain_loaders():
        return original(*arguments, **keywords)


@plain_loaders()
def _prepare_data_loader(original: Original, *arguments: Any, **keywords: Any) -> Any:
    """Wraps `prepare_data_loader`, so that an `rt.DataLoader` still does the loading."""
    options = _bound_arguments(original, *arguments, **keywords)
    loader = options.pop("dataloader")
    if isinstance(loader, Prepared):
        return loader
    if isinstance(loader, DataLoader):
        try:
            return _prepare_our_loader(original, loader, dict(options))
        except ArgumentError as error:
            if not is_adopted(loader):
                raise
            loader = _released_copy(loader, error)
    wrapper = original(loader, **options)
    # `_iterate_dispatcher` passes this seed to an `rt.datasets` dataset that has none.
    setattr(wrapper, _SEED_ATTRIBUTE, seed_from_state(torch.default_generator))
    return wrapper


def _prepare_our_loader(original: Original, loader: DataLoader, options: dict[str, Any]) -> Any:
    _require_version()
    if isinstance(loader, Unprepared) or loader._updated_source().epochs.upcoming.position:
        raise ArgumentError("Prepare the loader first, and then skip batches or load its state.")
    base = _copy_of(loader)
    if is_adopted(base):
        drop_subclass(base)  # as Accelerate does with a subclass of torch's loader
    is_stateful = options.pop("use_stateful_dataloader", False)
    wrapper = original(_placeholder_for(base), **options)
    if not hasattr(wrapper, "base_dataloader"):
        raise ArgumentError("rt.DataLoader cannot be prepared for XLA. Use torch's DataLoader.")
    sharded, source = wrapper.base_dataloader, base._source
    if base._option("device") is None and (device := vars(wrapper).get("device")) is not None:
        vars(base).update(device=device, _given=base._given | {"device"})
    if isinstance(source, NativeSource):
        if isinstance(base.sampler, NativeSampler):
            source.framework_shard = shard_of(sharded.batch_sampler) or Shard(0, 1)
        vars(base).update(sampler=sharded.sampler, batch_sampler=sharded.batch_sampler)
    elif not isinstance(source, StreamSource):
        vars(base).update(vars(sharded))
    elif sharded.dataset is not base.dataset or sharded.batch_size != base.batch_size:
        raise ArgumentError(
            "Accelerate cannot shard an ExternalSource. Let it dispatch the batches instead, with "
            "dispatch_batches=True."
        )
    wrapper_class: type = type(wrapper)
    prepared = object.__new__(with_mixin(Prepared, wrapper_class))
    vars(prepared).update(vars(wrapper), base_dataloader=base, use_stateful_dataloader=is_stateful)
    prepared.iteration = base._updated_source().epochs.upcoming.epoch
    return prepared


def _released_copy(loader: Any, reason: ArgumentError) -> Any:
    """Returns the torch loader that the program would have had without `install`."""
    is_skipping = isinstance(loader, Unprepared)
    release(plain := copy.copy(loader._full_loader if is_skipping else loader), reason)
    skip_first_batches = sys.modules["accelerate.data_loader"].skip_first_batches
    return skip_first_batches(plain, loader._num_skipped) if is_skipping else plain


def _copy_of(loader: DataLoader) -> DataLoader:
    """Returns a copy of the loader with its own epoch state.

    The epoch count restarts, unless it was set or loaded, because one rank alone may already have
    iterated over the loader.
    """
    base, old_epochs = copy.copy(loader), loader._source.epochs
    base._source = source = copy.copy(loader._source)
    source.epochs = old_epochs.for_new_loader()
    source.epochs.lookahead = 1  # Accelerate fetches one batch ahead of the training loop
    if isinstance(source, TorchSource) and isinstance(base.sampler, LoaderSampler):
        sampler = copy.copy(base.sampler)
        sampler.epochs = source.epochs
        batch_sampler = copy.copy(base.batch_sampler)
        if batch_sampler is not None:
            batch_sampler.sampler = sampler  # type: ignore[attr-defined]
        vars(base).update(sampler=sampler, batch_sampler=batch_sampler)
    if isinstance(source, TorchSource):
        source.sampler = UserSampler(base._index_sampler, source.epochs)
    return base


def _placeholder_for(base: Any) -> Any:
    """Returns the loader for Accelerate to shard: all the data, in the same order on every rank."""
    source = base._source
    if isinstance(source, StreamSource):
        return TorchLoader(base.dataset, base.batch_size, drop_last=base.drop_last)
    sampler, batch_sampler = _unsharded(base)
    if not isinstance(source, NativeSource):
        placeholder = copy.copy(base)
        vars(placeholder).update(sampler=sampler, batch_sampler=batch_sampler)
        return placeholder
    has_explicit_shard = isinstance(source.records.dataset.shard, tuple)
    if has_explicit_shard or base.last_batch == "fill" or "padding" in base.fields:
        raise ArgumentError(
            "Accelerate shards and pads by itself, and gather_for_metrics drops the padding. Do "
            'not use the dataset\'s shard=(index, count), last_batch="fill" or the field "padding".'
        )
    if isinstance(sampler, NativeSampler):
        batch_sampler = _UnshardedBatchSampler(source)
    elif batch_sampler is None:
        batch_sampler = data.BatchSampler(sampler, source.batch_size, base.drop_last)
    indices: Any = range(len(base.dataset))
    placeholder = TorchLoader(indices, batch_sampler=batch_sampler)
    vars(placeholder)["drop_last"] = base.drop_last
    return placeholder


def _unsharded(loader: Any) -> tuple[Any, Any]:
    """Returns the sampler and the batch sampler, changed if necessary to cover all the data."""
    sampler, batch_sampler = loader.sampler, loader.batch_sampler
    outermost = sampler if batch_sampler is None else batch_sampler
    if isinstance(sampler, NativeSampler) or not shard_of(outermost):
        return sampler, batch_sampler
    if type(sampler) is not data.DistributedSampler or is_adopted(loader):
        raise ArgumentError(
            "Accelerate would shard this sampler again. Use a sampler that covers all the data."
        )
    warn_once("Accelerate does the sharding instead of the DistributedSampler.")
    sampler = data.DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, sampler.seed)
    if batch_sampler is None:
        return sampler, None
    return sampler, data.BatchSampler(sampler, batch_sampler.batch_size, batch_sampler.drop_last)


@dataclass(eq=False)
class _UnshardedBatchSampler:
    """Yields a native dataset's batches as if there were one rank, for Accelerate to shard."""

    source: NativeSource
    epoch: int = 0

    @property
    def batch_size(self) -> int | None:
        return None if self.source.batch_seconds else self.source.batch_size

    @property
    def drop_last(self) -> bool:
        return self.source.last_batch == "drop"

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self._order())

    def __len__(self) -> int:
        return len(self._order(seed=0))

    def _order(self, seed: int | None = None) -> Order:
        return replace(self.source.order(Cursor(self.epoch), seed), shard=Shard(0, 1))


@plain_loaders()
def _skip_first_batches(original: Original, dataloader: Any, num_batches: int = 0) -> Any:
    """Wraps `skip_first_batches`, so that skipped samples are not read and the epoch is kept."""
    if isinstance(dataloader, DataLoader):
        try:
            _require_version()
            return skipping(dataloader, num_batches)
        except ArgumentError as error:
            if not is_adopted(dataloader):
                raise
            dataloader = _released_copy(dataloader, error)
    rest = original(dataloader, num_batches)
    if hasattr(dataloader, _SEED_ATTRIBUTE):
        setattr(rest, _SEED_ATTRIBUTE, getattr(dataloader, _SEED_ATTRIBUTE))
        if our_dataset_in(dataloader) is not None:
            # `rest` finishes the current epoch, so `dataloader` must continue with the next one.
            rest.iteration, dataloader.iteration = dataloader.iteration, dataloader.iteration + 1
    return rest


def _iterate_dispatcher(original: Original, loader: Any) -> Iterator[Any]:
    """Wraps `DataLoaderDispatcher.__iter__`, in which rank 0 reads the data for all ranks.

    Any `rt.datasets` dataset that it reads, even inside another dataset, must not shard itself.
    """
    seed = vars(loader).get(_SEED_ATTRIBUTE, 0)
    split = OuterSplit(loader.batch_size or 1, seed, loader.iteration)
    return _split_by_accelerate(original(loader), split)


def _iterate_dataset_shard(original: Original, dataset: Any) -> Iterator[Any]:
    """Wraps `IterableDatasetShard.__iter__`, which is used with dispatch_batches=False.

    Every rank reads the whole dataset and keeps its own part, so all need the same order.
    """
    run_length = dataset.batch_size * (1 if dataset.split_batches else dataset.num_processes)
    split = OuterSplit(run_length, 0, getattr(dataset, "epoch", 0))
    return _split_by_accelerate(original(dataset), split)


def _split_by_accelerate(items: Iterator[Any], split: OuterSplit) -> Iterator[Any]:
    """Yields the items, with `outer_split` set while each is read but not in the training loop."""
    context, end = contextvars.copy_context(), object()
    context.run(outer_split.set, split)
    while (item := context.run(next, items, end)) is not end:
        yield item


def _state_file(folder: Any, rank: int) -> Path:
    return Path(folder, f"rocal_torch_loaders_{rank}.json")


def _save_state(original: Original, *arguments: Any, **keywords: Any) -> Any:
    """Wraps `save_accelerator_state` to save the loaders' state too.

    torch's loader resumes from the global RNG state, which Accelerate saves. That is not enough for
    `rt.DataLoader` and `rt.datasets`, which have their own seed and epoch.
    """
    result = original(*arguments, **keywords)
    options = _bound_arguments(original, *arguments, **keywords)
    states: dict[int, Any] = {}
    for index, loader in enumerate(options.get("dataloaders", ())):
        if isinstance(loader, Prepared):
            states[index] = loader.checkpoint()
        elif our_dataset_in(loader) is not None:
            states[index] = {name: vars(loader).get(name, 0) for name in _SAVED_ATTRIBUTES}
    if states:
        _state_file(options["output_dir"], options["process_index"]).write_text(json.dumps(states))
    return result


def _load_state(original: Original, *arguments: Any, **keywords: Any) -> Any:
    """Wraps `load_accelerator_state`. A rank without a file of its own loads that of rank 0."""
    result = original(*arguments, **keywords)
    options = _bound_arguments(original, *arguments, **keywords)
    files = (_state_file(options["input_dir"], rank) for rank in (options["process_index"], 0))
    states: dict[str, Any] = next(
        (json.loads(file.read_text()) for file in files if file.exists()), {}
    )
    for index, loader in enumerate(options.get("dataloaders", ())):
        if (state := states.get(str(index))) is None:
            continue
        if isinstance(loader, Prepared):
            loader.resume(state)
        else:
            vars(loader).update({name: state.get(name, 0) for name in _SAVED_ATTRIBUTES})
    return result
