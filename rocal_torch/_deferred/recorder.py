"""Tracks whether a thread is running the user's data code, and what happened to its images."""

import functools
import os
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import ClassVar, NamedTuple, Protocol

# The most bytes of files and arrays that one batch may defer. Pillow gets the images after that.
MAX_BATCH_BYTES = 512 << 20


class Unrecorded(Exception):
    """This call cannot be recorded, so the real library has to make it."""


class LibraryError(Exception):
    """The real library has raised this one's `__cause__`, so it must not get the call again."""


# Recording does not validate every argument. After any of these errors the real library gets the
# call, and either accepts it or raises its own error.
NOT_RECORDED = (Unrecorded, TypeError, ValueError, LookupError, ArithmeticError, AttributeError)


class CallSite(NamedTuple):
    """The code that needed an image's pixels."""

    file: str
    line: int
    through: str  # the library function that the line had called, if any


@dataclass
class Notes:
    """What happened to the images of some batches."""

    opened: int = 0  # images that began as lazy ones
    forced: Counter[CallSite | None] = field(default_factory=Counter)  # None: by the batch itself
    declined: Counter[str] = field(default_factory=Counter)  # files left to the library, by reason
    verdicts: dict[str, bool] = field(default_factory=dict)  # of the self-check

    def __bool__(self) -> bool:
        return bool(self.opened or self.forced or self.declined or self.verdicts)

    def add(self, other: "Notes") -> None:
        self.opened += other.opened
        if other.forced or other.declined or other.verdicts:
            self.forced += other.forced
            self.declined += other.declined
            self.verdicts |= other.verdicts


class Storage(Protocol):
    """Memory that files can be read into, so that they need no copy to reach the main process."""

    def reserve(self, size: int) -> memoryview | None: ...
    def hold(self, owner: object) -> None:
        """Keeps the last reservation, whose bytes are `owner.data`."""


class Recorder:
    """The state of one worker, or of one iteration without workers.

    Attributes:
        notes: about the current batch.
        bytes: the size of the current batch's files and arrays.
        has_images: whether the data code may have lazy images.
        on_first_image: called when it makes the first one.
        is_packing: whether the user's code has finished the current batch.
    """

    # Whether this process has ever made one. A dataset may have kept it, even for another loader.
    any_has_images: ClassVar[bool] = False

    def __init__(self, storage: Storage | None, on_first_image: Callable[[], None]) -> None:
        self.storage, self.on_first_image = storage, on_first_image
        self.notes, self.bytes = Notes(), 0
        self.has_images, self.is_packing = Recorder.any_has_images, False

    def count_image(self, size: int, instead_of: str | None = None) -> None:
        """`instead_of` is the reason for which the image was declined when it was opened."""
        if instead_of:
            self.notes.declined -= Counter([instead_of])
        self.notes.opened += 1
        self.bytes += size
        if not self.has_images:
            self.has_images = Recorder.any_has_images = True
            self.on_first_image()

    def decline(self, reason: str) -> Unrecorded:
        self.notes.declined[reason] += 1
        return Unrecorded()

    def has_room(self, size: int) -> bool:
        return self.bytes + size <= MAX_BATCH_BYTES

    def check_room(self, size: int) -> None:
        if not self.has_room(size):
            raise self.decline(f"came after the first {MAX_BATCH_BYTES >> 20} MiB of their batch")

    def finish_batch(self) -> Notes:
        notes, self.notes, self.bytes, self.is_packing = self.notes, Notes(), 0, False
        return notes


class _Thread(threading.local):
    recorder: Recorder | None = None  # set while the thread runs the user's data code
    is_suspended = False  # whether the real libraries are computing a value meanwhile


thread = _Thread()


def active_recorder() -> Recorder:
    """Returns this thread's recorder, and raises `Unrecorded` if no new image may be lazy."""
    if thread.recorder is None or thread.is_suspended:
        raise Unrecorded
    return thread.recorder


@contextmanager
def suspended() -> Iterator[None]:
    """Makes the libraries return real values."""
    before, thread.is_suspended = thread.is_suspended, True
    try:
        yield
    finally:
        thread.is_suspended = before


def note_forced() -> None:
    """Notes that the calling code has made the real library decode an image."""
    if (recorder := thread.recorder) is not None:
        recorder.notes.forced[None if recorder.is_packing else _call_site()] += 1


_PLUMBING = {__name__.partition(".")[0], "PIL", "torch", "numpy", "copy", "contextlib"}


def _call_site() -> CallSite | None:
    """Finds the user's innermost frame, and the innermost one of a library such as torchvision."""
    frame: FrameType | None = sys._getframe()
    library = None
    while frame is not None:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if code.co_filename.endswith("/utils/data/_utils/fetch.py"):
            break  # the frames above torch's fetcher are not data code
        if module.partition(".")[0] not in _PLUMBING and not code.co_filename.startswith(_HERE):
            if not code.co_filename.startswith(_library_folders()):
                return CallSite(
                    code.co_filename, frame.f_lineno, library.through if library else ""
                )
            library = library or CallSite(
                code.co_filename, frame.f_lineno, f"{module}.{code.co_name}"
            )
        frame = frame.f_back
    return library


_HERE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@functools.cache
def _library_folders() -> tuple[str, ...]:
    packages = (path for path in sys.path if path.endswith(("site-packages", "dist-packages")))
    return (sysconfig.get_path("stdlib"), *packages)
