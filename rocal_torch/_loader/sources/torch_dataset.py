"""Loads map-style PyTorch datasets.

Each iteration takes the fast path if it can, and otherwise uses deferred execution. The
choice is made every time, because a program may change its transforms between epochs.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import DataLoader as TorchLoader

from ..._core.operations.base import Chain, walk
from ..._sampling.order import Order, Shard
from ..._sampling.seeds import key_of, torch_seed
from ...errors import ArgumentError, LoaderTimeoutError, StateError
from ...transforms import Transform
from ...transforms._compose import chain_of
from ...transforms._torchvision.sample_type import Unsupported
from ..engine import LoaderBase
from ..epochs.epoch_state import Cursor, EpochState, Iteration
from ..epochs.generators import seed_from_state
from ..epochs.rank_check import RankCheck
from ..epochs.saved_state import State
from ..epochs.user_sampler import UserSampler
from ..explain import describe_resources, describe_trial
from ..stats import warn_about_slow_transforms
from .base import IndexedSource
from .fast_path import FastPathIterator
from .torch_workers import allow_slow_path, explain_deferred, iterate_deferred, plan_fast_path
from .torchvision_fetch import TorchvisionFetcher
from .torchvision_records import TorchvisionRecords


class _Indices:
    """The sampler that torch's iterator is given, so that each epoch's indices can be controlled.

    An iterator with persistent workers keeps the same sampler object for all epochs.
    """

    def __init__(self) -> None:
        self.sampler: Any = None
        self.starts: list[Callable[[], Iterator[Any]]] = []  # one for each coming `iter` call

    def __iter__(self) -> Iterator[Any]:
        return self.starts.pop(0)() if self.starts else iter(self.sampler)

    def __len__(self) -> int:
        return len(self.sampler)


class TorchSource(IndexedSource):
    """The source for a map-style PyTorch dataset.

    Without `seed=`, torch's RNG determines the order and the augmentation, as in torch's loader.
    """

    sampler: UserSampler

    def __init__(self, loader: LoaderBase, epochs: EpochState) -> None:
        super().__init__(loader.dataset, epochs)
        self.listing, self._indices = TorchvisionRecords(loader.dataset), _Indices()
        self.sampler = UserSampler(loader._index_sampler, epochs)
        self.persistent_seed: int | None = None  # the base seed of persistent workers
        self._has_seed = epochs.seed is not None
        self.update(loader)

    def update(self, loader: LoaderBase) -> None:
        # Some programs replace these attributes, although torch forbids it.
        if loader.dataset is not self.dataset:
            self.dataset, self.listing = loader.dataset, TorchvisionRecords(loader.dataset)
        if loader._index_sampler is not self.sampler.sampler:
            self.sampler = UserSampler(loader._index_sampler, self.epochs)
        self.generator: torch.Generator | None = loader.generator
        # Without workers, torchvision uses the global RNG even if the loader has a generator.
        self.uses_both_generators = loader.generator is not None and not loader.num_workers
        self._in_order = getattr(loader, "in_order", True)
        self.sampler.notice_epoch()

    def length(self, loader: LoaderBase) -> int:
        return TorchLoader.__len__(loader)

    def iterate(self, loader: LoaderBase, keeps_workers: bool) -> Iterator[Any]:
        self.listing.may_have_changed()
        return TorchIterator(loader, self, keeps_workers)

    def explain(self, loader: LoaderBase) -> list[str]:
        if isinstance(fetcher := self.fetcher(loader), Unsupported):
            return explain_deferred(loader)
        size = self.listing.size
        order = Order(size, loader.batch_size or 1, Shard(0, 1), "partial", False, 0, 0)
        return [
            f"{size} samples of a torchvision dataset, on the fast path, in torch's order",
            *describe_resources(loader, self.depth(loader)),
            *describe_trial(loader, fetcher, order),
        ]

    def depth(self, loader: LoaderBase) -> int:
        # In torch, `prefetch_factor` counts batches per worker, so it may only raise the total.
        return max(loader.prefetch_factor or 0, loader._engine.default_depth(loader))

    def stats(self, loader: LoaderBase) -> dict[str, Any]:
        if isinstance(reason := plan_fast_path(loader), Unsupported):
            raise ArgumentError(f"stats() needs the fast path, but {reason}.")
        return super().stats(loader)

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.listing.may_have_changed()
        super().restore(saved)
        self.persistent_seed = None

    def fetcher(self, loader: LoaderBase) -> TorchvisionFetcher | Unsupported:
        """Returns a fast-path fetcher whose `key` is not yet set, or why there can be none."""
        if isinstance(plan := plan_fast_path(loader), Unsupported):
            return plan
        try:
            view, joined = self.listing.view()
        except Unsupported as reason:
            return allow_slow_path(loader, reason)
        chain = (*plan.chain(joined), *chain_of([loader._option("transform")]))
        changes_labels = any(step.changes_labels for step in walk(chain))
        if changes_labels and not plan.has_plain_labels(joined):
            raise ArgumentError(
                "transform= changes labels, so it needs integer labels, and no target_transform."
            )
        engine = loader._engine
        base = engine.fetcher(loader, view, chain, (), 0)
        device = None if loader._option("device") is None else engine.get_resources(loader).device
        return TorchvisionFetcher(**vars(base), plan=plan, joined=joined, target_device=device)

    def deferred(
        self,
        loader: LoaderBase,
        keeps_workers: bool,
        starts: list[Callable[[], Iterator[Any]]],
    ) -> Iterator[Any]:
        """Iterates with deferred execution. `starts` give the results of `iter(sampler)`."""
        indices = self._indices
        indices.sampler, indices.starts = self.sampler.sampler, starts
        name = "sampler" if loader.batch_sampler is None else "batch_sampler"
        try:
            return iterate_deferred(loader, keeps_workers, **{name: indices})
        finally:
            indices.starts = []

    def order_key(self, cursor: Cursor) -> int | None:
        """Returns the key for `shuffle=True`, or None to leave the order to torch's RNG."""
        epochs = self.epochs
        if self.sampler.shuffled is None or cursor.sampler_generator:
            return None
        if epochs.skipped_ahead and epochs.seed is epochs.order_seed is None:
            # A restarted job that only calls `set_epoch` would otherwise repeat epoch 0's order.
            epochs.order_seed = seed_from_state(self.sampler.generator)
        seed = epochs.order_seed if epochs.seed is None else epochs.seed
        return None if seed is None else key_of("order", seed, *self._epoch_key(cursor))

    def rank_check(self, cursor: Cursor, timeout: float) -> RankCheck | None:
        """Returns a check that ranks agree, if `seed=` determines an order that is sharded."""
        shard, seed = self.sampler.shard, self.epochs.seed
        if shard is None or seed is None or self.sampler.shuffled is None:
            return None
        facts = {"data": f"{self.listing.size} samples", "seed": f"seed {seed}"}
        facts |= {"epoch": f"epoch {cursor.epoch}", "position": f"position {cursor.position}"}
        return RankCheck(shard, facts, timeout)

    def iteration_seed(self, cursor: Cursor) -> int | None:
        """Returns the seed of this iteration's random parameters, or None without `seed=`."""
        seed = self.epochs.seed
        return None if seed is None else key_of("pass", seed, 0, *self._epoch_key(cursor))

    def _epoch_key(self, cursor: Cursor) -> tuple[int, int]:
        base = cursor.epoch if self.epochs.base_epoch is None else self.epochs.base_epoch
        return base, cursor.epoch - base

    def _generators(self) -> list[torch.Generator]:
        if self.epochs.seed is None:
            used = [self.generator or torch.default_generator, *super()._generators()]
            used += [torch.default_generator] * self.uses_both_generators
            return list({id(generator): generator for generator in used}.values())
        return super()._generators() if self.sampler.shuffled is None else []

    def _describe(self, cursor: Cursor, next_epoch: int) -> State:
        data = self.listing.fingerprint(), self.listing.size, self.sampler.shuffled is not None
        return State(*data, self.epochs.seed, cursor.epoch, cursor.position, next_epoch)

    def _adopt(self, state: State, cursor: Cursor) -> None:
        epochs, seed, base_epoch = self.epochs, state.seed, state.base_epoch
        if state.version < 5:
            # Those versions always saved a seed, but only used it after `set_epoch`.
            base_epoch = state.sampler_epoch
            has_keyed_order = state.position and state.shuffle and not state.sampler_generator
            seed = seed if self._has_seed or base_epoch is not None or has_keyed_order else None
        epochs.seed = epochs.seed if seed is None and self._has_seed else seed
        epochs.base_epoch, epochs.order_seed = base_epoch, state.order_seed
        epochs.skipped_ahead = False
        self.sampler.restore(cursor, self.order_key(cursor))
        if cursor.position and not cursor.finished and not self._in_order:
            raise StateError("With in_order=False, an epoch cannot be resumed. Leave it out.")


