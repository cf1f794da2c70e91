"""Builds the tests' native programs, and keeps them until their sources change."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rocal_torch import _C
from rocal_torch._runtime.compiler import kernel_names, kernel_source
from rocal_torch._runtime.driver import address_of

ROOT = Path(__file__).parents[2]
CSRC = ROOT / "rocal_torch/csrc"
NATIVE = ROOT / "tests/native"
BUILD = ROOT / "build/tests"
TOOLS = ROOT / ".gpu-tools"


def missing(what):
    """CI installs every tool, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("ROCAL_TORCH_REQUIRE_TOOLS") else pytest.skip)(f"needs {what}")


def tool(path):
    if not (TOOLS / path).exists():
        missing(f"{path}, from scripts/install_gpu_tools.sh")
    return TOOLS / path


@contextlib.contextmanager
def alone_with(path):
    """The tests run in several processes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build(sources, flags, link=(), compiler="g++"):
    if not shutil.which(compiler):
        missing(compiler)
    headers = [*CSRC.rglob("*.h"), *NATIVE.glob("*.h")]
    common = repr((flags, [path.read_bytes() for path in sorted(headers)]))

    def run(inputs, extra):
        digest = hashlib.sha256(repr((common, extra, [p.read_bytes() for p in inputs])).encode())
        output = BUILD / digest.hexdigest()[:16]
        command = [compiler, "-std=c++17", "-ffp-contract=off", "-pthread", *flags, *inputs]
        with alone_with(output):
            if not output.exists():
                subprocess.run([*command, *extra, "-o", f"{output}.part"], check=True)
                os.replace(f"{output}.part", output)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda source: run([source], ["-c"]), sources))
    return run(objects, list(link))


def sanitizer(names):
    """The flags for a sanitizer, if a trivial program runs under it here."""
    flags = ["-O1", "-g1", f"-fsanitize={names}", "-fno-sanitize-recover=all"]
    try:
        program = build([generated("empty.cpp", "int main() {}")], flags)
        subprocess.run([program], check=True, capture_output=True)
    except subprocess.CalledProcessError:
        missing(f"g++ with a working -fsanitize={names}")
    return flags


def address_flags():
    return [*sanitizer("address,undefined"), "-fno-strict-aliasing"]


def host_sources(*more):
    """The sources that read, decode and resample images, and those of further folders."""
    folders = ("runtime", "io", "jpeg", "png", "decode", "resample", "pixel_ops", *more)
    return [path for folder in folders for path in sorted((CSRC / folder).rglob("*.cpp"))]


def generated(name, text):
    with alone_with(path := BUILD / name):
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return path


def emulated_source(wave_size):
    if platform.machine() != "x86_64":
        missing("an x86-64 processor for the emulator")
    lines = [f"#define WAVE_SIZE {wave_size}", f'#include "{NATIVE}/emulator.h"']
    lines += [f'#include "{path}"' for path in sorted(ROOT.glob("rocal_torch/csrc/kernels/*.hip"))]
    lines.append(f"// {hashlib.sha256(kernel_source().encode()).hexdigest()}\n")
    return generated(f"kernels{wave_size}.cpp", "\n".join(lines))


def emulator_library(wave_size):
    flags = ["-O2", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique"]
    return build([emulated_source(wave_size)], flags, ["-shared", "-Wl,-Bsymbolic"])


class EmulatedKernels:
    """Stands in for the kernels on a GPU, with the CPU's memory as device memory."""

    _lock = threading.Lock()

    def __init__(self, wave_size, **replacements):
        self._library = ctypes.CDLL(str(emulator_library(wave_size)))
        self._library.launcher.restype = ctypes.c_void_p
        launch = self._library.launcher(wave_size == 64)
        copy = address_of(self._library.copy)
        kernels = {
            name: address_of(getattr(self._library, name)) for name in kernel_names(kernel_source())
        }
        kernels |= {name: address_of(self._library[by]) for name, by in replacements.items()}
        self._driver = _C.Driver(launch, copy, copy, kernels)

    def submit(self, batch, *memory):
        with self._lock:
            batch.submit(self._driver, 0, *memory)
