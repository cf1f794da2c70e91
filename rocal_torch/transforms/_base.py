"""What all transforms share."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, overload

import numpy as np
import torch
from PIL import Image

from ..decoding.batch import Batch, Timing, of_each_view
from ..decoding.chain import (
    Chain,
    Operation,
    as_image_tensor,
    chain_of,
    run_chain,
    run_on_sounds,
    walk,
)
from ..decoding.clips import Clips
from ..decoding.decoded import TensorImages
from ..decoding.foreign_sounds import as_sound
from ..decoding.gpu import GpuQueue
from ..decoding.images import Images
from ..decoding.self_check import trusted_kernels
from ..decoding.sounds import Sounds
from ..decoding.workspace import Workspace
from ..native.draws import Draws
from ..values.errors import ArgumentError
from ..values.labels import Labels
from ..values.seeds import torch_seed


class Transform(Operation):
    """Draws its parameters for a whole batch in `draw`, and uses them in `apply`.

    Assigning to one of its arguments checks the new value, and takes effect with the next pass.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("rocal_torch."):
            cls.__hash__ = Transform.__hash__  # type: ignore[method-assign]

    def __hash__(self) -> int:
        """Of what no assignment changes."""
        return hash(type(self))

    def __post_init__(self) -> None:
        """Checks the arguments, and works out whatever follows from them."""

    def draw(self, batch: Batch, draws: Draws) -> Any:
        return None

    def apply(self, batch: Batch, drawn: Any) -> Batch:
        raise NotImplementedError

    def run(self, batch: Batch, draws: Draws) -> Batch:
        return self.apply(batch, self.draw(batch, draws))

    def operations(self) -> Chain:
        # A user's own class may keep state in itself, which a copy would lose.
        return (copy.copy(self) if _our_class_and_arguments(type(self))[0] is type(self) else self,)

    @overload
    def __call__(self, images: torch.Tensor | Image.Image) -> Any: ...
    @overload
    def __call__(self, images: torch.Tensor, labels: torch.Tensor) -> tuple[Any, torch.Tensor]: ...
    def __call__(self, images: Any, labels: Any = None) -> Any:
        """Transforms [C, H, W], [B, C, H, W] or [B, T, C, H, W], with draws from torch's generator.

        A batch may come with its labels, [B] or [B, classes], and then both are returned. Sound is
        one clip, or else a padded batch that comes with its lengths.
        """
        chain = self.operations()
        if any(operation.takes_sound for operation in walk(chain)):
            return _on_sound(chain, images, labels)
        single = not (isinstance(images, torch.Tensor) and images.ndim in (4, 5) and images.numel())
        if single:
            images = as_image_tensor(images, "An input that is no [B, C, H, W] batch")[None]
        if labels is not None:
            _check_labels(labels, None if single else len(images))
        frames = images.as_subclass(torch.Tensor).flatten(0, -4)
        batch = Batch(Images.of(TensorImages(frames, _workspace_on(images.device))))
        draws = Draws(torch_seed(), np.arange(len(images), dtype=np.int64))
        if labels is not None and any(operation.changes_labels for operation in walk(chain)):
            owners = draws.places.repeat(len(frames) // len(images))
            batch = replace(batch, labels=_labels_of(labels).select(owners))
        if images.ndim == 5:
            batch = batch.timed(
                Timing(images.shape[1], np.zeros(images.shape[:2]), "clip {}".format)
            )
        batch = run_chain(chain, batch, draws)
        result = Clips(batch) if batch.timing else batch
        channels_last = not images.is_contiguous() and images.stride(-3) == 1
        made = of_each_view(result, lambda view: view.tensor(channels_last)[0 if single else ...])
        if result.labels is not None:
            dtype = labels.dtype if labels.is_floating_point() else None
            labels = torch.from_numpy(result.labels.array()).to(labels.device, dtype)
        return made if labels is None else (made, labels)

    @property
    def overrides_call(self) -> bool:
        return type(self).__call__ is not Transform.__call__

    def __setattr__(self, name: str, value: Any) -> None:
        ours, arguments = _our_class_and_arguments(type(self))
        if name not in arguments:
            if ours is type(self) and ours.pure and not name.startswith("_"):
                raise ArgumentError(f"{ours.__name__} has no argument {name}, only {arguments}.")
            return super().__setattr__(name, value)
        if isinstance(value, np.ndarray | torch.Tensor) and value.ndim <= 1:
            value = value.tolist()
        if isinstance(value, list) and name != "transforms":
            value = tuple(value)  # so that copies can be compared, and share nothing that changes
        if name not in vars(self):
            return super().__setattr__(name, value)
        changed = copy.copy(self)
        changed._settle(**{name: value})
        ours.__post_init__(changed)
        self._settle(**vars(changed))

    def _settle(self, **values: Any) -> None:
        """Stores what has been checked."""
        vars(self).update(values)


@functools.cache
def _our_class_and_arguments(kind: type) -> tuple[type[Transform], list[str]]:
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("rocal_torch."))
    return ours, [one.name for one in fields(ours) if one.init] if is_dataclass(ours) else []


