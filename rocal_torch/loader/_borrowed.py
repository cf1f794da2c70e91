"""Other people's datasets. Each pass takes the fast path if it can, and else torch's own."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import DataLoader as TorchLoader

from .._torchvision.forms import Unsupported
from .._torchvision.reading import Reading
from ..decoding.chain import chain_of, walk
from ..values.errors import ArgumentError, warn_once
from ._arguments import arguments_for_fast_path, resolve_device
from ._borrowed_pass import BorrowedPass
from ._catalogue import Catalogue
from ._collating import BorrowedRecipe
from ._copying import CopiedAhead
from ._torch_order import TorchOrder

if TYPE_CHECKING:
    from ._loader import DataLoader


class Indices:
    """What torch's iterators take for the sampler. Persistent ones keep it for all passes."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.starts: list[Callable[[], Iterator[Any]]] = []  # for its next calls of `iter`

    def __iter__(self) -> Iterator[Any]:
        return self.starts.pop(0)() if self.starts else iter(self.sampler)

    def __len__(self) -> int:
        return len(self.sampler)

    def __getstate__(self) -> dict[str, Any]:
        return {"sampler": self.sampler, "starts": []}


class Borrowed:
    """It is given the loader with each call, since a cycle would keep GPU memory too long."""

    def __init__(self, loader: "DataLoader") -> None:
        sampler = _sampler_of(loader)
        self.catalogue, self.indices, self.order = Catalogue(loader.dataset), Indices(sampler), None
        if not isinstance(loader.dataset, torch.utils.data.IterableDataset):
            self.order = TorchOrder(
                sampler, self.catalogue, loader._option("seed"), getattr(loader, "in_order", True)
            )
        self.has_passed = False

    def belongs_to(self, loader: "DataLoader") -> bool:
        """Some programs replace these, past torch's guard."""
        return self.catalogue.dataset is loader.dataset and self.indices.sampler is _sampler_of(
            loader
        )

    def reading(self, loader: "DataLoader") -> Reading | Unsupported:
        """Raises if an argument needs the fast path, and the dataset cannot take it."""
        try:
            reading = Reading.of(loader.dataset)
            if loader.num_workers and _mentions_dataset(loader.worker_init_fn):
                raise Unsupported(
                    "its worker_init_fn may change the dataset. Do that before building the loader"
                )
        except Unsupported as reason:
            return _tolerated(loader, reason)
        if loader._option("transform") is not None and any(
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
        chain = (*reading.chain(joined), *chain_of([loader._option("transform")]))
        if any(step.changes_labels for step in walk(chain)) and not reading.has_plain_labels(
            joined
        ):
            raise ArgumentError(
                "transform= changes labels, so it needs whole numbers, and no target_transform."
            )
        plain = loader._recipe_with(records, chain, (), 0)
        target_device = None if loader._option("device") is None else loader._equip().device
        return BorrowedRecipe(
            **vars(plain), reading=reading, joined=joined, target_device=target_device
        )

    def iterate(self, loader: "DataLoader") -> Iterator[Any]:
        self.catalogue.may_have_changed()
        if self.order is not None:
            return BorrowedPass(loader, self, self.order)
        reason = self.reading(loader)
        assert isinstance(reason, Unsupported)
        return self.in_workers(loader, reason)

    def in_workers(self, loader: "DataLoader", reason: Unsupported) -> Iterator[Any]:
        warn_once(describe_slow_path(loader, reason))
        batches = TorchLoader.__iter__(loader)
        if loader._option("device") is None:
            return batches
        return CopiedAhead(batches, resolve_device(loader._option("device"), "auto"))


def _sampler_of(loader: "DataLoader") -> Any:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def _mentions_dataset(function: Any) -> bool:
    """Most only seed generators. One that does more goes by `get_worker_info().dataset`."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return code is not None and "dataset" in (*code.co_names, *code.co_freevars)


def describe_slow_path(loader: "DataLoader", reason: Unsupported) -> str:
    name = type(loader.dataset).__name__
    return f"{name} is loaded as torch's DataLoader would load it, and no faster, since {reason}."


def _tolerated(loader: "DataLoader", reason: Unsupported) -> Unsupported:
    for name in arguments_for_fast_path(loader):
        raise ArgumentError(f"{name}= needs the fast path, but {reason}.") from None
    return Unsupported(*reason.args)  # without the traceback, which holds the loader
