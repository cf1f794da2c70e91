"""Builds the host extension. It includes no torch header, so one build serves every torch."""

import tempfile
from glob import glob
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import setup
from setuptools.errors import CompileError, LinkError

LIBJPEG_PROBE = """
#include <cstdio>
#include <jpeglib.h>
int main(int count, char**) {
  if (count < 0) jpeg_crop_scanline(nullptr, nullptr, nullptr);
  return JCS_EXT_RGBX;
}
"""
LIBJPEG_MISSING = """
rocal_torch needs a C++ compiler and the development files of libjpeg-turbo. Install them with
  Debian:        sudo apt install g++ libjpeg62-turbo-dev
  Ubuntu:        sudo apt install g++ libjpeg-turbo8-dev
  Fedora, RHEL:  sudo dnf install gcc-c++ libjpeg-turbo-devel
  conda:         conda install -c conda-forge cxx-compiler libjpeg-turbo
"""


class BuildWithLibjpeg(build_ext):
    def build_extensions(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.cpp")
            probe.write_text(LIBJPEG_PROBE)
            try:
                objects = self.compiler.compile([str(probe)], output_dir=folder)
                self.compiler.link_executable(objects, "probe", folder, libraries=["jpeg"])
            except (CompileError, LinkError):
                raise SystemExit(LIBJPEG_MISSING) from None
        super().build_extensions()


host = Pybind11Extension(
    "rocal_torch.native._host",
    sorted(glob("rocal_torch/csrc/*/*.cpp")),
    depends=sorted(glob("rocal_torch/csrc/*/*.h")),
    libraries=["jpeg", "dl"],
    cxx_std=17,
    # A fused multiply-add would round the resampling weights differently from Pillow.
    # The two flags after that change no value, and let loops over floats use vectors.
    extra_compile_args=[
        *("-O3", "-pthread", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
    ],
    extra_link_args=["-pthread"],
)

with ParallelCompile():
    setup(ext_modules=[host], cmdclass={"build_ext": BuildWithLibjpeg})
