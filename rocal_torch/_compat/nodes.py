"""The tensors that loaders and augmentations return: places in a context's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..loader._graph import Output
from ..values.errors import ArgumentError
from .context import RocalContext, engine_of
from .enums import RocalTensorLayout
from .failures import Failure
from .seeds import current_seed
from .tensors import NHWC, RocalTensor, laid_out


class NodeTensor(RocalTensor):
    """Its canvas and type are known from the start. If it is an output, it has the current data."""

    def __init__(
        self,
        context: RocalContext,
        input: int | None,
        transforms: Sequence[Callable[..., Any]],
        canvas: Sequence[int],
        channels: int,
        dtype: torch.dtype,
        layout: RocalTensorLayout,
        is_output: bool,
    ) -> None:
        blueprint, (width, height) = engine_of(context).unverified, canvas
        shape = (blueprint.batch_size, channels, height, width)
        outline = torch.empty(shape, dtype=dtype, device="meta")
        super().__init__(context._journal, laid_out(outline, layout), layout)
        self._context, self._device = context, blueprint.device
        self._node = blueprint.add_node(input, transforms)
        blueprint.seed = current_seed().value
        if is_output:
            self._make_output()

    def _as_output(self) -> Output:
        width, height = self.shape()
        return Output(self._node, width, height, self._layout is NHWC)

    def _make_output(self) -> None:
        engine_of(self._context).unverified.add_output(self._as_output(), self.data_size())

    def _filled(self) -> RocalTensor:
        engine = engine_of(self._context)
        if self._as_output() not in engine.blueprint.outputs:
            raise Failure("Only an output has data. Make this tensor with is_output=True.")
        return engine.output(engine.blueprint.outputs.index(self._as_output()))

    def _on_gpu(self) -> bool:
        return self._device.type == "cuda"

    def _check_editable(self) -> None:
        raise Failure("A tensor of the graph is fixed. Use one from rocalGetOutputTensors.")


def node_of(context: Any, name: str, tensor: Any) -> NodeTensor:
    engine_of(context)
    if not isinstance(tensor, NodeTensor):
        found = "None, as after a failed call" if tensor is None else f"{tensor!r:.80}"
        raise ArgumentError(f"{name} must come from a loader or an augmentation, but is {found}.")
    if tensor._context is not context:
        raise ArgumentError(f"{name} is a tensor of another context.")
    return tensor
