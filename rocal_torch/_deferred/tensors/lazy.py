"""A `torch.Tensor` that records what is done to it.

Views share a `Memory`, so a write through one shows in all the others. An operation that is not
recorded gives that memory real contents, and runs on real views of it.
"""

import copyreg
import functools
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, cast

import torch
from torch.utils._pytree import tree_map

from ..recorder import NOT_RECORDED, Unrecorded, suspended
from ..stand_ins import StandIn
from .expressions import Constant, Expression, Shape, computed
from .views import View, dense_strides

_CPU, _META = torch.device("cpu"), torch.device("meta")
_orders: dict[Hashable, Shape | None] = {}
_make_wrapper: Any = torch.Tensor._make_wrapper_subclass


class Memory:
    """The contents of a lazy tensor and its views: an expression, or later a real tensor."""

    __slots__ = ("expression", "real", "strides")

    def __init__(self, expression: Expression, strides: Shape) -> None:
        self.expression: Expression | None = expression
        self.real: torch.Tensor | None = None
        self.strides = strides

    def materialized(self) -> torch.Tensor:
        if self.real is None:
            assert self.expression is not None
            self.real, self.expression = computed(self.expression, self.strides), None
        return self.real


class _TensorStandIn(StandIn, torch._C._TensorMeta):
    pass


def _same(cls: Any) -> Any:
    return cls


# torch's reducer for queues takes a lazy tensor for a real one, and pickles its class too.
copyreg.pickle(_TensorStandIn, lambda cls: (_same, (cls.real_class,)))


