"""The host code and the kernels, built with sanitizers."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import compress

import pytest

from tests.datasets.records.test_boxes import LAYOUTS, OBJECTS
from tests.decoders.test_orientation import damaged_tags
from tests.decoders.test_pillow_parity import FILES
from tests.fuzz import seeds
from tests.fuzz.run import TARGETS, entry_sources
from tests.utils.images import damaged_copies
from tests.utils.parsers import LIBRARIES, image_sources, media_sources, outcomes_of, record_sources
from tests.utils.record_files import FORMATS, data_file, mutations, tiny_samples
from tests.utils.toolchain import (
    CSRC,
    NATIVE,
    ROOT,
    address_flags,
    build,
    emulated_source,
    host_sources,
    missing,
    sanitizer,
)

pytestmark = pytest.mark.slow


@pytest.fixture(params=[32, 64], ids=["wave32", "wave64"])
def decode_both_ways(request, tmp_path):
    def run(files):
        cases = [("pixels", file) for file in files]
        return outcomes_of(image_sources(request.param), cases, tmp_path, request.param == 64)

    return run


def test_valid_files_decode_alike_on_the_host_and_in_the_kernels(decode_both_ways):
    outcome_of = {"gpu": "equal", "pillow": "neither"} | dict.fromkeys(
        ("libjpeg", "png", "libwebp"), "cpu"
    )
    cases = list(FILES.values()) * 10
    assert decode_both_ways([file for file, _ in cases]) == [outcome_of[who] for _, who in cases]


def test_damaged_jpegs_cause_no_memory_error(decode_both_ways):
    jpegs = [file for file, decoder in FILES.values() if decoder in ("gpu", "libjpeg")]
    files = [copy for seed, file in enumerate(jpegs) for copy in damaged_copies(file, 100, seed)]
    files += [FILES["restart each 7"][0][:length] for length in range(700)]
    files += damaged_tags(300)
    outcomes = Counter(decode_both_ways(files))
    assert min(outcomes["equal"], outcomes["refused"], outcomes["neither"]) > 100


def test_damaged_pngs_and_webps_cause_no_memory_error(decode_both_ways):
    files = [file for _, file in seeds.pngs(None) + seeds.webps(None)]
    copies = [copy for seed, file in enumerate(files) for copy in mutations(file, 40, seed)]
    outcomes = Counter(decode_both_ways(files + copies))
    assert min(outcomes["cpu"], outcomes["neither"]) > 100


def test_real_images_cause_no_memory_error(decode_both_ways, real_data):
    paths = [*real_data.glob("formats/images/*/*"), *sorted(real_data.glob("imagenet/*"))[::8]]
    outcomes = Counter(decode_both_ways([path.read_bytes() for path in sorted(paths)]))
    assert outcomes["equal"] > 40


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_no_error(tool, real_data):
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


def count_readable_records(folder, file, seed, mode, portable=False):
    """How many records are read from the file, and then from each of some damaged copies."""
    intact = data_file(file).read_bytes()
    cases = [(mode, data) for data in [intact, *mutations(intact, 800, [seed, portable])]]
    return list(map(int, outcomes_of(record_sources(), cases, folder, portable)))


@pytest.mark.parametrize("portable", [False, True], ids=["simd", "portable"])
def test_damaged_record_files(tmp_path, portable):
    for seed, (name, format) in enumerate(FORMATS.items()):
        file = format.write(tmp_path / f"{seed}.rec", tiny_samples(format))
        good = count_readable_records(tmp_path, file, seed, format.scanner, portable)
        assert good[0] == 6 and sum(count < 6 for count in good) > 80, name


def test_damaged_records_with_objects(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tests.datasets.records.test_boxes.IMAGE", tiny_samples(FORMATS["Caffe"])[0][1]
    )
    for seed, (name, (_, scanner, write, options, _)) in enumerate(LAYOUTS.items()):
        file = write(tmp_path / f"{seed}.rec", OBJECTS, **options)
        good = count_readable_records(tmp_path, file, seed, f"{scanner} objects")
        assert good[0] == 3 and sum(count < 3 for count in good) > 80, name


def test_damaged_shards_with_any_options(tmp_path):
    shards = [seed for seed in TARGETS["tar"].seeds(tmp_path) if "options" in seed[0]][-3:]
    cases = [(mode, data) for mode, file in shards for data in mutations(file, 500, 0)]
    assert len(set(outcomes_of(record_sources(), cases, tmp_path))) > 2


@pytest.mark.parametrize("name", TARGETS)
def test_the_parsers_accept_the_fuzzers_seeds(name, tmp_path):
    target = TARGETS[name]
    cases = list(target.seeds(tmp_path))
    outcomes = outcomes_of(target.sources(), cases, tmp_path)
    accepted = (outcome not in ("0", "neither", "refused") for outcome in outcomes)
    assert {mode for mode, _ in compress(cases, accepted)} == {mode for mode, _ in cases}


def test_an_empty_mask_of_an_empty_image_takes_no_negative_effort(tmp_path):
    cases = [("runs", height.to_bytes(2, "big") + b"0") for height in (1, 33, 1696)]
    assert outcomes_of(media_sources(), cases, tmp_path) == ["0"] * 3


def test_the_fuzzers_entry_compiles():
    assert build(entry_sources(["a", "b"]), [], ["-r"]).exists()


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("work", ["pixel_ops", "target"])
def test_random_jobs_give_equal_results_on_the_host_and_in_the_kernels(work, wave_size):
    main = NATIVE / f"{work}_both_ways.cpp"
    sources = [*host_sources("annotations"), emulated_source(wave_size), main]
    program = build(sources, address_flags(), LIBRARIES)
    environment = os.environ | {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}
    environment |= {"ROCAL_TORCH_NO_SIMD": "1"} if wave_size == 64 else {}
    done = subprocess.run([program, "1500"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1500\n"), done.stderr


def test_thread_pool_has_no_races():
    program = build(
        [CSRC / "runtime/thread_pool.cpp", NATIVE / "stress_pool.cpp"], sanitizer("thread")
    )
    done = subprocess.run([program], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    complete, failed, wrong = map(int, done.stdout.split())
    assert complete > 0 and failed > 0 and wrong == 0
