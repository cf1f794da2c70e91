"""The threads, buffers and statistics of a loader, for every kind of dataset."""

import functools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._core.operations.base import Chain
from .._sampling.order import LastBatch
from .._sampling.ranks import cores_per_rank
from ..transforms._compose import chain_of
from .arguments import ADDITIONS, resolve_device
from .deferred.history import History
from .epochs.epoch_state import Tracker
from .fetch import BatchFetcher, SampleReader
from .iterator import IterationPlan, LoaderIterator
from .prefetch import PrefetchConfig, PrefetchQueue
from .stats import Stats
from .workers import DeviceResources

_DEPTH_ON_GPU, _DEPTH_ON_CPU = 6, 3
_SKIPPABLE_FRACTION, _ALWAYS_SKIPPABLE = 0.1, 16


class LoaderBase(torch.utils.data.DataLoader[Any]):
    """The part of `DataLoader` that the engine and the sources use: its arguments and its engine.

    As in torch's loader, the arguments are attributes, and programs may change them later.
    """

    fields: Sequence[str] | None
    last_batch: LastBatch
    _engine: "Engine"
    _given: set[str]  # which of `ADDITIONS` are attributes that hold the loader's arguments

    def _option(self, name: str) -> Any:
        """Returns an argument that torch's loader does not have.

        A program written for torch's loader may use such a name for an attribute of its own, so
        the attribute only counts if the argument was given.
        """
        return vars(self)[name] if name in self._given else ADDITIONS[name]


class Engine:
    """Owns a loader's iterators, device resources and statistics.

    Methods take the loader as an argument. Storing it would make a reference cycle, which would
    keep GPU memory alive until the garbage collector runs.
    """

    resources: DeviceResources | None
    ahead: PrefetchQueue | None  # the next epoch's first batches, started early
    _iterators: list[weakref.ref[LoaderIterator]]

    def __init__(self, stats: Stats | None = None) -> None:
        self.stats = stats or Stats()
        self.history = History()  # of deferred execution
        self._reset()

    def iterate(
        self, plan: Callable[[], IterationPlan], length: Callable[[], int]
    ) -> LoaderIterator:
        """Returns a new iterator, which calls `plan` when its first batch is requested."""
        self._reset_if_forked()
        iterator = LoaderIterator(plan, length)
        self._iterators = [*map(weakref.ref, [*self._live_iterators(), iterator])]
        return iterator

    def stop(self) -> None:
        """Ends all iterations and discards prefetched batches."""
        for iterator in self._live_iterators():
            iterator.close()
        self.keep(None)

    def close(self) -> None:
        """Like `stop`, but also releases the streams and buffers."""
        self.stop()
        self._reset()

    def keep(self, ahead: PrefetchQueue | None) -> None:
        """Stores the next epoch's first batches, and discards any that were stored before."""
        if self.ahead:
            self.ahead.discard()
        self.ahead = ahead

    def take_ahead(self, queue: PrefetchQueue) -> PrefetchQueue:
        """Returns the queue that was started early if it gives the same batches, else `queue`."""
        if self.ahead and self.ahead.identity == queue.identity:
            queue, self.ahead = self.ahead, None
        self.keep(None)
        return queue

    def get_resources(self, loader: LoaderBase) -> DeviceResources:
        """Returns the device resources. The first call chooses the device and creates them."""
        return self.resources_for(loader._option("device"), loader._option("decoder"))

    def resources_for(
        self, device: torch.device | str | int | None, decoder: str
    ) -> DeviceResources:
        self._reset_if_forked()
        if self.resources is None:
            self.resources = DeviceResources(resolve_device(device, decoder), decoder)
        return self.resources

    def default_depth(self, loader: LoaderBase) -> int:
        return _DEPTH_ON_GPU if self.get_resources(loader).gpu_decodes else _DEPTH_ON_CPU

    def native_fetcher(
        self, loader: LoaderBase, dataset: Any, reader: SampleReader, key: int
    ) -> BatchFetcher:
        """Returns a fetcher with the transforms and fields of a `rocal_torch` dataset."""
        chain = chain_of([dataset.transform, loader._option("transform")])
        return self.fetcher(loader, reader, chain, tuple(loader.fields or dataset.fields), key)

    def fetcher(
        self,
        loader: LoaderBase,
        reader: SampleReader,
        chain: Chain,
        fields: tuple[str, ...],
        key: int,
    ) -> BatchFetcher:
        """Returns a fetcher that applies the loader's arguments."""
        on_cpu = self.get_resources(loader).device.type == "cpu"
        return BatchFetcher(
            reader,
            chain,
            fields,
            key,
            channels_last=loader._option("memory_format") == torch.channels_last,
            skip_bad=loader._option("on_error") == "skip",
            pin=loader.pin_memory and on_cpu and torch.cuda.is_available(),
            collate=loader.collate_fn,
            batched=loader.batch_size is not None or loader.batch_sampler is not None,
        )

    def may_coalesce(self, loader: LoaderBase, fetcher: BatchFetcher) -> bool:
        return self.get_resources(loader).coalesces and fetcher.separable

    def plan(
        self,
        loader: LoaderBase,
        queue: PrefetchQueue,
        tracker: Tracker,
        samples: float,
        depth: int,
        **options: Any,
    ) -> IterationPlan:
        """`samples` is this rank's number of samples in the epoch, or 0 if that is unknown."""
        resources, threads = self.get_resources(loader), threads_of(loader)
        config = PrefetchConfig(
            queue, resources, self.stats, threads, depth, loader.timeout, **options
        )
        allowed = functools.partial(_skips_allowed, loader._option("skip_limit"), samples)
        return IterationPlan(config, tracker, allowed)

    def _live_iterators(self) -> list[LoaderIterator]:
        return [iterator for ref in self._iterators if (iterator := ref()) is not None]

    def _reset(self) -> None:
        self._iterators, self.ahead, self.resources = [], None, None

    def _reset_if_forked(self) -> None:
        """Drops the parent's iterators and resources in a forked child, where they do not work."""
        if self.resources and self.resources.process != os.getpid():
            self._reset()


def threads_of(loader: LoaderBase) -> int:
    return loader.num_workers or cores_per_rank()


def _skips_allowed(limit: float | None, expected: float, so_far: int) -> float:
    """Returns how many samples `skip_limit` allows an epoch to skip."""
    samples = max(expected, so_far)
    if limit is None:
        return max(_SKIPPABLE_FRACTION * samples, _ALWAYS_SKIPPABLE)
    # If the length is unknown, a fraction of the first few samples would allow no skip at all.
    return max(limit * samples, _ALWAYS_SKIPPABLE if limit and not expected else 0)
