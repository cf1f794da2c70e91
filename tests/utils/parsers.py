"""Builds the parser test programs in tests/native, and runs them under the sanitizers."""

import os
import subprocess

from tests.utils.toolchain import CSRC, NATIVE, address_flags, build, emulated_source, host_sources

LIBRARIES = ["-ljpeg", "-ldeflate", "-lwebp", "-lwebpdemux", "-ldl", "-rdynamic"]
# The emulator switches stacks without telling the sanitizer.
ASAN_OPTIONS = "detect_stack_use_after_return=0"


def image_sources(wave_size=32):
    return [*host_sources(), emulated_source(wave_size), NATIVE / "decode_both_ways.cpp"]


def record_sources():
    return [*host_sources("formats"), NATIVE / "scan_records.cpp"]


def media_sources():
    names = ("media/flac.cpp", "media/parameter_sets.cpp", "media/truncation.cpp")
    names += ("media/last_packet.cpp", "media/ogg.cpp")
    names += ("media/stated_end_of_audio.cpp", "media/stated_end_of_container.cpp")
    names += ("annotations/segmentation.cpp", "io/file.cpp")
    return [*(CSRC / name for name in names), NATIVE / "parse_media.cpp"]


def outcomes_of(sources, cases, folder, portable=False):
    """Runs a program on cases of (mode, file contents). native/parser.h describes the modes."""
    lines = []
    for i, (mode, file) in enumerate(cases):
        (path := folder / f"case-{i}").write_bytes(file)
        lines.append(f"{mode}:{path}\n")
    environment = os.environ | {"ASAN_OPTIONS": ASAN_OPTIONS}
    done = subprocess.run(
        [build([*sources, NATIVE / "replay.cpp"], address_flags(), LIBRARIES)],
        input="".join(lines),
        env=environment | ({"ROCAL_TORCH_NO_SIMD": "1"} if portable else {}),
        capture_output=True,
        text=True,
        timeout=900,
    )
    outcomes = done.stdout.split()
    assert done.returncode == 0, f"{lines[len(outcomes) :][:1]}:\n{done.stderr}"
    return outcomes
