"""Wraps functions of other packages, as soon as the program imports those packages."""

import functools
import re
import sys
import types
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from typing import Any

from torch.utils.data import IterableDataset

from .._loader.sources.native import NativeSource
from .._redirect import Redirect, can_redirect
from ..datasets import Dataset
from ..errors import ArgumentError

Original = Callable[..., Any]  # the function that a wrapper replaces


def after_import(patches: Mapping[str, Callable[[str], None]]) -> None:
    """Calls each patch with its package's name, now or as soon as the package is imported."""
    for name in patches.keys() & sys.modules.keys():
        patches[name](name)
    sys.meta_path.insert(0, _Finder(patches))


class _Finder:
    """An import hook that runs a patch right after its package has been executed."""

    def __init__(self, patches: Mapping[str, Callable[[str], None]]) -> None:
        self._patches = patches

    def find_spec(self, name: str, *arguments: Any) -> ModuleSpec | None:
        if name not in self._patches:
            return None
        other_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(
            filter(None, (finder.find_spec(name, *arguments) for finder in other_finders)), None
        )
        if spec is not None and spec.origin is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: types.ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # all modules of a zip archive share one loader
                    self._patches[name](name)

            loader.exec_module = execute_and_patch
        return spec


def wrap(module: str, path: str, wrapper: Callable[..., Any]) -> None:
    """Redirects calls of a function or method to `wrapper(original, *args, **kwargs)`.

    `path` is "function" or "Class.method". If the installed release has no such function, nothing
    happens: `require_version` rejects the releases where that would matter.
    """
    *classes, name = path.split(".")
    owner = functools.reduce(lambda o, n: getattr(o, n, None), classes, sys.modules.get(module))
    if owner is None or (function := getattr(owner, name, None)) is None:
        return
    if classes:

        @functools.wraps(function)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(function, *arguments, **keywords)

        setattr(owner, name, method)
    elif can_redirect(function):
        Redirect(function, wrapper).apply()


def require_version(package: str, oldest: tuple[int, int], next_major: int) -> None:
    """Raises unless the imported package is at least `oldest` and below `next_major`."""
    version = str(getattr(sys.modules[package], "__version__", "of an unknown version"))
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if not oldest <= numbers < (next_major,):
        wanted = f"{package.replace('_', '-')}>={oldest[0]}.{oldest[1]},<{next_major}"
        raise ArgumentError(
            f"rocal_torch does not support {package} {version}. Run: pip install '{wanted}'"
        )


@functools.cache
def with_mixin(mixin: Any, base: Any) -> Any:
    """Returns a subclass of `base` with the same name, in which `mixin` takes precedence."""
    return type(base.__name__, (mixin, base), {})


def our_dataset_in(loader: Any) -> Dataset | None:
    """Returns the `rt.datasets` dataset that any loader reads, even if Accelerate wraps it."""
    if isinstance(source := getattr(loader, "_source", None), NativeSource):
        return source.records.dataset
    dataset = getattr(loader, "dataset", None)
    if isinstance(dataset, IterableDataset) and not isinstance(dataset, Dataset):
        dataset = getattr(dataset, "dataset", None)
    return dataset if isinstance(dataset, Dataset) else None
