"""Fuzzes the native parsers with libFuzzer under AddressSanitizer and UBSan.

Each target has a folder in build/fuzz, with its log, its corpus, which later runs reuse, and the
input of any failure. To reproduce a failure, pass that input to the program `run` in the folder.
"""

import argparse
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.fuzz import seeds
from tests.utils.parsers import (
    ASAN_OPTIONS,
    LIBRARIES,
    image_sources,
    media_sources,
    record_sources,
)
from tests.utils.toolchain import NATIVE, ROOT, build, generated


class Target(NamedTuple):
    sources: Callable
    seeds: Callable
    # Tracing comparisons finds signatures and keys, but makes loops over pixels far slower.
    traces_comparisons: bool = True


TARGETS = {
    "headers": Target(image_sources, seeds.jpeg_headers),
    "kernels": Target(image_sources, seeds.jpeg_scans, traces_comparisons=False),
    "scans": Target(image_sources, seeds.jpegs_with_several_scans, traces_comparisons=False),
    "png": Target(image_sources, seeds.pngs),
    "webp": Target(image_sources, seeds.webps),
    "records": Target(record_sources, seeds.streams_of_records),
    "lmdb": Target(record_sources, seeds.databases),
    "tar": Target(record_sources, seeds.archives),
    "media": Target(media_sources, seeds.media),
    "containers": Target(media_sources, seeds.containers),
}

CLANG = ROOT / ".fuzz-tools/bin/clang++"
FLAGS = [
    # The system's headers and libraries, the same as for the extension.
    *("--no-default-config", f"--target={platform.machine()}-linux-gnu", "--sysroot=/"),
    *("--gcc-toolchain=/usr", "-O2", "-gline-tables-only", "-gdwarf-4", "-fno-strict-aliasing"),
    *("-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"),
    "-fno-sanitize-coverage=stack-depth",  # the emulator's fibers have stacks of their own
    *("-D_GLIBCXX_ASSERTIONS", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"),
]
OPTIONS = ["-timeout=20", "-malloc_limit_mb=256", "-entropic_scale_per_exec_time=1"]


def entry_sources(modes):
    listed = ", ".join(f'"{mode}"' for mode in modes)
    text = f"const char* modes[] = {{{listed}}};\nint mode_count = {len(modes)};\n"
    return [NATIVE / "fuzz.cpp", generated("modes.cpp", text)]


def prepare(target, folder):
    """Writes the seeds, and builds the program."""
    with tempfile.TemporaryDirectory() as scratch:
        cases = list(target.seeds(Path(scratch)))
    modes = list(dict.fromkeys(mode for mode, _ in cases))
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for i, (mode, file) in enumerate(cases):
        (folder / f"corpus/seed-{i}").write_bytes(bytes([modes.index(mode)]) + file)
    flags = FLAGS + ["-fno-sanitize-coverage=trace-cmp"] * (not target.traces_comparisons)
    shutil.copy(
        build([*target.sources(), *entry_sources(modes)], flags, LIBRARIES, CLANG), folder / "run"
    )


def fuzz(folder, cpu_seconds):
    """Returns whether nothing failed. libFuzzer counts wall time, so it may need several runs."""
    environment = os.environ | {"ASAN_OPTIONS": f"{ASAN_OPTIONS}:allow_addr2line=1"}
    spent = executions = 0
    while spent < cpu_seconds:
        seconds = math.ceil(max(cpu_seconds - spent, cpu_seconds / 20))
        command = ["./run", "corpus", *OPTIONS, f"-max_total_time={seconds}"]
        before = os.times()
        with open(folder / "log", "w") as log:
            status = subprocess.run(command, cwd=folder, env=environment, stderr=log).returncode
        after, report = os.times(), (folder / "log").read_text(errors="replace")
        if status:
            print(f"{folder.name}: a finding in {folder}", *report.splitlines()[-80:], sep="\n")
            return False
        spent += after.children_user + after.children_system
        spent -= before.children_user + before.children_system
        runs, edges = re.findall(r"#(\d+)\s+DONE +cov: (\d+)", report)[-1]
        executions += int(runs)
    print(f"{folder.name}: {spent:.0f} s of CPU, {executions:,} executions, {edges} edges covered")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time for each target")
    arguments, clean = parser.parse_args(), True
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.only:
        prepare(TARGETS[name], folder := ROOT / "build/fuzz" / name)
        clean &= fuzz(folder, arguments.seconds)
    sys.exit(not clean)


if __name__ == "__main__":
    main()
