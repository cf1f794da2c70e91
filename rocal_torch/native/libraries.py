"""Finds the GPU libraries that torch uses. A second copy of a runtime would not know its memory."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from ..values.errors import GpuError


def load_library(name: str, major: str | None = None) -> ctypes.CDLL:
    """Loads lib`name`.so; `major` is the version in its file name, where that matters."""
    file_name = f"lib{name}.so" + (f".{major}" if major else "")
    problems = []
    for candidate in _candidates(name, file_name):
        try:
            return ctypes.CDLL(candidate)
        except OSError as error:
            problems.append(str(error))
    raise GpuError(f"{file_name} cannot be loaded: {'; '.join(problems)}")


def _candidates(name: str, file_name: str) -> Iterator[str]:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        path = line.split(maxsplit=5)[-1]
        if os.path.basename(path).startswith(file_name):
            yield path
            break
    if torch.version.hip and importlib.util.find_spec("rocm_sdk"):
        yield from map(str, importlib.import_module("rocm_sdk").find_libraries(name))
    torch_folder = Path(torch.__file__).parent
    yield from map(str, sorted(torch_folder.glob(f"lib/{file_name}*")))
    yield from map(str, sorted(torch_folder.parent.glob(f"nvidia/*/lib/{file_name}")))
    yield from map(str, Path(sys.prefix).glob(f"lib/{file_name}"))
    yield file_name
