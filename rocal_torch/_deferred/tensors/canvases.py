"""Makes the blank batches that a `collate_fn` creates lazy, so that images can be copied in."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..recorder import NOT_RECORDED, thread
from .handlers.creation import new_canvas

_FILLS = {torch.zeros: 0, torch.empty: 0, torch.ones: 1, torch.full: None}


class LazyCanvases(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if function in _FILLS and thread.recorder and not thread.is_suspended:
            try:
                return _canvas(_FILLS[function], *arguments, **keywords)
            except NOT_RECORDED:
                pass
        return function(*arguments, **keywords)


def _canvas(fill: Any, *sizes: Any, dtype: Any = None, device: Any = None) -> torch.Tensor:
    example = torch.zeros(0, dtype=dtype, device=device)
    if fill is None:
        size, fill = sizes
        sizes, example = (size,), torch.full((0,), fill, dtype=dtype, device=device)
    return new_canvas(fill, sizes, example.dtype, example.device)
