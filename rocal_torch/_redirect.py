"""Redirects a function in place, because other modules have already imported it by name."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any


def can_redirect(function: Any) -> bool:
    return inspect.isfunction(function) and function.__closure__ is None


def _forward(*arguments: Any, _wrapper: Any = None, **keywords: Any) -> Any:
    return _wrapper(*arguments, **keywords)


class Redirect:
    """Once applied, calls of `function` go to `wrapper(original, *args, **kwargs)`."""

    def __init__(self, function: Any, wrapper: Callable[..., Any]) -> None:
        original = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__
        )
        original.__kwdefaults__ = function.__kwdefaults__
        self._function, self._original = function, original
        self._keywords = {"_wrapper": functools.partial(wrapper, original)}
        self._attributes = vars(function)
        # `getfullargspec` ignores `__wrapped__`, and so needs the signature too.
        self._redirected_attributes = vars(function) | {
            "__wrapped__": original,
            "__signature__": inspect.signature(function),
        }

    def apply(self) -> None:
        # In this order, another thread can call the function at any moment.
        function = self._function
        function.__kwdefaults__ = (self._original.__kwdefaults__ or {}) | self._keywords
        function.__dict__, function.__code__ = self._redirected_attributes, _forward.__code__

    def undo(self) -> None:
        function = self._function
        function.__code__, function.__dict__ = self._original.__code__, self._attributes
        function.__kwdefaults__ = self._original.__kwdefaults__
