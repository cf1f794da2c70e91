"""Other people's datasets. Each pass takes the fast path if it can, and else torch's own."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader as TorchLoader

from .._torchvision.forms import Unsupported
from .._torchvision.reading import Reading
from ..decoding.chain import chain_of, walk
from ..values.errors import ArgumentError, BadRecordError, warn_once
from ..values.machine import world
from ..values.order import Step
from ..values.seeds import key_of
from ._arguments import arguments_for_fast_path, resolve_device
from ._catalogue import Catalogue
from ._collating import BorrowedRecipe
from ._copying import CopiedAhead
from ._pipeline import Feed
from ._records import Records
from ._stats import announce_slow_steps
from ._torch_order import Place, TorchOrder, mark_of

if TYPE_CHECKING:
    from ._loader import DataLoader


class Indices:
    """What torch's iterators take for the sampler. Persistent ones keep it for all passes."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.of_pass: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sampler if self.of_pass is None else self.of_pass)

    def __len__(self) -> int:
        return len(self.sampler)

    def __getstate__(self) -> dict[str, Any]:
        return {"sampler": self.sampler, "of_pass": None}


class Borrowed:
    """It is given the loader with each call, since a cycle would keep GPU memory too long."""

    def __init__(self, loader: "DataLoader") -> None:
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        self.catalogue, self.indices, self.order = Catalogue(loader.dataset), Indices(sampler), None
        if not isinstance(loader.dataset, torch.utils.data.IterableDataset):
            self.order = TorchOrder(
                sampler, self.catalogue, loader.seed, getattr(loader, "in_order", True)
            )
        self.has_passed = False

    def reading(self, loader: "DataLoader") -> Reading | Unsupported:
        """Raises if an argument needs the fast path, and the dataset cannot take it."""
        try:
            reading = Reading.of(loader.dataset)
        except Unsupported as reason:
            return _tolerated(loader, reason)
        if loader.transform is not None and any(
            part.kind == "CocoDetection" for part in reading.parts
        ):
            raise ArgumentError(
                "transform= would leave the objects behind. Give it to the dataset."
            )
        return reading

    def recipe(self, loader: "DataLoader") -> BorrowedRecipe | Unsupported:
        """Still without the key of its draws."""
        if isinstance(reading := self.reading(loader), Unsupported):
            return reading
        try:
            records, joined = self.catalogue.records()
        except Unsupported as reason:
            return _tolerated(loader, reason)
        chain = (*reading.chain(joined), *chain_of([loader.transform]))
        if any(step.changes_labels for step in walk(chain)) and not reading.has_plain_labels(
            joined
        ):
            raise ArgumentError(
                "transform= changes labels, so it needs whole numbers, and no target_transform."
            )
        plain = loader._recipe_with(records, chain, (), 0)
        target_device = None if loader.device is None else loader._equip().device
        return BorrowedRecipe(
            **vars(plain), reading=reading, joined=joined, target_device=target_device
        )

    def iterate(self, loader: "DataLoader") -> Iterator[Any]:
        self.catalogue.may_have_changed()
        if self.order is not None:
            return _Counted(loader, self, self.order)
        reason = self.reading(loader)
        assert isinstance(reason, Unsupported)
        return self.in_workers(loader, reason)

    def in_workers(self, loader: "DataLoader", reason: Unsupported) -> Iterator[Any]:
        warn_once(describe_slow_path(loader, reason))
        batches = TorchLoader.__iter__(loader)
        if loader.device is None:
            return batches
        return CopiedAhead(batches, resolve_device(loader.device, "auto"))


def describe_slow_path(loader: "DataLoader", reason: Unsupported) -> str:
    name = type(loader.dataset).__name__
    return f"{name} is loaded as torch's DataLoader would load it, and no faster, since {reason}."


def _tolerated(loader: "DataLoader", reason: Unsupported) -> Unsupported:
    for name in arguments_for_fast_path(loader):
        raise ArgumentError(f"{name}= needs the fast path, but {reason}.") from None
    return Unsupported(*reason.args)  # without the traceback, which holds the loader


