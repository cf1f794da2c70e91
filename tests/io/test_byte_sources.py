"""Each record is fetched once, and a failed fetch affects only its own sample."""

import ctypes
import gzip
import os
import shutil
import struct
import threading
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

import rocal_torch as rt
from rocal_torch._core.images.lazy import Images
from rocal_torch._core.specs.color import DecodeOptions
from rocal_torch._decoders.image import EncodedImages
from rocal_torch._decoders.probe import probe_sizes
from rocal_torch._io.byte_sources import CallableSource, FileSource, MemorySource
from rocal_torch._io.paths import PathTable
from rocal_torch.errors import Fix, Problem
from tests.utils.images import assert_same, encode, picture, pillow_rgb

SIZE = 160, 120
# Baseline JPEGs are staged for the kernels. libjpeg decodes the progressive one, Pillow the PNG.
FILES = [
    *(encode(picture(*SIZE, seed), quality=98, subsampling=0) for seed in range(6)),
    encode(picture(*SIZE, 6), progressive=True),
    encode(picture(*SIZE, 7), "PNG"),
]


def read(source, indices, workspace):
    return EncodedImages(source, np.array(indices), workspace, DecodeOptions())


def assert_decodes_to(images, files):
    assert not images.problems
    for actual, file in zip(Images.of(images).tensor(), files, strict=True):
        assert_same(actual, pillow_rgb(file))


def write_files(folder):
    paths = [folder / f"{i}.jpg" for i in range(len(FILES))]
    for path, file in zip(paths, FILES, strict=True):
        path.write_bytes(file)
    return paths


@contextmanager
def counting_opens(folder):
    """Counts how often each file is opened, by any thread, with inotify."""
    libc, opens, in_open, in_close = ctypes.CDLL(None), Counter(), 0x20, 0x10
    watch = libc.inotify_init1(os.O_NONBLOCK)
    # inotify merges equal events that follow each other, so closing has to be watched too.
    assert libc.inotify_add_watch(watch, bytes(folder), in_open | in_close) >= 0
    try:
        yield opens
        events = os.read(watch, 1 << 20)
    finally:
        os.close(watch)
    while events:
        _, mask, _, length = struct.unpack_from("iIII", events)
        opens[events[16 : 16 + length].rstrip(b"\0").decode()] += bool(mask & in_open)
        events = events[16 + length :]


def test_files_are_opened_once_when_the_arena_is_too_small(workspace, tmp_path):
    paths = write_files(tmp_path)
    source = FileSource(PathTable.of_absolute(list(map(bytes, paths))))
    workspace.file_bytes = 1
    first_arena_size = len(workspace.arena.take(1))
    with counting_opens(tmp_path) as opens:
        assert_decodes_to(read(source, range(len(FILES)), workspace), FILES)
    assert len(FILES[0]) < first_arena_size < workspace.file_bytes  # some fit, and some do not
    assert opens == {path.name: 1 for path in paths}
    assert workspace.report.decoders["gpu"] == (7 if workspace.gpu else 0)
    assert_decodes_to(read(source, range(len(FILES)), workspace), FILES)
    assert workspace.arena.size >= workspace.file_bytes


def test_raw_pixels_and_jpegs_overflow_together(workspace):
    images = [np.array(pillow_rgb(file)) if i % 2 else file for i, file in enumerate(FILES)]
    workspace.file_bytes = 1
    assert_decodes_to(read(MemorySource(images), range(len(FILES)), workspace), FILES)


@pytest.mark.parametrize("kind", ["bytes", "bytearray", "array", "path", "str", "range"])
def test_the_function_is_called_once_per_record(workspace, tmp_path, kind):
    paths, calls = write_files(tmp_path), []
    (archive := tmp_path / "all").write_bytes(b"".join(FILES))
    offsets = np.cumsum([0, *map(len, FILES)])

    def fetch(i):
        calls.append(i)
        return {
            "bytes": FILES[i],
            "bytearray": bytearray(FILES[i]),
            "array": np.frombuffer(FILES[i], np.uint8),
            "path": paths[i],
            "str": str(paths[i]),
            "range": (archive, offsets[i], len(FILES[i])),
        }[kind]

    indices, workspace.file_bytes = [7, 3, 0, 6, 3, 1, 2, 5], 1
    assert_decodes_to(read(CallableSource(fetch), indices, workspace), [FILES[i] for i in indices])
    assert sorted(calls) == sorted(set(indices))
    assert [sizes.tolist() for sizes in probe_sizes(CallableSource(fetch), 8, 2)] == [
        [side] * 8 for side in SIZE
    ]


def test_an_image_that_the_kernels_refuse_is_not_fetched_again(workspace):
    middle, calls = len(FILES[0]) // 2, []
    files = [FILES[1], FILES[0][:middle] + b"\xff\x00" * 8 + FILES[0][middle:]]  # no valid code
    source = CallableSource(lambda i: calls.append(i) or files[i])
    images = EncodedImages(source, np.arange(2), workspace, DecodeOptions(plain_pillow=True))
    assert_decodes_to(images, files)
    assert sorted(calls) == [0, 1]
    assert workspace.report.decoders["gpu"] == (1 if workspace.gpu else 0)


