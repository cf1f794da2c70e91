"""Computes the tensors of recipes on the loader's device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .. import _C
from .._core.specs.output_spec import bucketed_empty
from .._core.workspace import Workspace
from .recipe import Recipe, Step
from .render import Item, render
from .tensors.expressions import Shape, call

# These overwrite their first argument, which nothing else reads, if the result fits it.
_IN_PLACE = ("add", "sub", "mul", "div", "round", "clamp")


class Ingredients(NamedTuple):
    """A recipe, and the bytes that it reads."""

    recipe: Recipe
    sources: Sequence[Item]
    constants: bytes | memoryview


def replay(batches: Sequence[Ingredients], workspace: Workspace) -> list[list[torch.Tensor]]:
    """Returns each batch's tensors, which are complete after `workspace.finish()`.

    Most of the cost in Python does not depend on the number of images, so all are rendered at once.
    """
    buffers: list[torch.Tensor] = []
    interpreters, places = [], []
    for recipe, _, constants in batches:
        own = [_new_buffer(shape, dtype, workspace) for shape, dtype in recipe.buffers]
        places.append(np.frombuffer(recipe.places, np.int64).reshape(-1, 3).copy())
        places[-1][:, 0] += len(buffers)
        buffers += own
        interpreters.append(_Interpreter(own, _uploaded(constants, workspace), workspace))
    graph = _C.Replay([batch.recipe.graph for batch in batches])
    sources = [source for batch in batches for source in batch.sources]
    render(graph, sources, buffers, np.concatenate(places), workspace)
    del buffers, own  # so that each is freed once it has been used
    return [
        list(map(interpreter.run, batch.recipe.results))
        for interpreter, batch in zip(interpreters, batches, strict=True)
    ]


def _uploaded(constants: bytes | memoryview, workspace: Workspace) -> torch.Tensor | None:
    if not len(constants):
        return None
    array = np.frombuffer(constants, np.uint8)
    is_copied = workspace.device.type == "cuda"
    block: torch.Tensor = workspace.upload_arrays({"": array if is_copied else array.copy()})[""]
    return block


def _new_buffer(shape: Shape, dtype: torch.dtype, workspace: Workspace) -> torch.Tensor:
    count = torch.Size(shape).numel()
    if workspace.device.type == "cpu":
        flat = torch.from_numpy(workspace.host_output(count * dtype.itemsize)).view(dtype)
    elif len(shape) > 3:
        return torch.empty(shape, dtype=dtype, device=workspace.device)
    else:
        flat = bucketed_empty(count, dtype, workspace.device)
    return flat.view(shape).detach()  # so that it is not a view


class _Interpreter:
    """Runs trees of steps. Each tensor is used once, so a step may change its arguments."""

    def __init__(
        self, buffers: list[torch.Tensor], constants: torch.Tensor | None, workspace: Workspace
    ) -> None:
        self._buffers: dict[int, torch.Tensor] = dict(enumerate(buffers))
        self._constants, self._workspace = constants, workspace

    def run(self, step: Step) -> torch.Tensor:
        arguments = [self.run(a) if type(a) is Step else a for a in step.arguments]
        if own := getattr(self, f"_{step.name}", None):
            return own(*arguments)  # type: ignore[no-any-return]
        self._workspace.has_queued_work = True
        name = f"{step.name}_" if _fits_in_place(step.name, arguments) else step.name
        return call(name, arguments, step.keywords or {})

    def _buffer(self, number: int) -> torch.Tensor:
        return self._buffers.pop(number)

    def _constant(self, start: int, end: int, dtype: torch.dtype, shape: Shape) -> torch.Tensor:
        assert self._constants is not None
        return self._constants[start:end].view(dtype).view(shape)

    def _empty(self, shape: Shape, dtype: torch.dtype) -> torch.Tensor:
        self._workspace.has_queued_work = True
        return torch.empty(shape, dtype=dtype, device=self._workspace.device)

    def _full(self, shape: Shape, value: float, dtype: torch.dtype) -> torch.Tensor:
        return self._empty(shape, dtype).fill_(value)

    def _stacked(self, *items: torch.Tensor) -> torch.Tensor:
        self._workspace.has_queued_work = True
        return torch.stack(items)

    def _written(self, base: torch.Tensor, *indices_and_values: Any) -> torch.Tensor:
        self._workspace.has_queued_work = True
        for index, value in zip(indices_and_values[::2], indices_and_values[1::2], strict=True):
            base[index] = value
        return base

    def _laid_out(self, tensor: torch.Tensor, strides: Shape) -> torch.Tensor:
        if tensor.stride() == strides:
            return tensor
        self._workspace.has_queued_work = True
        return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def _fits_in_place(name: str, arguments: list[Any]) -> bool:
    first, *others = arguments
    return (
        name in _IN_PLACE
        and first.is_floating_point()
        and first.ndim > 0
        and all(
            (other.shape, other.dtype) == (first.shape, first.dtype)
            for other in others
            if isinstance(other, torch.Tensor)
        )
    )