class TorchIterator(Iterator[Any]):
    """One iteration over a map-style PyTorch dataset, on either path.

    Like torch's iterator, it starts at `iter`. It starts over at the first `next` if the epoch or
    the transforms have changed in between.
    """

    def __init__(self, loader: LoaderBase, source: TorchSource, keeps_workers: bool) -> None:
        self._loader, self._source, self._keeps_workers = loader, source, keeps_workers
        self._iteration = Iteration(source.epochs)
        self._position: int | None = None  # until the first `next`
        self._base_seed: int | None = None
        self._open()

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        """Forwards the attributes that subclasses of torch's loader use to stop the workers."""
        if name not in ("_workers", "_shutdown_workers"):
            raise AttributeError(name)
        return getattr(vars(self).get("_batches"), name)

    def __next__(self) -> Any:
        if self._position is None:
            self._position = self._begin()
        else:
            self._iteration.continued()
        try:
            batch = next(self._batches)
        except StopIteration:
            self._iteration.exhausted()
            self._iteration.closed()
            raise
        except LoaderTimeoutError:
            raise
        except Exception:
            self._advance(self._position)  # the user may go on with the next batch
            raise
        self._advance(self._position)
        return batch

    def _advance(self, position: int) -> None:
        self._position = position + 1
        self._iteration.delivered(self._position)

    def _order_inputs(self, cursor: Cursor) -> tuple[Any, ...]:
        """Returns everything that determines the indices, apart from torch's RNG."""
        return self._source.order_key(cursor), self._source.sampler.epoch, cursor.position

    def _open(self) -> None:
        """Chooses the path and starts the sampler."""
        source = self._source
        self._fetcher, self._cursor = source.fetcher(self._loader), source.epochs.upcoming
        self._inputs_at_open = self._order_inputs(self._cursor)
        # A resumed iteration already consumed these RNGs before it was saved, so restore them.
        resumed = [] if self._cursor.pass_seed is None else [torch.default_generator]
        if resumed and source.generator and source.generator is not source.sampler.generator:
            resumed.append(source.generator)
        states = [generator.get_state() for generator in resumed]
        self._start_like_torch()
        for generator, state in zip(resumed, states, strict=True):
            generator.set_state(state)

    def _start_like_torch(self) -> None:
        """Consumes torch's RNG exactly as torch's iterator does, so that the indices are equal."""
        loader, source = self._loader, self._source
        sampler, has_workers = source.sampler, bool(loader.num_workers)
        is_slow = isinstance(self._fetcher, Unsupported)
        kept = loader._iterator if is_slow else source.persistent_seed
        is_new = kept is None or not self._keeps_workers
        # With new workers, torch calls `iter` on the sampler twice and uses the second iterator.
        starts: list[Any] = [functools.partial(iter, sampler.sampler)] * (has_workers and is_new)
        starts.append(functools.partial(_rest_of, sampler, self._cursor, self._inputs_at_open[0]))
        self._batches: Iterator[Any]
        if isinstance(self._fetcher, Unsupported):
            self._batches = source.deferred(loader, self._keeps_workers, starts)
            return
        indices = starts.pop(0)()
        if self._base_seed is None and is_new:
            generator = loader.generator or torch.default_generator
            seed = torch.empty((), dtype=torch.int64, device=generator.device)
            self._base_seed = int(seed.random_(generator=generator))
        elif self._base_seed is None:
            self._base_seed = key_of(source.persistent_seed or 0)
        if self._keeps_workers:
            source.persistent_seed = self._base_seed
        indices = starts.pop()() if starts else indices
        # With workers, torch takes the first batch of indices right away, which can use the RNG.
        self._indices = itertools.chain(list(itertools.islice(indices, has_workers)), indices)

    def _begin(self) -> int:
        """Fixes the epoch and the seed at the first `next`, and returns the starting position."""
        loader, source, fetcher = self._loader, self._source, self._fetcher
        source.update(loader)
        is_current = isinstance(fetcher, Unsupported) or fetcher.plan.holds_for(loader.dataset)
        if not is_current or self._order_inputs(source.epochs.upcoming) != self._inputs_at_open:
            self._open()
        fetcher, sampler, cursor = self._fetcher, source.sampler, self._cursor
        # Reuse this cursor, because the sampler may already have recorded its RNG state in it.
        self._iteration.start(sharded=sampler.shard is not None, cursor=cursor)
        self._iteration.expect(sampler.length, source.rank_check(cursor, loader.timeout))
        sampler.begin(cursor)
        if cursor.pass_seed is None:
            cursor.pass_seed = source.iteration_seed(cursor) or self._default_iteration_seed()
        if isinstance(fetcher, TorchvisionFetcher):
            warn_about_slow_transforms(fetcher.chain)
            key = key_of("draws of rank", sampler.rng_rank, cursor.pass_seed)
            fetcher = replace(fetcher, key=key)
            self._batches = FastPathIterator(
                loader, fetcher, sampler, self._indices, cursor.position, source.depth
            )
        return cursor.position

    def _default_iteration_seed(self) -> int:
        """Derives the seed of this iteration's random parameters from torch's RNG."""
        fetcher = self._fetcher
        is_random = isinstance(fetcher, TorchvisionFetcher) and _is_random(fetcher.chain)
        if is_random and self._source.uses_both_generators:
            return key_of(self._base_seed or 0, torch_seed())
        return self._base_seed or 0


def _rest_of(sampler: UserSampler, cursor: Cursor, key: int | None) -> Iterator[Any]:
    """Returns the sampler's batches from the cursor's position on."""
    if cursor.finished:
        return iter(())
    return itertools.islice(sampler.batches(cursor, key), cursor.position, None)


def _is_random(chain: Chain) -> bool:
    """Whether any transform in the chain may use random numbers."""
    return any(
        step.display_name.startswith("Random")
        or getattr(type(step), "draw", None) is not Transform.draw
        for step in walk(chain)
    )
