"""`rocal-torch run`, which runs a script with `install` in effect.

The process is replaced by `python SCRIPT ARGS`, so the script's globals, tracebacks, signals and
exit status are Python's own. Only the environment differs: it makes Python import
`startup/sitecustomize.py`, and child processes inherit it however they are started.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from ..errors import ArgumentError

USAGE = "rocal-torch run (SCRIPT | -m MODULE) [ARGS ...]"


def run(words: list[str]) -> NoReturn:
    """Replaces this process. `words` are the script or `-m` and a module, and its arguments."""
    if words in ([], ["-m"]):
        raise ArgumentError(f"Name the script or the module to run: {USAGE}")
    if words[0].startswith("-") and not words[0].startswith("-m"):
        raise ArgumentError(f"Expected a script or -m, but got {words[0]}. The usage is: {USAGE}")
    if not words[0].startswith("-m") and not os.path.exists(words[0]):
        raise ArgumentError(
            f"The script {words[0]} does not exist. To run a module, put -m before its name."
        )
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ArgumentError(
            "run does not work with Python's options -E, -I and -S. Leave them out, or call "
            "rocal_torch.install() in the script."
        )
    folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "ROCAL_TORCH_RUN_PREFIX": sys.prefix,
    }
    sys.stdout.flush()
    sys.stderr.flush()
    os.execve(sys.executable, [sys.executable, *_interpreter_options(), *words], environment)


def _interpreter_options() -> list[str]:
    """Returns the options that this Python was started with, such as torchrun's -u."""
    options: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return options + ["-u"] * bool(getattr(sys.__stdout__, "write_through", False))
