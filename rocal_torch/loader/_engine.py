"""A loader's threads, buffers and totals, whatever kind of dataset it has."""

import functools
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ..decoding.chain import Chain, chain_of
from ..values.machine import core_share
from ._arguments import resolve_device
from ._crew import Equipment
from ._epochs import Tracker
from ._pass import Pass, Plan
from ._pipeline import Feed, Supply
from ._recipe import Reader, Recipe
from ._stats import Stats

if TYPE_CHECKING:
    from ._loader import DataLoader

_DEPTH_ON_GPU, _DEPTH_ON_CPU = 6, 3
_SKIPPABLE_SHARE, _ALWAYS_SKIPPABLE = 0.1, 16


class Engine:
    """It is given the loader with each call, since a cycle would keep GPU memory too long."""

    equipment: Equipment | None
    ahead: Feed | None
    _passes: list[weakref.ref[Pass]]

    def __init__(self, stats: Stats | None = None) -> None:
        self.stats = stats or Stats()
        self._forget()

    def iterate(self, plan: Callable[[], Plan], length: Callable[[], int]) -> Pass:
        self._notice_fork()
        new = Pass(plan, length)
        self._passes = [*map(weakref.ref, [*self._alive(), new])]
        return new

    def stop(self) -> None:
        for running in self._alive():
            running.close()
        self.keep(None)

    def close(self) -> None:
        self.stop()
        self._forget()

    def keep(self, ahead: Feed | None) -> None:
        """The next epoch's first batches."""
        if self.ahead:
            self.ahead.discard()
        self.ahead = ahead

    def take_ahead(self, feed: Feed) -> Feed:
        """What was started early, if it would give the same batches as `feed`."""
        if self.ahead and self.ahead.identity == feed.identity:
            feed, self.ahead = self.ahead, None
        self.keep(None)
        return feed

    def equip(self, loader: "DataLoader") -> Equipment:
        self._notice_fork()
        if self.equipment is None:
            decoder = loader._option("decoder")
            device = resolve_device(loader._option("device"), decoder)
            self.equipment = Equipment(device, decoder)
        return self.equipment

    def depth(self, loader: "DataLoader") -> int:
        usual = _DEPTH_ON_GPU if self.equip(loader).gpu_decodes else _DEPTH_ON_CPU
        return loader._source.depth(loader.prefetch_factor, usual)

    def own_recipe(self, loader: "DataLoader", dataset: Any, reader: Reader, key: int) -> Recipe:
        """For one of our datasets."""
        chain = chain_of([dataset.transform, loader._option("transform")])
        return self.recipe(loader, reader, chain, tuple(loader.fields or dataset.fields), key)

    def recipe(
        self, loader: "DataLoader", reader: Reader, chain: Chain, fields: tuple[str, ...], key: int
    ) -> Recipe:
        on_cpu = self.equip(loader).device.type == "cpu"
        return Recipe(
            reader,
            chain,
            fields,
            key,
            channels_last=loader._option("memory_format") == torch.channels_last,
            skips=loader._option("on_error") == "skip",
            pins=loader.pin_memory and on_cpu and torch.cuda.is_available(),
            collate=loader.collate_fn,
            batched=loader.batch_size is not None or loader.batch_sampler is not None,
        )

    def may_bundle(self, loader: "DataLoader", recipe: Recipe) -> bool:
        return self.equip(loader).bundles and recipe.separable

    def plan(
        self, loader: "DataLoader", feed: Feed, tracker: Tracker, samples: float, **more: Any
    ) -> Plan:
        """`samples` is how many this rank has in an epoch, or 0 if that is unknown."""
        means = self.equip(loader), self.stats, threads_of(loader), self.depth(loader)
        allowed = functools.partial(_skips_allowed, loader._option("skip_limit"), samples)
        return Plan(Supply(feed, *means, loader.timeout, **more), tracker, allowed)

    def _alive(self) -> list[Pass]:
        return [one for known in self._passes if (one := known()) is not None]

    def _forget(self) -> None:
        self._passes, self.ahead, self.equipment = [], None, None

    def _notice_fork(self) -> None:
        if self.equipment and self.equipment.process != os.getpid():
            self._forget()


def threads_of(loader: "DataLoader") -> int:
    return loader.num_workers or core_share()


def _skips_allowed(limit: float | None, expected: float, so_far: int) -> float:
    samples = max(expected, so_far)
    if limit is None:
        return max(_SKIPPABLE_SHARE * samples, _ALWAYS_SKIPPABLE)
    # A fraction of a stream's first few samples would allow none.
    return max(limit * samples, _ALWAYS_SKIPPABLE if limit and not expected else 0)
