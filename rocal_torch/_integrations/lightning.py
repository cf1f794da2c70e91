"""Makes sharding, epochs and checkpoints work under Lightning's Trainer and Fabric."""

import functools
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch.distributed as dist

from .._loader import DataLoader
from .._loader.epochs.samplers import LoaderSampler, NativeSampler
from .._loader.epochs.saved_state import State
from .._loader.sources.native import NativeSource
from .._log import warn_once
from .._sampling.order import Shard
from .._sampling.ranks import RankLayout, has_process_group, layouts, world
from ..datasets import Dataset
from ..errors import ArgumentError, StateError
from .adoption import is_adopted, release
from .patching import Original, our_dataset_in, require_version, with_mixin, wrap

# Maps each top-level package to its Trainer package and its Fabric package, where it has them.
PACKAGES = {
    "lightning": ("lightning.pytorch", "lightning.fabric"),
    "pytorch_lightning": ("pytorch_lightning", None),
    "lightning_fabric": (None, "lightning_fabric"),
}


def patch(package: str) -> None:
    trainer, fabric = PACKAGES[package]
    requires_sampler = functools.partial(_requires_distributed_sampler, package)
    for root in filter(None, (trainer, fabric)):
        wrap(
            f"{root}.strategies.model_parallel",
            "ModelParallelStrategy.setup_environment",
            _setup_environment,
        )
    if trainer:
        for connector in ("_DataConnector", "DataConnector"):  # the second is Lightning 1.x's
            method = f"{connector}._requires_distributed_sampler"
            wrap(f"{trainer}.trainer.connectors.data_connector", method, requires_sampler)
        wrap(f"{trainer}.utilities.data", "_update_dataloader", _update_dataloader)
        wrap(f"{trainer}.utilities.combined_loader", "CombinedLoader._state_dicts", _state_dicts)
        wrap(f"{trainer}.loops.fit_loop", "_FitLoop._load_combined_loader_states", _load_states)
    if fabric:
        wrap(f"{fabric}.fabric", "Fabric._requires_distributed_sampler", requires_sampler)
        wrap(f"{fabric}.utilities.data", "_set_sampler_epoch", _set_sampler_epoch)
        wrap(f"{fabric}.wrappers", "_FabricDataLoader.__init__", _wrap_for_fabric)


def _setup_environment(original: Original, strategy: Any) -> None:
    original(strategy)
    _record_rank_layout(strategy)


def _record_rank_layout(strategy: Any) -> None:
    """Records the strategy's data-parallel rank and its ranks per host, for automatic sharding."""
    if has_process_group() and (shard := getattr(strategy, "distributed_sampler_kwargs", None)):
        data_parallel = Shard(shard["rank"], shard["num_replicas"])
        local_ranks = getattr(strategy, "num_processes", 1)
        layouts[dist.group.WORLD] = RankLayout(data_parallel, local_ranks)


def _requires_distributed_sampler(
    package: str, original: Original, owner: Any, loader: Any
) -> bool:
    """Wraps the method by which Lightning decides whether to add a DistributedSampler.

    Lightning never shards a sampler over an iterable dataset, and `rt.datasets` are iterable. This
    raises where every rank would therefore load the same samples. `owner` is the Trainer's data
    connector, or Fabric.
    """
    if isinstance(loader, DataLoader):
        try:
            require_version(package, (2, 5), 3)
        except ArgumentError as error:
            if not is_adopted(loader):
                raise
            release(loader, error)
    strategy = getattr(owner, "trainer", owner).strategy
    _record_rank_layout(strategy)
    if (dataset := our_dataset_in(loader)) is not None:
        _prepare_dataset(dataset, loader, owner, strategy)
    if original(owner, loader):
        return True
    source = loader._updated_source() if isinstance(loader, DataLoader) else None
    if isinstance(source, NativeSource) and source.sampler and not source.sampler.shard:
        map_style = types.SimpleNamespace(sampler=loader.sampler, dataset=None)
        if world().ranks > 1 and original(owner, map_style):
            raise ArgumentError(
                "Lightning cannot shard a sampler over this dataset, so all ranks would load "
                "the same samples. Give the loader Subset(dataset, range(len(dataset))), "
                "which it can shard. If the sampler shards, pass use_distributed_sampler=False."
            )
    return False


def _prepare_dataset(dataset: Dataset, loader: Any, owner: Any, strategy: Any) -> None:
    """Checks that the dataset's sharding fits the strategy, and sets its epoch on resuming."""
    uses_dataset_order = not isinstance(loader, DataLoader) or isinstance(
        loader.sampler, NativeSampler
    )
    if uses_dataset_order and dataset.shard == "auto" and strategy.world_size < world().ranks:
        raise ArgumentError(
            f"Lightning runs on {strategy.world_size} of this job's {world().ranks} ranks, and "
            "would see only a part of the data. Build the dataset with shard=None."
        )
    # Inside torch's loader, the dataset would repeat the first epoch's order after resuming. Any
    # epoch number that differs between checkpoints prevents that, so the global step is used.
    step = owner.trainer.global_step if hasattr(owner, "trainer") else 0
    if step and not isinstance(loader, DataLoader) and not dataset.epoch_setting[1]:
        dataset.set_epoch(step)


