"""Validates the loader's arguments when it is built, so that none is silently ignored."""

import inspect
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, get_args

import torch
from torch.utils.data import DataLoader as TorchLoader

from .._checks import checked_integer, fraction, number_within, one_of
from .._core.detections import DETECTION_FIELDS
from .._log import warn_once
from .._sampling.order import LastBatch
from .._sampling.ranks import default_device
from ..datasets import Dataset, ExternalSource
from ..datasets._base import FIELDS
from ..errors import ArgumentError
from ..transforms._compose import chain_of
from .epochs.epoch_state import EpochState
from .epochs.samplers import InOrder, Shuffled

LARGEST_BATCH, _MAX_THREADS = 1 << 20, 4096
_ONLY_FOR_NATIVE_DATASETS = {
    "fields": None,
    "last_batch": "partial",
    "aspect_ratio_grouping": False,
    "batch_seconds": None,
}
_ONLY_ON_FAST_PATH = {
    "transform": None,
    "on_error": "raise",
    "skip_limit": None,
    "memory_format": torch.contiguous_format,
}
# The defaults of the arguments that torch's loader lacks and that a PyTorch dataset may be given.
ADDITIONS: dict[str, Any] = {"device": None, "seed": None, "decoder": "auto", **_ONLY_ON_FAST_PATH}


def torch_arguments(arguments: dict[str, Any], epochs: EpochState) -> dict[str, Any]:
    """Validates the arguments for a PyTorch dataset, and returns those for torch's `__init__`."""
    dataset = arguments["dataset"]
    for name in (
        name for name, default in _ONLY_FOR_NATIVE_DATASETS.items() if arguments[name] != default
    ):
        raise ArgumentError(
            f"{name}= needs one of rocal_torch's datasets, such as "
            f"rocal_torch.datasets.ImageFolder, not {type(dataset).__name__}."
        )
    _check_additions(arguments)
    accepted = inspect.signature(TorchLoader.__init__).parameters
    result = {name: value for name, value in arguments.items() if name in accepted}
    if result["num_workers"] == 0:
        result |= {
            "prefetch_factor": None,
            "persistent_workers": False,
            "multiprocessing_context": None,
        }
    if arguments["device"] is not None and _parse_device(arguments["device"]).type == "cuda":
        result["pin_memory"] = True  # asynchronous copies need pinned memory
    if isinstance(dataset, torch.utils.data.IterableDataset):
        if arguments["seed"] is not None:
            raise ArgumentError(f"{type(dataset).__name__} decides its order. Leave out seed.")
    elif result["sampler"] is None and result["batch_sampler"] is None:
        sampler = (
            Shuffled(dataset, generator=result["generator"])
            if result["shuffle"]
            else InOrder(dataset)
        )
        sampler.epochs = epochs
        result |= {"sampler": sampler, "shuffle": False}
    return result


def arguments_for_fast_path(loader: Any) -> list[str]:
    """Returns the names of the given arguments that only the fast path supports."""
    return [name for name, default in _ONLY_ON_FAST_PATH.items() if loader._option(name) != default]


def _check_additions(arguments: dict[str, Any]) -> None:
    if arguments["seed"] is not None:
        checked_integer("seed", arguments["seed"])
    if arguments["skip_limit"] is not None:
        fraction("skip_limit", arguments["skip_limit"])
    one_of("decoder", arguments["decoder"], ("auto", "gpu", "cpu"))
    one_of("on_error", arguments["on_error"], ("raise", "skip"))
    one_of(
        "memory_format", arguments["memory_format"], (torch.contiguous_format, torch.channels_last)
    )
    chain_of([arguments["transform"]])
    if arguments["device"] is not None:
        _parse_device(arguments["device"])