def _workspace_on(device: torch.device) -> Workspace:
    kernels = trusted_kernels(device)
    return Workspace(device, GpuQueue(kernels, device) if kernels else None)


def _on_sound(chain: Chain, sound: Any, lengths: Any) -> Any:
    values = as_sound(sound, "Sound")
    if lengths is None:
        values, given = values[None], np.array(values.shape[-1:])
    else:
        given = torch.as_tensor(lengths).cpu().numpy()
    fits = given.dtype.kind in "iu" and given.shape == values.shape[:-1][:1] and values.numel()
    if not fits or given.min() < 0 or given.max() > values.shape[-1]:
        raise ArgumentError(
            "Sound must not be empty, and a second argument must hold the length of each clip of a "
            f"batch. The shape is {list(sound.shape)}, and the lengths are {lengths!r:.100}."
        )
    sounds = Sounds(
        values, given.astype(np.int64), np.zeros(len(given), np.int64), _workspace_on(values.device)
    )
    draws = Draws(torch_seed(), np.arange(len(given), dtype=np.int64))
    sounds = run_on_sounds(chain, sounds.with_values(values.clone()), draws)
    if lengths is None:
        return sounds.samples()[0]
    return sounds.tensor(), torch.from_numpy(sounds.lengths).to(torch.as_tensor(lengths).device)


def _labels_of(labels: torch.Tensor) -> Labels:
    """On the host, which has to wait for a GPU's copy."""
    if labels.ndim == 1:
        return Labels(labels.to("cpu", torch.int64).numpy())
    return Labels.of_shares(labels.detach().to("cpu", torch.float64).numpy())


def _check_labels(labels: Any, count: int | None) -> None:
    # A subclass would be boxes or masks, which we would not move with the pixels.
    if type(labels) is torch.Tensor and labels.shape[:1] == (count,):
        are_classes = labels.ndim == 1 and not labels.is_floating_point()
        if are_classes or (labels.ndim == 2 and labels.numel()):
            return
    found = type(labels).__name__
    found += f" {labels.dtype} {list(labels.shape)}" if isinstance(labels, torch.Tensor) else ""
    raise ArgumentError(
        "A second argument must be the labels of a [B, C, H, W] batch: a plain tensor of B whole "
        f"numbers, or one of [B, classes]. It is {found}."
    )


def check_list(owner: Transform, transforms: Any) -> None:
    if not isinstance(transforms, Sequence | torch.nn.ModuleList):
        name = type(owner).__name__
        raise ArgumentError(f"{name} takes a list of transforms, not {transforms!r}.")


@dataclass
class Compose(Transform):
    """Applies transforms in order. Any other callable gets one sample at a time."""

    transforms: Sequence[Callable[..., Any]]

    def __post_init__(self) -> None:
        check_list(self, self.transforms)
        self.operations()

    def operations(self) -> Chain:
        return chain_of(self.transforms)

    def run(self, batch: Batch, draws: Draws) -> Batch:
        return run_chain(self.operations(), batch, draws)


@dataclass
class Container(Transform):
    """A transform that runs others. Its snapshots hold theirs."""

    _chains: tuple[Chain, ...] = field(init=False, repr=False)
    moves_pixels = False

    def __post_init__(self) -> None:
        chains = self._make_chains()
        inner = [operation for chain in chains for operation in chain]
        self._settle(
            _chains=chains,
            pure=type(self).pure and all(operation.pure for operation in inner),
            moves_pixels=type(self).moves_pixels or any(one.moves_pixels for one in inner),
            selective=type(self).selective and all(operation.selective for operation in inner),
        )

    def _make_chains(self) -> tuple[Chain, ...]:
        raise NotImplementedError

    @property
    def chains(self) -> Sequence[Chain]:
        return self._chains

    def operations(self) -> Chain:
        snapshot = copy.copy(self)
        snapshot.__post_init__()
        return (snapshot,)
