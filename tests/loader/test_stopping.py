"""However an iteration or the process ends, no thread or memory leaks and nothing hangs."""

import contextlib
import fcntl
import gc
import multiprocessing
import os
import random
import shutil
import signal
import sys
import threading
import time
import weakref

import pytest
import torch

import rocal_torch as rt
from rocal_torch import transforms as T
from rocal_torch._loader import prefetch
from rocal_torch._runtime.buffers import Recycler
from rocal_torch.datasets import ExternalSource
from tests.utils.images import encode, picture, write_folder
from tests.utils.loaders import (
    contents,
    eventually,
    labels_of,
    numbered,
    our_threads,
    output_of,
    python,
)

pytestmark = pytest.mark.thorough

JPEG = encode(picture(12, 10))


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture(autouse=True)
def no_threads_before_or_after():
    gc.collect()
    assert eventually(lambda: our_threads() == 0)
    yield
    assert eventually(lambda: our_threads() == 0)


def test_a_thousand_abandoned_iterators(folder, device):
    loader = rt.DataLoader(
        numbered(folder, T.RandomResizedCrop(128)), 8, num_workers=3, device=device
    )

    def usage_after(peeks):
        for _ in range(peeks):
            next(iter(loader))
        assert eventually(lambda: our_threads() == 0)
        on_gpu = torch.cuda.memory_allocated() if device == "cuda" else 0
        return len(os.listdir("/proc/self/fd")), resident_bytes() + on_gpu

    gc.disable()  # reference counting alone must free everything
    try:
        (descriptors, memory), (descriptors_after, memory_after) = (
            usage_after(100),
            usage_after(1000),
        )
    finally:
        gc.enable()
    assert descriptors_after == descriptors
    assert memory_after - memory < 16 << 20  # one batch left by each would be 390 MB


@pytest.mark.parametrize("use", [list, rt.DataLoader.explain])
@pytest.mark.parametrize(
    "dataset",
    [
        pytest.param(numbered, id="files"),
        pytest.param(lambda folder: numbered(folder, None), id="unequal-sizes"),
        pytest.param(lambda folder: numbered(folder, lambda _: "no image"), id="users-code-fails"),
        pytest.param(lambda _: ExternalSource(lambda: iter([JPEG] * 5)), id="source-ends"),
        pytest.param(lambda _: ExternalSource([JPEG] * 2 + [b""] * 4), id="bad-images"),
        pytest.param(lambda _: ExternalSource([JPEG] * 3 + [None]), id="source-fails"),
    ],
)
def test_a_dropped_loader_leaves_nothing_for_the_garbage_collector(folder, dataset, use, device):
    """Otherwise a forked worker might collect its GPU memory, and abort."""
    gc.disable()
    try:
        loader = rt.DataLoader(dataset(folder), 2, device=device)
        with contextlib.suppress(rt.Error):
            use(loader)
        resources = weakref.ref(loader._engine.resources)
        del loader
        assert eventually(lambda: resources() is None)
    finally:
        gc.enable()


