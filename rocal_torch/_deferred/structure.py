"""Finds and replaces the tensors and lazy images in a batch of any structure."""

import copy
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import torch

from .images.lazy import LazyImage

Path = tuple[Any, ...]  # the keys and attribute names on the way to a leaf, without list positions

_PLAIN = frozenset((int, float, bool, str, bytes, type(None)))
# An object further in is more likely a reference to the dataset than a part of the batch.
_MAX_OBJECT_DEPTH = 3


def map_tensors(value: Any, function: Callable[[Path, torch.Tensor], torch.Tensor]) -> Any:
    """Returns `value` with each tensor replaced. Only containers that change are copied.

    Lazy PIL images become real ones.
    """
    return _Walk(function).mapped(value, (), 0)


class _Walk:
    def __init__(self, function: Callable[[Path, torch.Tensor], torch.Tensor]) -> None:
        self._function = function
        self._results: dict[int, Any] = {}  # by id, which keeps shared parts shared and ends cycles
        self._seen: list[Any] = []  # keeps those ids in use

    def mapped(self, value: Any, path: Path, depth: int) -> Any:
        if type(value) in _PLAIN:
            return value
        if id(value) not in self._results:
            self._seen.append(value)
            self._results[id(value)] = value
            self._results[id(value)] = self._map(value, path, depth)
        return self._results[id(value)]

    def _map(self, value: Any, path: Path, depth: int) -> Any:
        if isinstance(value, torch.Tensor):
            return self._function(path, value)
        if isinstance(value, list | tuple | deque):
            return self._map_sequence(value, path, depth)
        if isinstance(value, LazyImage):
            value.materialize()
            return value
        if isinstance(value, dict):
            return self._map_dict(value, path, depth)
        if depth >= _MAX_OBJECT_DEPTH:
            return value
        # Other mappings, such as Hugging Face's batches, keep their items in an attribute.
        attributes = _attributes_of(value)
        if not (changes := self._changes(attributes, path, depth + 1)):
            return value
        # `copy.copy` would call a `__getattr__` that needs the attributes before they are set.
        clone = SimpleNamespace() if type(value) is SimpleNamespace else object.__new__(type(value))
        for name, item in (attributes | changes).items():
            object.__setattr__(clone, name, item)  # also for a frozen dataclass
        return clone

    def _map_dict(self, value: dict[Any, Any], path: Path, depth: int) -> Any:
        if not (changes := self._changes(value, path, depth)):
            return value
        clone = copy.copy(value)
        for key, item in changes.items():
            clone[key] = item
        if type(clone) is not dict:  # a subclass may show its items as attributes too
            attributes = getattr(clone, "__dict__", {})
            attributes.update(self._changes(attributes, path, depth))
        return clone

    def _map_sequence(self, value: Any, path: Path, depth: int) -> Any:
        if _PLAIN.issuperset(map(type, value)):
            return value
        items = [self.mapped(item, path, depth) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        if isinstance(value, tuple):
            return tuple.__new__(type(value), items)
        clone = copy.copy(value)
        clone.clear()
        clone.extend(items)
        return clone

    def _changes(self, parts: Mapping[Any, Any], path: Path, depth: int) -> dict[Any, Any]:
        return {
            key: new
            for key, old in parts.items()
            if type(old) not in _PLAIN and (new := self.mapped(old, (*path, key), depth)) is not old
        }


def _attributes_of(value: Any) -> dict[str, Any]:
    if isinstance(value, type | ModuleType | FunctionType):
        return {}
    attributes = {}
    for cls in type(value).__mro__:
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if type(member) is MemberDescriptorType:
                with suppress(AttributeError):  # an empty slot
                    attributes[name] = member.__get__(value)
    with suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    return attributes
