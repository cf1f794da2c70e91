"""One pass over someone else's map-style dataset."""

import functools
import itertools
import operator
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import UnidentifiedImageError

from .._torchvision.forms import Unsupported
from ..decoding.chain import Chain, walk
from ..transforms import Transform
from ..values.errors import BadRecordError, LoaderTimeoutError, warn_once
from ..values.machine import world
from ..values.order import Step
from ..values.seeds import key_of, torch_seed
from ._collating import BorrowedRecipe
from ._pipeline import Feed
from ._records import Records
from ._replaying import mark_of
from ._stats import announce_slow_steps
from ._torch_order import TorchOrder

if TYPE_CHECKING:
    from ._borrowed import Borrowed
    from ._loader import DataLoader


class BadImageError(BadRecordError, UnidentifiedImageError):
    """Also what a torch program catches."""


class _EmptyBatch(Exception):
    """It waits for its turn as an error does, and is then for `collate_fn` to judge."""


class BorrowedPass(Iterator[Any]):
    """It starts at `iter`, as torch's does, and anew if the program then changes what it is."""

    def __init__(self, loader: "DataLoader", borrowed: "Borrowed", order: TorchOrder) -> None:
        self._loader, self._borrowed, self._order = loader, borrowed, order
        self._has_begun = False
        self._open(again=False)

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
        except LoaderTimeoutError:
            raise
        except Exception:
            self._place.position += 1  # the user may go on with the next batch
            raise
        self._place.position += 1
        return batch

    def _open(self, again: bool) -> None:
        """Draws what torch's iterator would, in its order, so that the indices are the same."""
        loader, borrowed = self._loader, self._borrowed
        self._recipe, self._place = borrowed.recipe(loader), self._order.open(again)
        generator = loader.generator or torch.default_generator
        self._free_seed = mark_of(generator)
        has_workers = bool(loader.num_workers)
        is_new = not (loader.persistent_workers and borrowed.has_passed)
        borrowed.has_passed = True
        # With new workers, torch starts the sampler twice, and takes the second.
        unused: list[Any] = [functools.partial(iter, borrowed.indices.sampler)] * (
            has_workers and is_new
        )
        starts = [*unused, functools.partial(self._order.indices, self._place)]
        self._batches: Iterator[Any]
        if isinstance(self._recipe, Unsupported):
            borrowed.indices.starts = starts
            self._batches = borrowed.in_workers(loader, self._recipe)
            return
        indices = starts.pop(0)()
        if is_new:
            torch.empty((), dtype=torch.int64, device=generator.device).random_(generator=generator)
        indices = starts.pop()() if starts else indices
        self._indices = itertools.chain(list(itertools.islice(indices, has_workers)), indices)

    def _begin(self) -> None:
        loader, recipe = self._loader, self._recipe
        holds = isinstance(recipe, Unsupported) or recipe.reading.holds_for(loader.dataset)
        if not holds or self._order.has_moved_from(self._place):
            self._open(again=True)
        recipe, view_seed = self._recipe, 0
        # Without workers, torchvision draws from the global generator, whatever the loader's is.
        has_two_generators = loader.generator is not None and not loader.num_workers
        if has_two_generators and isinstance(recipe, BorrowedRecipe) and _draws(recipe.chain):
            view_seed = torch_seed()
        epoch = self._order.next_epoch() * loader.persistent_workers
        self._order.begin(self._place, key_of(self._free_seed, epoch), view_seed)
        self._has_begun = True
        if isinstance(recipe, BorrowedRecipe):
            announce_slow_steps(recipe.chain)
            if loader.num_workers and loader.worker_init_fn is not None:
                warn_once("worker_init_fn is not called: the fast path has no worker processes.")
            key = key_of("draws of rank", world().rank, self._place.seed or 0)
            self._batches = _Native(
                loader, replace(recipe, key=key), self._indices, self._place.position
            )


def _draws(chain: Chain) -> bool:
    return any(
        step.title.startswith("Random") or getattr(type(step), "draw", None) is not Transform.draw
        for step in walk(chain)
    )


@dataclass
class _Steps:
    """Keeps those that have been started, and stops at an error, which waits for its turn."""

    records: Records
    indices: Iterator[Any]
    number: int
    batched: bool
    started: deque[Step] = field(default_factory=deque)
    errors: list[Exception] = field(default_factory=list)

    def __iter__(self) -> Iterator[Step]:
        yield from list(self.started)
        try:
            for given in () if self.errors else self.indices:
                self.number += 1
                self.started.append(self._step_of(given if self.batched else [given]))
                yield self.started[-1]
        except Exception as error:
            self.errors.append(error)

    def _step_of(self, given: Any) -> Step:
        numbers = np.fromiter(map(operator.index, given), np.int64)
        if not len(indices := self.records.checked(numbers, "The sampler's batches")):
            raise _EmptyBatch
        places = np.arange(first := (self.number - 1) << 32, first + len(indices))
        return Step(indices, places, places < 0, self.number)


class _Native(Iterator[Any]):
    """As with torch's iterators, an error costs one batch, and the user may go on."""

    def __init__(
        self, loader: "DataLoader", recipe: BorrowedRecipe, indices: Iterator[Any], first: int
    ) -> None:
        assert isinstance(recipe.records, Records)
        self._recipe = recipe
        self._steps = steps = _Steps(recipe.records, indices, first, recipe.batched)
        size = len(recipe.joined) if loader._may_bundle(recipe) else 0
        self._new_pass = functools.partial(
            loader._new_pass, lambda: loader._plan_of(Feed(recipe, iter(steps), bundled_from=size))
        )
        self._pass = self._new_pass()

    def __next__(self) -> Any:
        steps = self._steps
        self._pass.check_open()
        try:
            made = next(self._pass)
        except StopIteration:
            if not steps.errors:
                raise
            self._pass = self._new_pass()
            if not isinstance(steps.errors[-1], _EmptyBatch):
                raise steps.errors.pop() from None
            steps.errors.pop()
            return self._recipe.of_no_samples()
        except BaseException as error:
            self._pass = self._new_pass()
            is_lost = isinstance(error, Exception) and not isinstance(error, LoaderTimeoutError)
            if is_lost and steps.started:
                steps.started.popleft()
            if isinstance(error, BadRecordError):
                raise BadImageError(*error.args) from None
            raise
        steps.started.popleft()
        return self._recipe.collated(made)
