"""The host code and the kernels, built with sanitizers."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from pictures import damaged_copies
from record_files import FORMATS, data_file, mutations, tiny_samples
from test_decoding import FILES
from test_orientation import damaged_tags
from test_record_boxes import LAYOUTS, OBJECTS
from toolchain import HOST, NATIVE, ROOT, build, emulated_source, missing, sanitizer


def faces_python(source):
    return 'binding.h"' in source.read_text()


def host_sources(*more):
    paths = (path for name in ("host", *more) for path in sorted(HOST.parent.glob(f"{name}/*.cpp")))
    return [path for path in paths if not faces_python(path)]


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


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_on_an_nvidia_gpu(tool, real_data):
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not program:
        missing("compute-sanitizer")
    command = [program, "--tool", tool, "--error-exitcode", "1"]
    command += ["--kernel-name-exclude", "kns=at6native"]  # torch's own
    command += [sys.executable, ROOT / "tests/programs/every_kernel.py"]
    command += sorted(real_data.glob("imagenet/*"))[::32]
    # Within torch's cached blocks, an overflow would go unseen.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    environment["PYTHONPATH"] = f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and re.search(r"SUMMARY: 0 (errors|hazards)", done.stdout)
    assert int(re.search(r"decoded (\d+)", done.stdout)[1]) > 100


def sound_records(folder, file, seed, arguments, portable=False):
    """How many records are read from the file, and then from each of some damaged copies."""
    sources = [*host_sources("formats"), NATIVE / "scan_records.cpp"]
    sound, paths = data_file(file).read_bytes(), []
    for i, data in enumerate([sound, *mutations(sound, 800, [seed, portable])]):
        paths.append(folder / f"copy-{i}")
        paths[-1].write_bytes(data)
    done = subprocess.run(
        [build(sources, address_flags(), ["-ljpeg"]), *arguments],
        input="".join(f"{path}\n" for path in paths),
        env=os.environ | ({"ROCAL_TORCH_NO_SIMD": "1"} if portable else {}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    good = list(map(int, done.stdout.split()))
    assert done.returncode == 0, f"{file}, copy {len(good)}:\n{done.stderr}"
    return good


@pytest.mark.parametrize("portable", [False, True], ids=["simd", "portable"])
def test_damaged_record_files(tmp_path, portable):
    for seed, (name, format) in enumerate(FORMATS.items()):
        file = format.write(tmp_path / f"{seed}.rec", tiny_samples(format))
        good = sound_records(tmp_path, file, seed, [format.scanner], portable)
        assert good[0] == 6 and sum(count < 6 for count in good) > 80, name


def test_damaged_records_with_objects(tmp_path, monkeypatch):
    monkeypatch.setattr("test_record_boxes.IMAGE", tiny_samples(FORMATS["Caffe"])[0][1])
    for seed, (name, (_, scanner, write, options, _)) in enumerate(LAYOUTS.items()):
        file = write(tmp_path / f"{seed}.rec", OBJECTS, **options)
        good = sound_records(tmp_path, file, seed, [scanner, "objects"])
        assert good[0] == 3 and sum(count < 3 for count in good) > 80, name


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("work", ["edit", "target"])
def test_random_work(work, wave_size):
    main = NATIVE / f"{work}_both_ways.cpp"
    sources = [*host_sources("annotations"), emulated_source(wave_size), main]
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
