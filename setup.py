"""Builds the host extension. It includes no torch header, so one build serves every torch."""

import ctypes
import os
import tempfile
from glob import glob
from pathlib import Path
from typing import NamedTuple

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import setup
from setuptools.errors import CompileError, LinkError
from setuptools.modified import newer_group


class Library(NamedTuple):
    """A system library that the extension needs, and the packages that hold it."""

    title: str
    name: str  # for the linker's -l
    declarations: str
    function: str  # any one that it exports
    debian: str
    fedora: str
    conda: str


LIBRARIES = [
    Library(
        "libjpeg-turbo 2.0.3 or later",
        "jpeg",
        "#include <jpeglib.h>\n"
        'static_assert(LIBJPEG_TURBO_VERSION_NUMBER >= 2000003, "4:4:0 would differ from Pillow");',
        "jpeg_crop_scanline",
        *("libjpeg-dev", "libjpeg-turbo-devel", "libjpeg-turbo"),
    ),
    Library(
        "libdeflate",
        "deflate",
        "#include <libdeflate.h>",
        "libdeflate_deflate_decompress_ex",
        *("libdeflate-dev", "libdeflate-devel", "libdeflate"),
    ),
    *(
        Library(
            "libwebp",
            name,
            f"#include <webp/{header}.h>",
            function,
            *("libwebp-dev", "libwebp-devel", "libwebp-base"),
        )
        for name, header, function in [
            ("webp", "decode", "WebPDecode"),
            ("webpdemux", "demux", "WebPDemuxGetFrame"),
        ]
    ),
]
PROBE = """
#include <cstdio>
#include <dlfcn.h>
{0.declarations}
extern "C" const char* library_path() {{
  Dl_info library;
  dladdr(reinterpret_cast<void*>({0.function}), &library);
  return library.dli_fname;
}}
"""


def advice_for(missing: list[Library]) -> str:
    def listed(field: str, separator: str = " ") -> str:
        return separator.join(dict.fromkeys(getattr(library, field) for library in missing))

    return f"""
rocal_torch needs a C++ compiler and the development files of {listed("title", ", ")}:
  Debian, Ubuntu:         sudo apt install g++ {listed("debian")}
  Fedora, RHEL with EPEL: sudo dnf install gcc-c++ {listed("fedora")}
  conda:                  conda install -c conda-forge cxx-compiler {listed("conda")}
"""


class BuildWithLibraries(build_ext):
    """Links each library by its path.

    torchvision carries a libjpeg with the same soname as the system's, in most releases a very old
    one. Asked for that name, the dynamic linker would take whichever was loaded first.
    """

    def run(self) -> None:
        # setuptools compares the sources with the copy in its build folder. An editable install
        # gets a new folder each time, and would compile again although the extension is current.
        is_stale = newer_group(host.sources + host.depends, self.get_ext_fullpath(host.name))
        if self.inplace and not (is_stale or self.force):
            return
        print("Compiling the C++ extension ...", flush=True)
        super().run()

    def build_extensions(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            paths = {library: self._path_of(library, folder) for library in LIBRARIES}
            if missing := [library for library, path in paths.items() if path is None]:
                raise SystemExit(advice_for(missing))
            # The linker records a library's soname, so an empty one with that soname stands in.
            empty = [
                self._library(Path(folder, f"{library.name}_"), "", "-Xlinker", f"-soname={path}")
                for library, path in paths.items()
            ]
            host.extra_link_args += ["-Wl,--push-state,--no-as-needed", *empty, "-Wl,--pop-state"]
            super().build_extensions()

    def _path_of(self, library: Library, folder: str) -> Path | None:
        stem, source = Path(folder, library.name), PROBE.format(library)
        try:
            probe = ctypes.CDLL(self._library(stem, source, f"-l{library.name}", "-ldl"))
        except (CompileError, LinkError, OSError):
            return None
        probe.library_path.restype = ctypes.c_char_p
        found = Path(os.fsdecode(probe.library_path()))
        return found.parent.resolve() / found.name  # the file's own name changes with upgrades

    def _library(self, stem: Path, source: str, *link_flags: str) -> str:
        stem.with_suffix(".cpp").write_text(source)
        objects = self.compiler.compile([f"{stem}.cpp"], output_dir=str(stem.parent))
        self.compiler.link_shared_object(objects, f"{stem}.so", extra_postargs=list(link_flags))
        return f"{stem}.so"


host = Pybind11Extension(
    "rocal_torch._C",
    sorted(glob("rocal_torch/csrc/**/*.cpp", recursive=True)),
    depends=["setup.py", *sorted(glob("rocal_torch/csrc/**/*.h", recursive=True))],
    libraries=["dl"],
    cxx_std=17,
    # A fused multiply-add would round the resampling weights differently from Pillow.
    # The two flags after that change no value, and let loops over floats use vectors.
    extra_compile_args=[
        *("-O3", "-pthread", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
    ],
    extra_link_args=["-pthread"],
)

with ParallelCompile():
    setup(ext_modules=[host], cmdclass={"build_ext": BuildWithLibraries})
