"""The command's first seconds, in which the package is imported and none of `cli` has run."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def command_dies_at_ctrl_c() -> Iterator[None]:
    """Within torch's import, KeyboardInterrupt is a long traceback. Other programs keep theirs."""
    if not _is_the_command() or signal.getsignal(signal.SIGINT) != signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_the_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # until Python has found the module
        return sys.orig_argv[-len(sys.argv) :][:1] == [__package__]
    return bool(sys.argv) and os.path.basename(sys.argv[0]) == "rocal-torch"