def _update_dataloader(
    original: Original, dataloader: Any, *arguments: Any, **keywords: Any
) -> Any:
    """Wraps the function that rebuilds a loader for prediction or for `overfit_batches`.

    For an iterable dataset, Lightning drops the samplers and keeps `shuffle`. This restores the
    user's samplers and turns shuffling off.
    """
    rebuilt: Any = original(dataloader, *arguments, **keywords)
    source = getattr(rebuilt, "_source", None)
    if isinstance(source, NativeSource) and source.dataset is source.records.dataset:
        vars(rebuilt)["shuffle"] = source.shuffle = False
        if not isinstance(dataloader.sampler, NativeSampler):
            vars(rebuilt).update(sampler=dataloader.sampler, batch_sampler=dataloader.batch_sampler)
    return rebuilt


def _set_sampler_epoch(original: Original, dataloader: Any, epoch: int) -> None:
    """Passes Lightning's epoch to a loader, but never moves an `rt.DataLoader` backward.

    A loader that a Trainer cycles through, or fits again, is ahead of the Trainer's epoch count.
    """
    if isinstance(sampler := getattr(dataloader, "sampler", None), LoaderSampler):
        sampler.epochs.advance_to(epoch)
        return
    original(dataloader, epoch)
    if isinstance(dataloader, DataLoader):
        dataloader._updated_source().epochs.advance_to(epoch)


def _state_dicts(original: Original, combined: Any) -> Any:
    """Wraps the saving of loader states, so that a loader without one does not end the run."""
    loaders = [
        _TrainerCheckpointAdapter(loader) if isinstance(loader, DataLoader) else loader
        for loader in combined.flattened
    ]
    return original(types.SimpleNamespace(flattened=loaders))


def _load_states(original: Original, loop: Any) -> None:
    """Wraps the restoring of loader states, so that it also happens between epochs.

    Lightning restores nothing after a complete epoch, and the loader would then repeat epochs.
    """
    states = loop._combined_loader_states_to_load
    loaders = loop._combined_loader.flattened if loop._combined_loader is not None else []
    loaders = [
        loader
        for loader in loaders
        if hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
    ]
    if len(loaders) != len(states):
        original(loop)
        return
    in_mid_epoch = loop.restarting and not loop.epoch_loop.batch_progress.is_last_batch
    for loader, state in zip(loaders, states, strict=True):
        if isinstance(loader, DataLoader):
            _TrainerCheckpointAdapter(loader).load_state_dict(state, in_mid_epoch)
        elif loop.restarting:
            loader.load_state_dict(state)
    loop._combined_loader_states_to_load = []


class _TrainerCheckpointAdapter:
    """Saves and restores a loader's state without raising StateError.

    A Trainer checkpoints every loader automatically, including those that cannot be resumed.
    """

    def __init__(self, loader: DataLoader) -> None:
        self._loader, self._epochs = loader, loader._source.epochs

    def state_dict(self) -> dict[str, Any]:
        try:
            # A Trainer resumes an epoch that was interrupted by an exception.
            interrupted = self._loader._updated_source().state(or_interrupted=True)
            return self._loader.state_dict() | interrupted.saved()
        except StateError:
            return {}

    def load_state_dict(self, saved: Mapping[str, Any], in_mid_epoch: bool) -> None:
        loader, seed = self._loader, self._epochs.seed
        try:
            if in_mid_epoch:
                _check_sized(loader)
                loader.load_state_dict(saved)
                return
            # A subclass may have saved keys of its own.
            loader.load_state_dict({**saved, **State.parse(saved).at_next_epoch().saved()})
            # Keep the user's seed: a loader that is rebuilt every epoch may get a new one.
            self._epochs.seed = self._epochs.seed if seed is None else seed
        except StateError as error:
            if in_mid_epoch:
                warn_once(
                    "a resumed epoch starts from its beginning, as under torch's DataLoader. "
                    f"{error}"
                )


def _check_sized(loader: DataLoader) -> None:
    try:
        len(loader)
    except (TypeError, NotImplementedError):
        raise StateError(
            "Lightning prefetches from a sampler that has no __len__, so the saved position is "
            "wrong. Add __len__ to the sampler."
        ) from None


def _wrap_for_fabric(original: Original, wrapper: Any, *arguments: Any, **keywords: Any) -> None:
    """Wraps the constructor of Fabric's loader wrapper, to add the `_FabricWrapper` mixin."""
    original(wrapper, *arguments, **keywords)
    if isinstance(wrapper._dataloader, DataLoader):
        wrapper.__class__ = with_mixin(_FabricWrapper, wrapper.__class__)


class _FabricWrapper:
    """Mixin that gives Fabric's loader wrapper the methods and the epoch of the loader inside.

    The wrapper hides the loader, which Fabric may have rebuilt, and would count epochs from 0 even
    after a state has been loaded.
    """

    _dataloader: DataLoader
    _num_iter_calls: int
    _expected_iter_calls = 0  # differs from `_num_iter_calls` if the user has set that

    def __iter__(self) -> Iterator[Any]:
        source = self._dataloader._updated_source()
        if self._num_iter_calls == self._expected_iter_calls:
            self._num_iter_calls = source.epochs.upcoming.epoch
        self._expected_iter_calls = self._num_iter_calls + 1
        yield from super().__iter__()  # type: ignore[misc]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__bases__[1], (self._dataloader, vars(self)["_device"])

    def state_dict(self) -> Any:
        return self._dataloader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._dataloader.load_state_dict(state)

    def __getattr__(self, name: str) -> Any:
        if name not in ("set_epoch", "explain", "stats", "close"):
            raise AttributeError(name)
        return getattr(self._dataloader, name)