def check_arguments(arguments: dict[str, Any], dataset: Dataset | ExternalSource) -> None:
    """Validates the arguments for a dataset from `rocal_torch.datasets`."""
    _check_additions(arguments)
    for name in ("batch_size", "prefetch_factor"):
        if arguments[name] is not None:
            checked_integer(name, arguments[name], minimum=1)
    if checked_integer("num_workers", arguments["num_workers"], minimum=0) > _MAX_THREADS:
        raise ArgumentError(
            f"num_workers={arguments['num_workers']} is past the limit of {_MAX_THREADS}. Lower it."
        )
    # In other cases the dataset's size limits the batch, so a huge batch_size is harmless.
    reaches_batch_size = arguments["last_batch"] == "fill" or isinstance(dataset, ExternalSource)
    if reaches_batch_size and (size := arguments["batch_size"] or 1) > LARGEST_BATCH:
        raise ArgumentError(f"batch_size={size} is past the limit of {LARGEST_BATCH}. Lower it.")
    if not isinstance(timeout := arguments["timeout"], numbers.Real) or not float(timeout) >= 0:
        raise ArgumentError(f"timeout must be a number of seconds, or 0 for none, not {timeout!r}.")
    if arguments["batch_seconds"] is not None:
        number_within("batch_seconds", arguments["batch_seconds"], 1e-3, math.inf)
    one_of("last_batch", arguments["last_batch"], get_args(LastBatch))
    one_of("aspect_ratio_grouping", arguments["aspect_ratio_grouping"], (False, True))
    fields = arguments["fields"]
    if isinstance(fields, str) or not isinstance(fields, Sequence) or not fields:
        raise ArgumentError(f'fields must be a list such as ("images", "labels"), not {fields!r}.')
    extra_fields = dataset.fields
    if isinstance(dataset, Dataset) and dataset.objects:
        if "labels" in fields:
            raise ArgumentError(
                'These images have objects, whose labels are in the field "targets".'
            )
        extra_fields = DETECTION_FIELDS
    usual_fields = dataset.all_fields if isinstance(dataset, Dataset) else FIELDS
    for field in fields:
        one_of("each of fields", field, dict.fromkeys([*usual_fields, *extra_fields]))
    if not isinstance(arguments["generator"], torch.Generator | None):
        raise ArgumentError(f"generator must be a torch.Generator, not {arguments['generator']!r}.")
    if arguments["worker_init_fn"] is not None:
        warn_once("worker_init_fn is not called: rocal_torch.datasets use no worker processes.")
    _check_combinations(**arguments)


def check_for_stream(arguments: dict[str, Any]) -> None:
    """Rejects the arguments that would reorder an `ExternalSource`."""
    for name in ("shuffle", "sampler", "batch_sampler", "aspect_ratio_grouping", "batch_seconds"):
        if arguments[name] is not None and arguments[name] is not False:
            raise ArgumentError(f"An ExternalSource decides the order itself. Leave out {name}.")


def _check_combinations(
    batch_size: int | None,
    shuffle: bool | None,
    sampler: Any,
    batch_sampler: Any,
    drop_last: bool,
    last_batch: str,
    aspect_ratio_grouping: bool,
    batch_seconds: float | None,
    **_: Any,
) -> None:
    if not all(value is None or isinstance(value, Iterable) for value in (sampler, batch_sampler)):
        raise ArgumentError("A sampler or a batch_sampler must be iterable.")
    if drop_last and last_batch == "fill":
        raise ArgumentError('drop_last=True contradicts last_batch="fill". Leave one out.')
    if shuffle and sampler is not None:
        raise ArgumentError("A sampler decides the order. Leave out shuffle=True.")
    if aspect_ratio_grouping and (sampler is not None or batch_sampler is not None):
        raise ArgumentError("A sampler decides the order. Leave out aspect_ratio_grouping.")
    is_batched_otherwise = sampler is not None or batch_sampler is not None or batch_size is None
    if batch_seconds and (is_batched_otherwise or drop_last or last_batch != "partial"):
        raise ArgumentError(
            "batch_seconds decides the batches, which differ in size. Leave out sampler, "
            "batch_sampler, batch_size=None, drop_last and last_batch."
        )
    sets_batching = batch_size != 1 or drop_last or last_batch != "partial"
    if batch_sampler is not None and (sets_batching or shuffle or sampler is not None):
        raise ArgumentError(
            "A batch_sampler decides the batches. "
            "Leave out batch_size, shuffle, sampler, drop_last and last_batch."
        )


def resolve_device(requested: torch.device | str | int | None, decoder: str) -> torch.device:
    """Returns the device to deliver batches on, after checking that torch can use it."""
    device = default_device() if requested is None else _parse_device(requested)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count() or not torch.cuda.is_available():
            raise ArgumentError(
                f"torch sees no GPU {device}. Leave out device= to use what there is."
            )
        return default_device() if device.index is None else device
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ArgumentError(f"torch cannot use device={requested!r} on this machine.") from error
    if decoder == "gpu":
        raise ArgumentError(f'decoder="gpu" needs a GPU, but the device is {device}. Use "auto".')
    return device


def _parse_device(requested: torch.device | str | int) -> torch.device:
    try:
        return (
            torch.device("cuda", requested)
            if isinstance(requested, int)
            else torch.device(requested)
        )
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"device={requested!r} is not a torch device.") from error
