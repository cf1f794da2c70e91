"""Decides whether a PyTorch dataset can take the fast path, and else defers its images."""

import functools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader as TorchLoader
from torch.utils.data import IterableDataset

from ..._torchvision.dataset_plan import DatasetPlan
from ...errors import ArgumentError
from ...transforms._torchvision.sample_type import Unsupported
from ..arguments import arguments_for_fast_path, resolve_device
from ..deferred.explain import describe
from ..deferred.iterators import DeferringLoader
from ..deferred.trial import trial_history
from ..device_prefetch import DevicePrefetcher
from ..engine import LoaderBase
from .base import BatchSource

# Frameworks set these as `worker_init_fn` on their own. They only seed worker RNGs, which the fast
# path does not use.
_SEEDING_FUNCTIONS = {
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
    "transformers.trainer_utils.seed_worker",
}


class IterableSource(BatchSource):
    """The source for a PyTorch `IterableDataset`, which decides its own order and epochs."""

    def update(self, loader: LoaderBase) -> None:
        self.dataset = loader.dataset

    def length(self, loader: LoaderBase) -> int:
        return TorchLoader.__len__(loader)

    def iterate(self, loader: LoaderBase, keeps_workers: bool) -> Iterator[Any]:
        return iterate_deferred(loader, keeps_workers)

    def explain(self, loader: LoaderBase) -> list[str]:
        return explain_deferred(loader)

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)

    def stats(self, loader: LoaderBase) -> dict[str, Any]:
        raise ArgumentError(f"stats() needs the fast path, but {plan_fast_path(loader)}.")


def plan_fast_path(loader: LoaderBase) -> DatasetPlan | Unsupported:
    """Returns how to load the dataset on the fast path, or the reason why that is impossible.

    Raises `ArgumentError` in the second case if one of the loader's arguments needs the fast path.
    """
    try:
        plan = DatasetPlan.of(loader.dataset)
        if loader.num_workers and not _needs_no_workers(loader.worker_init_fn):
            raise Unsupported(
                "its worker_init_fn needs worker processes. If that only seeds generators, leave "
                "it out: the fast path seeds itself from torch's generator"
            )
    except Unsupported as reason:
        return allow_slow_path(loader, reason)
    is_coco = any(part.kind == "CocoDetection" for part in plan.parts)
    if is_coco and loader._option("transform") is not None:
        raise ArgumentError("transform= would leave the objects behind. Give it to the dataset.")
    return plan


def _needs_no_workers(init: Any) -> bool:
    function = init.func if isinstance(init, functools.partial) else init
    name = ".".join(str(getattr(function, part, "")) for part in ("__module__", "__name__"))
    return init is None or name in _SEEDING_FUNCTIONS


def iterate_deferred(loader: LoaderBase, keeps_workers: bool, **overrides: Any) -> Iterator[Any]:
    """Iterates as a torch DataLoader with this loader's attributes, and `overrides`, would."""
    torch_loader = DeferringLoader.like(loader, **overrides)
    batches: Iterator[Any] = iter(torch_loader) if keeps_workers else torch_loader._get_iterator()
    vars(loader)["_iterator"] = torch_loader._iterator
    if loader._option("device") is None:
        return batches
    return DevicePrefetcher(batches, resolve_device(loader._option("device"), "auto"))


def explain_deferred(loader: LoaderBase) -> list[str]:
    history = loader._engine.history
    place = f"{loader.num_workers} of torch's workers" if loader.num_workers else "your thread"
    lines = [f"{type(loader.dataset).__name__} runs unchanged on {place}, with deferred images"]
    if not history.batches:
        if isinstance(loader.dataset, IterableDataset):
            return [*lines, "a trial could use up its samples, so load a batch and then ask again"]
        history = trial_history(loader)
    lines += describe(history)
    if history.deferred_batches:
        resources = loader._engine.get_resources(loader)
        counts = ", ".join(f"{count} by {name}" for name, count in (+history.decoders).items())
        lines.append(
            f"decoding and transforms {resources.where}; images are delivered on {resources.device}"
        )
        lines.append(f"decoded: {counts}")
    return lines


def allow_slow_path(loader: LoaderBase, reason: Unsupported) -> Unsupported:
    """Returns `reason`, or raises if one of the loader's arguments needs the fast path."""
    for name in arguments_for_fast_path(loader):
        raise ArgumentError(f"{name}= needs the fast path, but {reason}.") from None
    return Unsupported(*reason.args)  # a copy, since the traceback would keep the loader alive
