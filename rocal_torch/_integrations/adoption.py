"""`install`, which turns each new `torch.utils.data.DataLoader` into an `rt.DataLoader`.

torch's constructor *adopts* the loader: it changes the object's class, and runs our constructor
instead. No name is rebound and no class changes its bases. It therefore does not matter when or how
torch's class was imported, `isinstance` still holds, and any one loader can stay as torch built it.
"""

import contextvars
import copyreg
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic

from torch.utils.data import DataLoader as TorchLoader

from .._loader import DataLoader
from .._loader.sources.external import StreamSource
from .._loader.sources.native import NativeSource
from .._log import warn_once
from .._redirect import Redirect
from .patching import Original

# An attribute of adopted loaders. It holds the constructor's arguments if `release` needs them.
_ADOPTED = "_rocal_torch_adopted"
# A subclass that defines one of these loads or resumes by its own means, which ours would disturb.
_OWN_MACHINERY = ("_get_iterator", "state_dict", "load_state_dict")
_OUR_ATTRIBUTES = ("_engine", "_source", "_given")

_is_adopting = contextvars.ContextVar("is_adopting", default=True)


@functools.cache
def install() -> None:
    """Makes every `torch.utils.data.DataLoader` that is built from now on an `rt.DataLoader`.

    This is for loaders that a library builds, such as timm, webdataset or Hugging Face's Trainer.
    It covers subclasses, and modules that have already imported torch's class. Loaders that exist
    already are not changed. It cannot be undone, and calling it again does nothing.

    Call it at the top level of the script, so that spawned processes call it too, or start the
    script with `rocal-torch run`. docs/frameworks.md lists the loaders that are left alone.

    Example:
        >>> rt.install()
        >>> loader = timm.data.create_loader(dataset, 224, batch_size=256, is_training=True)
    """
    # Lightning wraps the constructor while it runs the user's hooks, and then restores it. Changing
    # the innermost function in place survives that.
    constructor = inspect.unwrap(TorchLoader.__init__)
    if inspect.isfunction(constructor) and constructor.__closure__ is None:
        Redirect(constructor, _construct).apply()
        return
    wrapped = TorchLoader.__init__  # another package has replaced it

    @functools.wraps(wrapped)
    def construct(loader: Any, /, *arguments: Any, **keywords: Any) -> None:
        _construct(wrapped, loader, *arguments, **keywords)

    TorchLoader.__init__ = construct  # type: ignore[method-assign,assignment]


@contextmanager
def plain_loaders() -> Iterator[None]:
    """Turns `install` off for the loaders that this thread builds inside the block."""
    token = _is_adopting.set(False)
    try:
        yield
    finally:
        _is_adopting.reset(token)


def is_adopted(loader: Any) -> bool:
    """Whether the program asked for torch's loader, and got ours only because of `install`."""
    return isinstance(loader, DataLoader) and _ADOPTED in vars(loader)


def release(loader: Any, reason: object) -> None:
    """Turns an adopted loader into the one that the program asked for, and logs the reason."""
    call = vars(loader).pop(_ADOPTED)
    _set_class(loader, getattr(loader, "_requested_class", TorchLoader))
    for name in _OUR_ATTRIBUTES:
        del vars(loader)[name]
    vars(loader).update(_iterator=None)
    if call is not None:
        vars(loader).update(_DataLoader__initialized=False)
        with plain_loaders():
            TorchLoader.__init__(loader, *call[0], **call[1])
    _warn_left_alone(loader, reason)


def drop_subclass(loader: Any) -> None:
    """Makes an adopted loader a plain `rt.DataLoader`, without its subclass's methods."""
    _set_class(loader, DataLoader)


def _construct(original: Original, loader: Any, /, *arguments: Any, **keywords: Any) -> None:
    """Wraps torch's constructor, which our constructor also calls once it has made its engine."""
    if not _is_adopting.get() or (isinstance(loader, DataLoader) and "_engine" in vars(loader)):
        original(loader, *arguments, **keywords)
    elif (reason := _adopt(loader, arguments, keywords)) is not None:
        original(loader, *arguments, **keywords)  # raises if torch refuses the arguments too
        _warn_left_alone(loader, reason)


def _adopt(loader: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str | None:
    """Initializes the loader as an `rt.DataLoader`, or leaves it unchanged and returns why."""
    requested: type = type(loader)
    attributes = dict(vars(loader))
    if name := _conflicting_name(loader):
        return f"It has its own {name}."
    try:
        _set_class(loader, _adopting_class(requested))
        DataLoader.__init__(loader, *arguments, **keywords)
    except Exception as error:
        if keywords.keys() & (_parameters_of(DataLoader) - _parameters_of(TorchLoader)):
            raise  # the call was written for our loader
        _set_class(loader, requested)
        vars(loader).clear()
        vars(loader).update(attributes)
        return str(error)
    # For `rt.datasets`, the attributes differ from those that torch's constructor would set.
    is_native = isinstance(loader._source, NativeSource | StreamSource)
    vars(loader)[_ADOPTED] = (arguments, keywords) if is_native else None
    return None


def _conflicting_name(loader: Any) -> str | None:
    """Returns an attribute of the subclass that rules out adoption, if it has one."""
    if isinstance(loader, DataLoader):
        return None
    classes = type(loader).__mro__
    position = classes.index(TorchLoader)
    overrides = {name for base in classes[:position] for name in vars(base)} | set(vars(loader))
    # Our class comes just before torch's, so it would hide the methods of any later mixin.
    ours = set(dir(DataLoader)) - {*vars(TorchLoader), *dir(Generic)}
    hidden = {name for base in classes[position + 1 :] for name in vars(base)} & ours
    return min(overrides & {*_OWN_MACHINERY, *_OUR_ATTRIBUTES} | hidden, default=None)


@functools.cache
def _adopting_class(requested: Any) -> Any:
    """Returns a class with the requested one's name and methods, whose `super()` is our loader."""
    if requested is TorchLoader:
        return DataLoader
    if issubclass(requested, DataLoader):  # its constructor has called torch's by name
        return requested
    names = {name: getattr(requested, name) for name in ("__module__", "__qualname__", "__doc__")}
    namespace = names | {"_requested_class": requested, "__reduce_ex__": _reduce}
    return type(requested)(requested.__name__, (requested, DataLoader), namespace)


def _reduce(loader: Any, protocol: int) -> Any:
    """Pickles a loader by its requested class, because the adopting class cannot be imported."""
    requested = loader._requested_class
    build, arguments, *rest = requested.__reduce_ex__(loader, max(protocol, 2))
    if build is vars(copyreg)["__newobj__"]:
        return _new_loader, (requested,), *rest
    return requested if build is type(loader) else build, arguments, *rest


def _new_loader(requested: type) -> Any:
    return object.__new__(_adopting_class(requested))


def _set_class(loader: Any, loader_class: type) -> None:
    object.__setattr__(loader, "__class__", loader_class)  # Lightning would record a `setattr`


def _parameters_of(loader_class: Any) -> set[str]:
    return set(inspect.signature(loader_class.__init__).parameters)


def _warn_left_alone(loader: Any, reason: object) -> None:
    warn_once(f"a {type(loader).__name__} stays torch's loader, and is no faster. {reason}")
