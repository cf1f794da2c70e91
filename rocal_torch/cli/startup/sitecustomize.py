"""Arranges for `install` to be called in each Python process under `rocal-torch run`.

Python imports this as a top-level module, before the script. Nothing heavy is imported until the
process builds its first DataLoader. A script can therefore still set OMP_NUM_THREADS before it
imports torch, and the helper processes that it starts are no slower.
"""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_TORCH_MODULE = "torch.utils.data.dataloader"


class _PackageFinder:
    """Finds the command's own copy of the package, which may not be on the script's `sys.path`."""

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        root = os.path.normpath(os.path.join(_FOLDER, "../../.."))
        return PathFinder.find_spec(name, [root]) if name == "rocal_torch" else None


class _TorchHook:
    """An import hook that wraps the constructor of torch's loader, and then removes itself."""

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        if name != _TORCH_MODULE:
            return None
        from importlib.util import find_spec

        sys.meta_path.remove(self)
        if (spec := find_spec(name)) is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                if vars(module)["__name__"] == name:  # a zip archive's modules share one loader
                    _install_at_first_use(vars(module)["DataLoader"])

            vars(spec.loader)["exec_module"] = execute_and_wrap
        return spec


def _install_at_first_use(loader_class: type) -> None:
    import functools
    import inspect

    constructor = vars(loader_class)["__init__"]

    @functools.wraps(constructor)
    def construct(*arguments: object, **keywords: object) -> None:
        importlib.import_module("rocal_torch").install()
        constructor(*arguments, **keywords)  # `install` has changed this function in place

    vars(construct)["__signature__"] = inspect.signature(constructor)
    loader_class.__init__ = construct  # type: ignore[misc]


def _run_hidden_sitecustomize() -> None:
    """Restores `sys.path`, and imports the environment's own module of this name, if any."""
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    # A child process may use another environment, where the extension would not load.
    if os.environ.get("ROCAL_TORCH_RUN_PREFIX") == sys.prefix:
        sys.meta_path.insert(0, _PackageFinder())
        if _TORCH_MODULE in sys.modules:
            _install_at_first_use(sys.modules[_TORCH_MODULE].DataLoader)
        else:
            sys.meta_path.insert(0, _TorchHook())
    _run_hidden_sitecustomize()