def test_break_an_exception_and_close_end_the_threads(folder):
    loader = rt.DataLoader(numbered(folder), 2)
    for _ in loader:
        assert our_threads() > 0
        break
    assert eventually(lambda: our_threads() == 0)

    failing = iter(rt.DataLoader(numbered(folder), 2, transform=lambda image: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        next(failing)
    with pytest.raises(rt.Error, match="ended by ZeroDivisionError"):
        next(failing)
    assert eventually(lambda: our_threads() == 0)

    next(batches := iter(loader))
    loader.close()
    assert eventually(lambda: our_threads() == 0)
    with pytest.raises(rt.Error, match="ended by close"):
        next(batches)
    assert len(list(loader)) == len(loader)


def test_random_delays_lose_no_sample(folder, monkeypatch):
    dataset = numbered(folder)
    read = dataset.read

    def late_read(*arguments):
        time.sleep(random.random() * 1e-3)
        return read(*arguments)

    monkeypatch.setattr(dataset, "read", late_read)
    loader = rt.DataLoader(torch.utils.data.Subset(dataset, range(7)), 2, num_workers=3)
    for _ in range(1000):
        time.sleep(random.random() * 1e-3)
        assert sorted(labels_of(loader)) == list(range(7))


def test_two_iterations_side_by_side(folder, device):
    loader = rt.DataLoader(numbered(folder), 4, seed=0, device=device)
    pairs = list(zip(loader, loader, strict=True))
    alone = rt.DataLoader(numbered(folder), 4, seed=0, device=device)
    assert list(map(contents, zip(*pairs, strict=True))) == [contents(alone), contents(alone)]


@pytest.fixture
def stuck_file(folder, tmp_path):
    """Opening a file blocks while another descriptor holds a write lease on it."""
    images = shutil.copytree(folder, tmp_path / "images")
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(images / "bee/0004.jpg", "r+b") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("needs a file system with leases")
        yield images
    signal.signal(signal.SIGIO, previous)


def test_timeout_names_the_stage_and_the_file(stuck_file):
    with pytest.raises(rt.LoaderTimeoutError, match=r'"read", at .*bee/0004\.jpg'):
        list(rt.DataLoader(numbered(stuck_file), 4, timeout=2, num_workers=1))


def test_timeout_names_the_users_code(folder):
    release = threading.Event()
    loader = rt.DataLoader(numbered(folder), 4, timeout=2, transform=lambda x: release.wait() and x)
    try:
        with pytest.raises(rt.LoaderTimeoutError, match="your code"):
            list(loader)
    finally:
        release.set()


PROGRAM = """
import itertools, signal, sys, rocal_torch as rt
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
transform = rt.transforms.RandomResizedCrop(300)
dataset = rt.datasets.ImageFolder(sys.argv[1], transform)
batches = iter(rt.DataLoader(dataset, 4, sampler=itertools.cycle(range(37))))
next(batches)
print("running", flush=True)
"""


@pytest.mark.parametrize("stuck", [False, True], ids=["busy", "stuck"])
@pytest.mark.parametrize("cause", ["exit", "SIGINT", "SIGTERM"])
def test_the_process_ends(folder, stuck_file, stuck, cause, device):
    """A stuck read lasts 45 s, so a process that waited for it would miss the timeout."""
    rest = "next(batches)" if cause == "exit" else "for batch in batches: pass"
    process = python("-c", PROGRAM + rest, stuck_file if stuck else folder, gpu=device == "cuda")
    assert process.stdout.readline() == "running\n"
    if cause != "exit":
        time.sleep(0.3)
        process.send_signal(getattr(signal, cause))
    _, errors = process.communicate(timeout=25)
    assert process.returncode == (0 if cause == "exit" else -getattr(signal, cause)), errors
    assert "Exception ignored" not in errors and "terminate called" not in errors


def test_dropping_a_batch_recycles_it_without_python_that_could_swallow_ctrl_c():
    recycler, calls = Recycler(spares=2), []
    tensor = torch.from_numpy(recycler.take(2 << 20))[5:]
    address = tensor.data_ptr() - 5
    other = recycler.take(2 << 20)
    assert other.ctypes.data != address
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
    del tensor
    sys.setprofile(None)
    assert calls == [] and len(recycler._spares) == 1
    assert recycler.take(2 << 20).ctypes.data == address


def test_exit_while_the_users_source_is_still_in_torch():
    program = """
import threading, torch, rocal_torch as rt
busy, image = threading.Event(), torch.zeros(3, 8, 8, dtype=torch.uint8)
def endless_after_one_sample():
    yield image
    while True:
        busy.set()
        image + 1
batches = iter(rt.DataLoader(rt.datasets.ExternalSource(endless_after_one_sample)))
next(batches)
print(busy.wait())
"""
    assert output_of(python("-c", program)) == "True\n"


@pytest.mark.parametrize("method", ["open", "load"])
def test_exit_while_prefetching_is_inside_pillow(tmp_path, method):
    """Pillow is made slow here, as it is on a large TIFF, and Python's shutdown is made long."""
    for name in "ab":
        picture(30, 20).save(tmp_path / f"{name}.tif")
    program = """
import sys, threading, time, rocal_torch as rt
from PIL import TiffImagePlugin
class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(2)
sys.lingering, busy, name = Lingering(), threading.Event(), sys.argv[2].replace("open", "_open")
original = getattr(TiffImagePlugin.TiffImageFile, name)
def slow(image):
    if "batches" in globals():
        busy.set()
        for _ in range(200):
            time.sleep(0.01)
    return original(image)
setattr(TiffImagePlugin.TiffImageFile, name, slow)
def indices():
    yield 0
    globals()["batches"] = running
    yield 1
dataset = rt.datasets.ImageFiles(sys.argv[1])
running = iter(rt.DataLoader(dataset, sampler=indices(), prefetch_factor=1))
next(running)
print(busy.wait())
"""
    process = python("-c", program, tmp_path, method)
    assert process.communicate(timeout=60) == ("True\n", "") and process.returncode == 0


def test_other_libraries_exit_handlers_run_while_a_read_hangs(stuck_file):
    handler = """
import ctypes
libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p
libc.__cxa_atexit(libc.puts, ctypes.c_void_p(libc.strdup(b"handled")), None)
"""
    process = python("-c", handler + PROGRAM + "next(batches)", stuck_file)
    assert process.communicate(timeout=30) == ("running\nhandled\n", "")
    assert process.returncode == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forking_during_an_iteration(folder, device):
    loader = rt.DataLoader(numbered(folder), 4, seed=0, device=device)
    expected = contents(rt.DataLoader(numbered(folder), 4, seed=0, device="cpu"))
    batches = iter(loader)
    first = next(batches)

    def in_child():
        with pytest.raises(rt.Error, match="parent process"):
            next(batches)
        assert len(list(loader.dataset)) == 37
        if device == "cpu":
            loader.set_epoch(0)
            assert contents(loader) == expected
            loader.close()
            gc.collect()

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert contents([first, *batches]) == expected


def test_buffers_shrink_after_a_huge_file(tmp_path, device):
    write_folder(tmp_path, 4)
    noisy = picture(2000, 2000)
    noisy.save(tmp_path / "cat/huge.jpg", quality=100, subsampling=0)
    dataset = rt.datasets.ImageFolder(tmp_path, T.Resize((8, 8)))
    loader = rt.DataLoader(dataset, 1, sampler=[4], prefetch_factor=1, device=device)

    def held():
        (workspace,) = loader._engine.resources._idle
        return workspace.arena.size + (workspace.gpu.scratch.size if workspace.gpu else 0)

    list(loader)
    assert held() > 5 << 20
    loader.sampler[:] = [0] * 30
    list(loader)
    assert held() < 1 << 20


def test_the_memory_budget_limits_the_batches_in_flight(folder, monkeypatch):
    def started_early():
        loader = rt.DataLoader(
            numbered(folder, T.Resize((256, 256))), 2, prefetch_factor=9, drop_last=True
        )
        list(loader)
        return loader.stats()["prefetched"]

    assert started_early() == 9
    monkeypatch.setattr(prefetch, "MEMORY_BUDGET", 1_500_000)  # a batch takes about 400,000
    assert started_early() == 3


MEMORY_PROGRAM = """
import os, sys, torch, rocal_torch as rt
transform = rt.transforms.RandomResizedCrop(224, scale=(0.5, 1))
loader = rt.DataLoader(rt.datasets.ImageFolder(sys.argv[1], transform), 8, shuffle=True, seed=0)
for epoch in range(1, 51):
    peak = 0
    for _ in loader:
        pages = int(open("/proc/self/statm").read().split()[1])
        peak = max(peak, pages * os.sysconf("SC_PAGE_SIZE"))
    print(peak + (torch.cuda.memory_reserved() if torch.cuda.is_available() else 0))
"""


def test_memory_does_not_grow_over_fifty_epochs(tmp_path, device):
    write_folder(tmp_path, 300)
    picture(400, 300).resize((8192, 6144)).save(tmp_path / "cat/huge.jpg")
    process = python("-c", MEMORY_PROGRAM, tmp_path, gpu=device == "cuda")
    peaks = list(map(int, output_of(process).split()))
    assert peaks[49] < 1.02 * peaks[1], peaks


LOADERS_PROGRAM = """
import sys, torch, rocal_torch as rt
dataset = rt.datasets.ImageFolder(sys.argv[1], rt.transforms.Resize((512, 512)))
for _ in range(16):
    loader = rt.DataLoader(dataset, 37)
    next(iter(loader))
    loader.close()
    print(torch.cuda.memory_reserved())
"""


@pytest.mark.gpu
def test_a_new_loader_reuses_the_gpu_memory_of_a_closed_one(folder):
    reserved = list(map(int, output_of(python("-c", LOADERS_PROGRAM, folder, gpu=True)).split()))
    assert reserved[-1] <= 2 * reserved[0] < 512 << 20, reserved