class _Counted(Iterator[Any]):
    """One pass. It starts at `iter`, as torch's does, and anew if `set_epoch` then changes it."""

    def __init__(self, loader: "DataLoader", borrowed: Borrowed, order: TorchOrder) -> None:
        self._loader, self._borrowed, self._order = loader, borrowed, order
        self._has_begun = False
        self._open()

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if not self._has_begun:
            self._begin()
        try:
            batch = next(self._batches)
        except StopIteration:
            self._order.end(self._place)
            raise
        except Exception:
            self._place.position += 1  # the user may go on with the next batch
            raise
        self._place.position += 1
        return batch

    def _open(self) -> None:
        loader, borrowed = self._loader, self._borrowed
        self._recipe, self._place = borrowed.recipe(loader), self._order.open()
        generator = loader.generator or torch.default_generator
        self._free_seed = mark_of(generator)
        indices = self._order.indices(self._place)
        self._batches: Iterator[Any]
        if isinstance(self._recipe, Unsupported):
            borrowed.indices.of_pass = indices
            self._batches = borrowed.in_workers(loader, self._recipe)
            return
        # torch draws its workers' seed, and has the sampler draw as soon as there are workers.
        if not (loader.persistent_workers and borrowed.has_passed):
            torch.empty((), dtype=torch.int64, device=generator.device).random_(generator=generator)
        early = list(itertools.islice(indices, min(loader.num_workers, 1)))
        self._indices = itertools.chain(early, indices)

    def _begin(self) -> None:
        loader, recipe = self._loader, self._recipe
        is_edited = isinstance(recipe, BorrowedRecipe) and not recipe.reading.holds_for(
            loader.dataset
        )
        if is_edited or self._order.has_moved_from(self._place):
            self._open()
        epoch = self._order.next_epoch() * loader.persistent_workers
        self._order.begin(self._place, key_of(self._free_seed, epoch))
        self._has_begun = self._borrowed.has_passed = True
        if isinstance(recipe := self._recipe, BorrowedRecipe):
            announce_slow_steps(recipe.chain)
            if loader.worker_init_fn is not None:
                warn_once("worker_init_fn is not called: the fast path has no worker processes.")
            key = key_of("draws of rank", world().rank, self._place.seed or 0)
            self._batches = _Native(loader, replace(recipe, key=key), self._indices, self._place)


@dataclass
class _Steps:
    """Keeps those that have been started, so that a pass can go on after a bad batch."""

    records: Records
    indices: Iterator[Any]
    number: int
    batched: bool
    started: deque[Step] = field(default_factory=deque)

    def __iter__(self) -> Iterator[Step]:
        yield from list(self.started)
        for given in self.indices:
            indices = self.records.checked(
                given if self.batched else [given], "The sampler's batches"
            )
            if not len(indices):
                raise ArgumentError("The batch_sampler gives an empty batch.")
            places = np.arange(first := self.number << 32, first + len(indices))
            self.number += 1
            self.started.append(Step(indices, places, places < 0, self.number))
            yield self.started[-1]


class _Native(Iterator[Any]):
    def __init__(
        self, loader: "DataLoader", recipe: BorrowedRecipe, indices: Iterator[Any], place: Place
    ) -> None:
        assert isinstance(recipe.records, Records)
        self._recipe = recipe
        self._steps = steps = _Steps(recipe.records, indices, place.position, recipe.batched)
        self._new_pass = functools.partial(
            loader._new_pass, lambda: loader._plan_of(Feed(recipe, iter(steps)))
        )
        self._pass = self._new_pass()

    def __next__(self) -> Any:
        try:
            made = next(self._pass)
        except BadRecordError:
            self._steps.started.popleft()
            self._pass = self._new_pass()
            raise
        self._steps.started.popleft()
        return self._recipe.collated(made)