class LazyTensor(torch.Tensor, metaclass=_TensorStandIn):
    """A CPU tensor that has a shape, strides and a dtype, but no data yet."""

    # The recording function for each torch function. `tensors.handlers` fills it.
    handlers: ClassVar[dict[Any, Callable[..., Any]]] = {}
    real_class: ClassVar[type[torch.Tensor]] = torch.Tensor

    # `real.as_subclass(type(lazy))` makes an object of this class that has data but no memory.
    memory: Memory | None = None
    _view: View | None = None  # None for the whole memory
    _shape: torch.Size | None = None
    _real: torch.Tensor | None = None

    @classmethod
    def of(cls, expression: Expression, like: Shape | None = None) -> "LazyTensor":
        """Returns a tensor with new memory, whose dimensions are ordered as the strides `like`."""
        strides = dense_strides(expression.shape, like)
        return cls._wrap(Memory(expression, strides), None, expression.shape, strides)

    @classmethod
    def _wrap(cls, memory: Memory, view: View | None, shape: Shape, strides: Shape) -> "LazyTensor":
        assert memory.expression is not None
        dtype = memory.expression.dtype
        tensor: LazyTensor = _make_wrapper(cls, shape, strides, dtype=dtype, device=_CPU)
        tensor.__dict__.update(
            memory=memory, _view=view, _shape=torch.Size(shape), _dtype=dtype, strides=strides
        )
        return tensor

    strides: Shape
    _dtype: torch.dtype

    @property
    def is_lazy(self) -> bool:
        return self.memory is not None and self.memory.real is None

    def _lazy_memory(self) -> tuple[Memory, Expression]:
        if self.memory is None or self.memory.expression is None:
            raise Unrecorded
        return self.memory, self.memory.expression

    @property
    def lazy_view(self) -> View:
        return self._view or View.whole(self._lazy_memory()[1].shape)

    def viewed(self, view: View, take: Callable[[torch.Tensor], torch.Tensor]) -> "LazyTensor":
        """Returns the view that `take` would take of a real tensor.

        torch supplies the strides. Even those of dimensions of length 1 decide later layouts.
        """
        memory = self._lazy_memory()[0]
        blank = take(torch.empty_strided(self.shape, self.strides, device=_META))
        return LazyTensor._wrap(memory, view, view.shape, blank.stride())

    def expression(self) -> Expression:
        """Returns the current value, and raises `Unrecorded` if the tensor has become real."""
        base = self._lazy_memory()[1]
        return base if self._view is None else self._view.read(base)

    def assign(self, value: Expression, view: View | None = None) -> None:
        """Copies a value that broadcasts to this tensor, or to another view of its memory."""
        memory, base = self._lazy_memory()
        memory.expression = (view or self.lazy_view).write(base, value)

    def materialized(self) -> torch.Tensor:
        """Returns the real tensor, which shares its memory with those of this one's views."""
        if self._real is None:
            if self.memory is None:
                with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
                    real = torch.Tensor.as_subclass(self, torch.Tensor)
            else:
                base = self.memory.materialized()
                real = base.detach() if self._view is None else self._view.of(base, self.strides)
            is_plain = self.real_class is torch.Tensor
            self._real = real if is_plain else real.as_subclass(self.real_class)
            self._shape = None
        return self._real

    # These are read for each sample, and properties are much quicker than `__torch_function__`.
    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        return self.materialized().shape if self._shape is None else self._shape

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.shape)

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return self.materialized().dtype if self._shape is None else self._dtype

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return _CPU

    def order_after(self, kind: Hashable, function: Callable[[Any], Any]) -> Shape | None:
        """Returns the strides of `function(self)`, for `of`. It is tried once for each layout.

        The order decides whether `view` works, and where `randn_like` puts each number.
        """
        shape, strides = tuple(self.shape), self.strides
        order = sorted(range(len(shape)), key=strides.__getitem__)
        key = (kind, self.dtype, shape[-3], strides == dense_strides(shape, strides), *order)
        if key not in _orders:
            blank = torch.empty_strided(shape, strides, dtype=self.dtype, device=_CPU).zero_()
            try:
                with suspended():
                    result = function(blank).stride()
            except RuntimeError:
                raise Unrecorded from None
            _orders[key] = None if 0 in result else result
        return _orders[key]

    def plain(self) -> "LazyTensor":
        """torchvision's classes are kept only by `clone`, `to`, `detach` and `requires_grad_`."""
        return self if type(self) is LazyTensor else self.as_subclass(torch.Tensor)

    def as_subclass(self, cls: Any) -> Any:
        lazy_class = cls if issubclass(cls, LazyTensor) else lazy_class_for(cls)
        if lazy_class is None or not self.is_lazy:
            return self.materialized().as_subclass(getattr(cls, "real_class", cls))
        assert self.memory is not None
        return lazy_class._wrap(self.memory, self._view, self.shape, self.strides)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.materialized().__reduce_ex__(protocol)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if (handler := cls.handlers.get(function)) is not None:
            try:
                return handler(*arguments, **keywords)
            except NOT_RECORDED:
                pass
        return function(*tree_map(_unwrapped, arguments), **tree_map(_unwrapped, keywords))

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        """Serves the callers that skip `__torch_function__`, such as TorchScript and C++."""
        if function is torch.ops.aten.to.device and arguments[1:] == (_CPU, arguments[0].dtype):
            return arguments[0]  # what `torch.as_tensor` does in inference mode
        return function(*tree_map(_unwrapped, arguments), **tree_map(_unwrapped, keywords or {}))


def _unwrapped(value: Any) -> Any:
    return value.materialized() if isinstance(value, LazyTensor) else value


@functools.cache
def lazy_class_for(cls: type[torch.Tensor]) -> type[LazyTensor] | None:
    if cls is torch.Tensor:
        return LazyTensor
    if not is_tv_image(cls):
        return None
    lazy_class = _TensorStandIn(cls.__name__, (LazyTensor, cls), {"real_class": cls})
    return cast(type[LazyTensor], lazy_class)


def is_tv_image(cls: type) -> bool:
    return cls.__name__ == "Image" and cls.__module__.startswith("torchvision.tv_tensors")


def expression_of(tensor: torch.Tensor) -> Expression:
    """Returns the value of any tensor. That of a real one is a copy."""
    if isinstance(tensor, LazyTensor):
        if tensor.is_lazy:
            return tensor.expression()
        tensor = tensor.materialized()
    is_ordinary = type(tensor) is torch.Tensor or is_tv_image(type(tensor))
    if (
        not is_ordinary
        or not tensor.is_cpu
        or tensor.requires_grad
        or tensor.layout != torch.strided
    ):
        raise Unrecorded
    if not tensor.numel():
        raise Unrecorded
    return Constant(tensor.as_subclass(torch.Tensor).clone(memory_format=torch.contiguous_format))
