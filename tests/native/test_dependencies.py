"""What we assume of other projects' libraries."""

import os
import re
import subprocess
import sys

import pytest

from rocal_torch import _C
from rocal_torch._runtime.media_libraries import _KNOWN_MAJOR_VERSIONS
from tests.utils.toolchain import NATIVE, ROOT, build, generated, tool

pytestmark = pytest.mark.thorough


def check_declarations(library, headers, *more_lines):
    declared = (ROOT / f"rocal_torch/csrc/media/{library}.h").read_text()
    checks = [f"SAME_FUNCTION({name});" for name in re.findall(r"RT_IMPORT\((\w+)", declared)]
    source = "\n".join([f'#include "check_{library}.cpp"', *checks, *more_lines])
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{NATIVE}", f"-I{headers}", "-xc++", "-"]
    compiled = subprocess.run(command, input=source, capture_output=True, text=True)
    assert checks and not compiled.returncode, compiled.stderr


@pytest.mark.parametrize("libavcodec", _KNOWN_MAJOR_VERSIONS)
def test_our_declarations_agree_with_ffmpegs_headers(libavcodec):
    has_version = f"static_assert(LIBAVCODEC_VERSION_MAJOR == {libavcodec});"
    check_declarations("ffmpeg", tool(f"ffmpeg{libavcodec - 54}/include"), has_version)


def test_our_declarations_agree_with_nvidias_headers():
    check_declarations("nvdec", tool("nvdec/include"))


def test_another_packages_libjpeg_is_not_taken_for_ours():
    # torchvision's has the system's soname, and up to release 0.19 lacks functions that we call.
    empty = generated("empty.cpp", "int main() {}")
    others = [
        build([empty], ["-fPIC"], ["-shared", f"-Wl,-soname,libjpeg.so.{n}"]) for n in (62, 8)
    ]
    program = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    command = [sys.executable, "-c", program, *others, _C.__file__]
    loaded = subprocess.run(command, capture_output=True, text=True)
    assert not loaded.returncode, loaded.stderr


@pytest.mark.parametrize(
    "header, package", [("libdeflate.h", "libdeflate-dev"), ("webp/demux.h", "libwebp-dev")]
)
def test_the_build_names_the_package_of_a_missing_library(tmp_path, header, package):
    (tmp_path / header).parent.mkdir(exist_ok=True)
    (tmp_path / header).write_text("#error not installed")
    command = [sys.executable, "setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path]
    environment = os.environ | {"CPATH": str(tmp_path)}
    built = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert built.returncode and f"apt install g++ {package}\n" in built.stderr
