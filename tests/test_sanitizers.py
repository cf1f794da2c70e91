"""The host code and the kernels, built with sanitizers."""

import os
import subprocess
from collections import Counter

import pytest
from pictures import damaged_copies
from record_files import FORMATS, data_file, mutations, tiny_samples
from test_decoding import FILES
from test_orientation import damaged_tags
from toolchain import HOST, NATIVE, build, emulated_source, sanitizer


def faces_python(source):
    return 'binding.h"' in source.read_text()


def host_sources():
    return [path for path in sorted(HOST.glob("*.cpp")) if not faces_python(path)]


def address_flags():
    return [*sanitizer("address,undefined"), "-fno-strict-aliasing"]


@pytest.fixture(params=[32, 64], ids=["wave32", "wave64"])
def decode_both_ways(request, tmp_path):
    sources = [*host_sources(), emulated_source(request.param), NATIVE / "decode_both_ways.cpp"]
    program = build(sources, address_flags(), ["-ljpeg", "-ldl", "-rdynamic"])
    environment = os.environ | {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}
    if request.param == 64:
        environment["ROCAL_TORCH_NO_SIMD"] = "1"

    def run(files):
        paths = [tmp_path / str(i) for i in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file)
        names = "".join(f"{path}\n" for path in paths)
        done = subprocess.run(
            [program], input=names, env=environment, capture_output=True, text=True, timeout=900
        )
        outcomes = done.stdout.split()
        assert done.returncode == 0, f"at file {len(outcomes)}:\n{done.stderr}"
        return outcomes

    return run


def test_sound_files(decode_both_ways):
    outcome_of = {"gpu": "equal", "libjpeg": "cpu", "pillow": "neither"}
    cases = list(FILES.values()) * 10
    assert decode_both_ways([file for file, _ in cases]) == [outcome_of[who] for _, who in cases]


def test_damaged_files(decode_both_ways):
    jpegs = [file for file, decoder in FILES.values() if decoder != "pillow"]
    files = [copy for seed, file in enumerate(jpegs) for copy in damaged_copies(file, 100, seed)]
    files += [FILES["restart each 7"][0][:length] for length in range(700)]
    files += damaged_tags(300)
    outcomes = Counter(decode_both_ways(files))
    assert outcomes["different"] == 0
    assert min(outcomes["equal"], outcomes["refused"], outcomes["neither"]) > 100


def test_real_files(decode_both_ways, real_data):
    paths = [*real_data.glob("formats/images/*/*"), *sorted(real_data.glob("imagenet/*"))[::8]]
    outcomes = Counter(decode_both_ways([path.read_bytes() for path in sorted(paths)]))
    assert outcomes["different"] == 0
    assert outcomes["equal"] > 40


@pytest.mark.parametrize("portable", [False, True], ids=["simd", "portable"])
def test_damaged_record_files(tmp_path, portable):
    scanners = [path for path in HOST.parent.glob("formats/*.cpp") if not faces_python(path)]
    sources = [*host_sources(), *sorted(scanners), NATIVE / "scan_records.cpp"]
    program = build(sources, address_flags(), ["-ljpeg"])
    for seed, (name, format) in enumerate(FORMATS.items()):
        sound = data_file(format.write(tmp_path / f"{seed}.rec", tiny_samples(format))).read_bytes()
        paths = []
        for i, data in enumerate([sound, *mutations(sound, 800, [seed, portable])]):
            paths.append(tmp_path / f"copy-{i}")
            paths[-1].write_bytes(data)
        done = subprocess.run(
            [program, format.scanner],
            input="".join(f"{path}\n" for path in paths),
            env=os.environ | ({"ROCAL_TORCH_NO_SIMD": "1"} if portable else {}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        good = list(map(int, done.stdout.split()))
        assert done.returncode == 0, f"{name}, copy {len(good)}:\n{done.stderr}"
        assert good[0] == 6 and sum(count < 6 for count in good) > 80, name


@pytest.mark.parametrize("wave_size", [32, 64])
def test_random_edits(wave_size):
    sources = [*host_sources(), emulated_source(wave_size), NATIVE / "edit_both_ways.cpp"]
    program = build(sources, address_flags(), ["-ljpeg", "-ldl", "-rdynamic"])
    environment = os.environ | {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}
    environment |= {"ROCAL_TORCH_NO_SIMD": "1"} if wave_size == 64 else {}
    done = subprocess.run([program, "1500"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1500\n"), done.stderr


def test_thread_pool_has_no_races():
    program = build([HOST / "thread_pool.cpp", NATIVE / "stress_pool.cpp"], sanitizer("thread"))
    done = subprocess.run([program], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    complete, failed, wrong = map(int, done.stdout.split())
    assert complete > 0 and failed > 0 and wrong == 0
