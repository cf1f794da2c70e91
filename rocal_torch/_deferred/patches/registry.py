"""Applies and undoes sets of patches."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from ..._redirect import Redirect, can_redirect
from ..recorder import NOT_RECORDED, LibraryError

Original = Callable[..., Any]  # the library's own function


class Patch(NamedTuple):
    """Offers the calls of a function to `record(original, *args, **kwargs)`.

    The library gets a call if that raises one of `NOT_RECORDED`.

    Attributes:
        name: "function" or "Class.method". A release that has no such function is not patched.
        needs: if given, only calls with an argument of this type at `position` are offered.
    """

    module: str
    name: str
    record: Callable[..., Any]
    needs: type | None = None
    position: int = 0

    def redirect(self) -> Redirect | None:
        function: Any = sys.modules[self.module]
        for name in self.name.split("."):
            function = getattr(function, name, None)
        record, needs, position = self.record, self.needs, self.position

        def wrapper(original: Original, /, *arguments: Any, **keywords: Any) -> Any:
            if needs is None or (
                len(arguments) > position and isinstance(arguments[position], needs)
            ):
                try:
                    return record(original, *arguments, **keywords)
                except NOT_RECORDED:
                    pass
                except LibraryError as error:
                    raise cast(Exception, error.__cause__) from None
            return original(*arguments, **keywords)

        return Redirect(function, wrapper) if can_redirect(function) else None


class PatchSet:
    """Patches that stay applied while anyone uses them. No module is imported for them."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self._waiting: dict[str, list[Patch]] = {}
        for patch in patches:
            self._waiting.setdefault(patch.module, []).append(patch)
        self._redirects: list[Redirect] = []
        self._users = 0
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def acquire(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                for redirect in self._redirects:
                    redirect.apply()
        self.update()

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for redirect in self._redirects:
                    redirect.undo()

    def update(self) -> None:
        """Patches the modules that have been imported since. The set must be in use."""
        with self._lock:
            for module in [name for name in self._waiting if name in sys.modules]:
                for patch in self._waiting.pop(module):
                    if redirect := patch.redirect():
                        redirect.apply()
                        self._redirects.append(redirect)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()  # another thread may have held it during the fork
