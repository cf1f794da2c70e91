"""Compiles the kernels with hiprtc or NVRTC, whose functions differ in little but their prefix."""

import ctypes
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..values import cache
from ..values.errors import GpuError
from .libraries import load_library

_KERNELS = Path(__file__).parent.parent / "csrc" / "kernels"


def kernel_source(pattern: str = "*.hip") -> str:
    """The kernels in those files as one text, with their headers written in."""
    seen = set()

    def expand(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        text = path.read_text(encoding="utf-8").replace("#pragma once\n", "")
        return re.sub(r'#include "(.+)"', lambda m: expand((path.parent / m[1]).resolve()), text)

    return "".join(expand(path.resolve()) for path in sorted(_KERNELS.glob(pattern)))


def kernel_modules() -> list[str]:
    """To be compiled side by side. The edits take longer than all the rest."""
    return [kernel_source("e*.hip"), kernel_source("[!e]*.hip")]


def kernel_names(source: str) -> list[str]:
    return re.findall(r"__global__ void __launch_bounds__\(\w+\) (\w+)", source)


def compiler_options(target: str, amd: bool) -> list[str]:
    # A fused multiply-add would round differently from the CPU and from Pillow.
    if not amd:
        return [f"--gpu-architecture={target}", "-std=c++17", "--fmad=false"]
    # LLVM 22 crashes on the vectors that its SLP pass makes of `edit_pixels` for CDNA 3 and 4.
    tuning = ["-O3", "-fno-slp-vectorize"]
    return [f"--offload-arch={target}", "-std=c++17", "-ffp-contract=off", *tuning]


@dataclass(frozen=True)
class Compiler:
    library: ctypes.CDLL
    amd: bool

    @staticmethod
    def of_torch() -> "Compiler":
        if torch.version.hip:
            return Compiler(load_library("hiprtc"), amd=True)
        return Compiler(load_library("nvrtc", str(torch.version.cuda).split(".")[0]), amd=False)

    def cached(self, source: str, target: str) -> bytes:
        """Like `compile`, through a cache that ranks may share and that may be read-only."""
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        recipe = (
            source,
            compiler_options(target, self.amd),
            major.value,
            minor.value,
            torch.version.hip,
        )
        path = cache.cache_folder() / f"kernels-{cache.digest_of(recipe)}"
        if (code := cache.load(path)) is None:
            code = self.compile(source, target)
            with suppress(OSError):
                cache.store(path, code)
        return code

    def compile(self, source: str, target: str) -> bytes:
        """Machine code for `target`, such as gfx942 or sm_90."""
        program = ctypes.c_void_p()
        self._call(
            "CreateProgram", ctypes.byref(program), source.encode(), b"kernels.hip", 0, None, None
        )
        try:
            options = compiler_options(target, self.amd)
            array = (ctypes.c_char_p * len(options))(*map(str.encode, options))
            if self._function("CompileProgram")(program, len(options), array):
                log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                raise GpuError(f"the kernels do not compile for {target}:\n{log}")
            return self._fetch(program, "Code" if self.amd else "CUBIN")
        finally:
            self._call("DestroyProgram", ctypes.byref(program))

    def _fetch(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        self._call(f"Get{what}", program, buffer)
        return buffer.raw[: size.value]

    def _function(self, name: str) -> Any:
        return getattr(self.library, ("hiprtc" if self.amd else "nvrtc") + name)

    def _call(self, name: str, *arguments: Any) -> None:
        function = self._function(name)
        if status := function(*arguments):
            raise GpuError(f"{function.__name__} failed with status {status}")