def test_dropping_a_failed_sample_does_not_fetch_the_others_again(workspace):
    calls, files = [], dict(enumerate(FILES[:3]))
    images = read(CallableSource(lambda i: calls.append(i) or files[i]), [0, 9, 2], workspace)
    assert images.problems == {
        1: Problem("unreadable", "cannot be fetched (KeyError: 9)", Fix("repair_fetch"))
    }
    assert_decodes_to(images.select(np.array([0, 2])), [FILES[0], FILES[2]])
    assert sorted(calls) == [0, 2, 9]


def test_slow_fetches_overlap(workspace):
    barrier = threading.Barrier(4, timeout=60)

    def fetch(i):
        barrier.wait()
        return FILES[i]

    assert not read(CallableSource(fetch), range(4), workspace).problems


class FetchedImages(rt.datasets.ImageFiles):
    """A dataset whose labels are its indices."""

    def __init__(self, folder, fetch):
        super().__init__(write_files(folder), range(len(FILES)))
        self.source = CallableSource(fetch, lambda i: f"key-{i}")

    def read(self, indices, workspace):
        return EncodedImages(self.source, indices, workspace, self.decode_options)


def raise_timeout(path):
    raise TimeoutError("no reply")


FAILURES = {
    "exception": (raise_timeout, r"cannot be fetched \(TimeoutError: no reply\)"),
    "missing file": (lambda path: f"{path}.gone", r"2\.jpg\.gone .*cannot be read"),
    "range of a missing file": (lambda path: (f"{path}.gone", 0, 9), "cannot be read"),
    "short range": (lambda path: (path, 5, len(FILES[2])), "at byte 5 .*its file ends before"),
    "range past the end": (lambda path: (path, 2**62, 9), "its file ends before"),
    "huge range": (lambda path: (path, 0, 2**40), "past the limit"),
    "empty range": (lambda path: (path, 3, 0), "is empty"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_fetch_obeys_on_error(tmp_path, device, name):
    fail, problem = FAILURES[name]

    def fetch(i):
        return fail(tmp_path / "2.jpg") if i == 2 else FILES[i]

    dataset = FetchedImages(tmp_path, fetch)
    ((images, labels),) = rt.DataLoader(dataset, 8, on_error="skip", device=device)
    assert labels.tolist() == [0, 1, 3, 4, 5, 6, 7]
    for image, label in zip(images, labels.tolist(), strict=True):
        assert_same(image, pillow_rgb(FILES[label]))
    with pytest.raises(rt.BadRecordError, match=f"key-2 .*{problem}.*on_error"):
        list(rt.DataLoader(dataset, 8, device=device))


@pytest.mark.parametrize(
    "result",
    [7, "a\0b", ("a", 1), ("a", -1, 2), ("a", 1.5, 2), ("a", 2**63, 1), np.zeros((2, 2, 3))],
    ids=repr,
)
def test_an_invalid_result_is_never_skipped(tmp_path, result):
    with pytest.raises(rt.ArgumentError, match="It must return bytes"):
        list(rt.DataLoader(FetchedImages(tmp_path, lambda i: result), 8, on_error="skip"))


def test_a_range_can_lie_in_data_that_was_appended_to_an_open_file(workspace, tmp_path):
    (path := tmp_path / "log").write_bytes(FILES[0])
    source = CallableSource(lambda i: (path, i * len(FILES[0]), len(FILES[i])))
    assert_decodes_to(read(source, [0], workspace), FILES[:1])
    with path.open("ab") as file:
        file.write(FILES[1])
    assert_decodes_to(read(source, [1], workspace), FILES[1:2])


def test_only_the_records_of_a_lost_copy_are_fetched_again(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_TORCH_CACHE", str(tmp_path / "cache"))
    for name in ("files", "packed"):
        (tmp_path / name).mkdir()
        paths = write_files(tmp_path / name)[:3]
    tar = shutil.make_archive(tmp_path / "shard", "tar", tmp_path / "packed", paths[1].name)
    with open(tar, "rb") as plain:
        (tmp_path / "shard.tar.gz").write_bytes(gzip.compress(plain.read()))
    files = rt.datasets.ImageFiles(write_files(tmp_path / "files")[:3])
    dataset = files + rt.datasets.WebDataset(tmp_path / "shard.tar.gz")
    shutil.rmtree(tmp_path / "cache")
    workspace.file_bytes = 1
    with counting_opens(tmp_path / "files") as opens:
        assert_decodes_to(dataset.read(np.arange(4), workspace), [*FILES[:3], FILES[1]])
    assert opens == {"0.jpg": 1, "1.jpg": 1, "2.jpg": 1}
