"""The loader around deferred execution: workers, structures, devices, errors and memory."""

import collections
import dataclasses
import gc
import json
import logging
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, ImageFile, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from torch.utils.data import default_collate
from torchvision import transforms
from torchvision.transforms import functional as F

import rocal_torch as rt
from rocal_torch._core.workspace import Workspace
from rocal_torch._deferred import recorder, self_check, shared_memory
from rocal_torch._deferred.sources import NOT_JPEG
from rocal_torch._loader.deferred.replayer import Replayer
from tests.deferred import datasets as D
from tests.deferred.comparing import assert_same, batches_of, notes_of, run_both, seed_everything
from tests.deferred.replaying import jpeg, opened, replayed, tensors_in
from tests.utils.toolchain import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
WORKERS = pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.thorough)])


@pytest.fixture(scope="module")
def paths(folder):
    return D.jpegs_in(folder)


def check(build, epochs=1, is_deferred=True, **options):
    loader, actual, expected = run_both(build, epochs, **options)
    assert_same(actual, expected)
    notes = notes_of(loader)
    assert not is_deferred or (notes.opened and not notes.forced), loader.explain()
    return loader, actual


def shuffled(dataset, **more):
    return lambda: {"dataset": dataset, "batch_size": 5, "shuffle": True, **more}


@WORKERS
@pytest.mark.parametrize("load", [D.from_path, D.from_file, D.from_bytes])
def test_images_from_paths_files_and_bytes(load, workers, paths):
    check(shuffled(D.Photos(paths, load=load)), 2, num_workers=workers)


@pytest.mark.thorough
@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_workers_of_every_kind_are_seeded_and_initialized_as_under_torch(context, paths):
    build = shuffled(D.Photos(paths), worker_init_fn=D.set_offset, persistent_workers=True)
    _, batches = check(build, 3, num_workers=2, multiprocessing_context=context)
    assert batches[0][1].min() >= 1000


@WORKERS
@pytest.mark.parametrize("batch_size", [None, 4])
def test_an_iterable_dataset(workers, batch_size, paths):
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    check(lambda: {"dataset": D.Stream(paths), "batch_size": batch_size}, 2, **options)


@pytest.mark.thorough
def test_leaving_persistent_workers_early_and_a_sampler_that_shares_the_loops_rng(paths):
    class Random:
        def __len__(self):
            return 12

        def __iter__(self):
            return (random.sample(range(len(paths)), 3) for _ in range(12))

    def run(loader_class):
        seed_everything()
        options = {"num_workers": 2, "persistent_workers": True}
        dataset = D.Photos(paths, transforms.Compose([transforms.Resize((9, 9)), F.to_tensor]))
        loader, seen = loader_class(dataset, batch_sampler=Random(), **options), []
        for stop in (1, 3, 2, 5, 1, 1, 99):
            for step, batch in enumerate(loader):
                seen.append((batch, random.random()))
                if step == stop:
                    break
        return seen

    assert_same(run(rt.DataLoader), run(torch.utils.data.DataLoader))


@pytest.mark.thorough
@pytest.mark.parametrize("in_order", [True, False])
def test_batches_that_wait_are_replayed_together(in_order, paths, monkeypatch):
    sizes, start = [], Replayer.start
    monkeypatch.setattr(Replayer, "uses_gpu", True)
    monkeypatch.setattr(Replayer, "start", lambda *a: sizes.append(len(a[1])) or start(*a))
    dataset = D.Photos(paths * 3, transforms.Compose([transforms.Resize((9, 9)), F.to_tensor]))
    loader = rt.DataLoader(dataset, 3, num_workers=3, prefetch_factor=4, in_order=in_order)
    batches = [time.sleep(0.02) or batch for batch in loader]
    assert max(sizes) > 1 and sum(sizes) == len(batches)
    if not in_order:
        batches.sort(key=lambda batch: batch[1][0])
    assert_same(batches, batches_of(torch.utils.data.DataLoader(dataset, 3)))


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, eq=False)
class Holder:
    images: object


class Forwarding:
    def __init__(self, items):
        self.items = items

    def __getattr__(self, name):
        return self.items[name]


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@dataclasses.dataclass(slots=True)
class Slotted:
    images: object


@dataclasses.dataclass(slots=True)
class Derived(Slotted):
    other: int = 0


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: Forwarding({"images": x}),
        lambda x: Attributes(images=x),
        lambda x: types.SimpleNamespace(images=x),
        Derived,
    ],
)
def test_no_lazy_tensor_reaches_the_loop_in_a_class_of_the_users(wrap, paths):
    loader = rt.DataLoader(D.Photos(paths), 2, collate_fn=lambda s: wrap(default_collate(s)[0]))
    assert type(next(iter(loader)).images) is torch.Tensor
    assert loader._engine.history.deferred_batches == 1


def test_a_cached_thumbnail_does_not_keep_the_full_size_pixels():
    def program():
        thumbnail = opened(jpeg(300, 200)).convert("RGB").resize((8, 8))
        np.array(thumbnail.rotate(9))
        gc.collect()
        full_size = [
            x for x in gc.get_objects() if type(x) is JpegImageFile and x.size == (300, 200)
        ]
        return F.to_tensor(thumbnail), [image for image in full_size if not image.tile]

    (tensor, decoded), _ = replayed(program, Workspace(torch.device("cpu")))
    assert not decoded
    assert_same(tensor, program()[0])


@pytest.mark.thorough
def test_hugging_faces_torch_format(paths):
    import datasets

    rows = datasets.Dataset.from_dict({"image": paths[:6]}).cast_column("image", datasets.Image())
    check(lambda: {"dataset": rows.with_format("torch"), "batch_size": 2, "collate_fn": list})


def with_everything(image):
    tensor = D.RECIPE(image)
    return {
        "views": Pair(tensor, [D.RECIPE(image), tensor]),
        "held": Holder(F.pil_to_tensor(image)),
        "ordered": collections.OrderedDict(size=image.size, text="a caption", nothing=None),
        "boxes": torch.rand(random.randrange(3), 4),
        "large": torch.rand(300, 300).t(),
        "mask": np.random.randint(0, 9, (4, 4)),
        "queue": collections.deque([D.RECIPE(image)]),
        "blank": Image.new("RGB", (3, 3), "red"),
    }


@WORKERS
def test_samples_of_any_structure(workers, paths):
    _, batches = check(
        shuffled(D.Photos(paths, with_everything), collate_fn=list), num_workers=workers
    )
    views = batches[0][0][0]["views"]
    assert views.left is views.right[1]


@WORKERS
def test_a_batch_of_pil_images_holds_real_ones(workers, paths):
    build = shuffled(D.Photos(paths, ImageOps.mirror), collate_fn=list)
    loader, _ = check(build, is_deferred=False, num_workers=workers)
    assert "since the batch holds them as PIL images" in loader.explain()


class Caching(D.Photos):
    """Keeps what `first` makes of each image, and changes it in place in each epoch."""

    def __init__(self, paths, first, change):
        super().__init__(paths)
        self.first, self.change, self.cache = first, change, {}

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = self.first(D.from_path(self.paths[index]))
        return self.change(self.cache[index])


def paint(image):
    image.paste(random.randrange(256), (0, 0, random.randint(1, 20), random.randint(1, 20)))
    return D.RECIPE(image)


@WORKERS
@pytest.mark.parametrize("first, change", [(ImageOps.flip, paint), (D.RECIPE, torch.Tensor.neg_)])
def test_cached_images_outlive_their_batch(first, change, workers, paths):
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    check(lambda: shuffled(Caching(paths, first, change))(), 4, **options)


@WORKERS
def test_a_file_may_be_deleted_once_it_is_open(workers, paths, tmp_path):
    def from_copy(path):
        copy = shutil.copy(path, tmp_path / f"{os.getpid()}.jpg")
        image = D.from_path(copy)
        os.remove(copy)
        return image

    check(shuffled(D.Photos(paths, load=from_copy)), num_workers=workers)


@pytest.fixture(scope="module")
def mixed_paths(paths, tmp_path_factory):
    """The second batch of four is all tiny PNG files, and the third has a CMYK JPEG."""
    folder = tmp_path_factory.mktemp("mixed")
    others = [str(folder / f"{i}.png") for i in range(4)] + [str(folder / "cmyk.jpg")]
    for path, other in zip(paths, others, strict=False):
        Image.open(path).resize((60, 50)).convert("CMYK" if other.endswith("jpg") else "P").save(
            other
        )
    return [*paths[:4], *others, *paths[4:7]]


@WORKERS
@pytest.mark.parametrize("collate", [default_collate, list])
def test_an_image_is_on_one_device_whoever_decoded_it(collate, workers, mixed_paths, device):
    build = lambda: {"dataset": D.Photos(mixed_paths), "batch_size": 4, "collate_fn": collate}  # noqa: E731
    ours = {"device": "cpu"} if device == "cpu" else {}
    loader, batches = check(build, ours=ours, num_workers=workers, pin_memory=device == "cuda")
    for tensor in tensors_in(batches):
        assert tensor.device.type == (device if tensor.ndim > 2 else "cpu")
        assert tensor.is_cuda or tensor.is_pinned() == (device == "cuda")
    lines = loader.explain().splitlines()
    assert lines[1:4] == [
        "7 of 12 images in 3 batches were deferred (58%)",
        f"  4 {NOT_JPEG}",
        "  1 are damaged or unusual JPEG files",
    ]


@pytest.mark.gpu
def test_an_image_that_began_on_the_cpu_stays_there(mixed_paths):
    _, batches = check(lambda: {"dataset": D.Photos(mixed_paths[4:]), "batch_size": 4})
    assert all(tensor.is_cpu for tensor in tensors_in(batches))


@pytest.mark.gpu
@WORKERS
def test_with_a_device_everything_goes_there(workers, paths):
    _, batches = check(shuffled(D.Photos(paths)), ours={"device": "cuda"}, num_workers=workers)
    assert all(tensor.is_cuda for tensor in tensors_in(batches))


@pytest.mark.gpu
def test_timms_prefetcher_reads_the_batches_on_its_own_stream(paths):
    from timm.data.loader import PrefetchLoader, fast_collate

    dataset = D.Photos(
        paths * 9, transforms.Compose([transforms.RandomResizedCrop(224), F.pil_to_tensor])
    )

    def run(loader_class):
        seed_everything()
        loader = loader_class(dataset, 8, num_workers=2, collate_fn=fast_collate, pin_memory=True)
        return [(images.cpu(), labels.cpu()) for images, labels in PrefetchLoader(loader)]

    assert_same(run(rt.DataLoader), run(torch.utils.data.DataLoader))


@pytest.fixture(scope="module")
def bad_paths(paths, tmp_path_factory):
    folder, whole = tmp_path_factory.mktemp("bad"), jpeg(90, 70)
    middle = len(whole) // 2
    files = {
        "truncated": whole[:middle],
        "truncated-progressive": jpeg(90, 70, progressive=True)[:middle],
        "second-header": whole[:middle] + b"\xff\xc0\x00\x02" + whole[middle:],
        "overwritten": whole[:middle] + b"\x55" * 300 + whole[middle + 300 :],
        "no-end-marker": whole[:-2],
        "empty": b"",
        "text": b"404 Not Found",
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)
    bad = [str(folder / name) for name in (*files, "missing", "")]
    return [path for pair in zip(paths, bad, strict=False) for path in pair]


class Retrying(D.Photos):
    def __getitem__(self, index):
        try:
            return *super().__getitem__(index), ""
        except OSError as error:
            return *super().__getitem__(random.randrange(0, len(self), 2)), repr(error)


@WORKERS
@pytest.mark.parametrize("loads_truncated", [False, True])
def test_the_programs_own_except_sees_decoding_errors(
    loads_truncated, workers, bad_paths, monkeypatch
):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", loads_truncated)
    _, batches = check(shuffled(Retrying(bad_paths)), num_workers=workers)
    errors = [error for batch in batches for error in batch[2] if error]
    assert len(errors) >= (4 if loads_truncated else 7)


@WORKERS
def test_an_error_loses_only_its_own_batch_as_under_torch(workers, bad_paths):
    def run(loader_class):
        seed_everything()
        batches, results = iter(loader_class(D.Photos(bad_paths), num_workers=workers)), []
        for _ in bad_paths:
            try:
                results.append(next(batches))
            except OSError as error:
                results.append((type(error), str(error).strip().splitlines()[-1]))
        return results

    assert_same(run(rt.DataLoader), run(torch.utils.data.DataLoader))


def test_pillows_pixel_limit_applies(paths, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Image.DecompressionBombError):
        batches_of(rt.DataLoader(D.Photos(paths), 8))


@pytest.mark.thorough
def test_a_killed_worker_raises_torchs_error(paths):
    batches = iter(rt.DataLoader(D.Photos(paths * 99), 4, num_workers=2))
    next(batches)
    with pytest.raises(RuntimeError, match="DataLoader worker"):
        os.kill(batches._workers[1].pid, signal.SIGKILL)
        list(batches)


def test_only_the_data_code_sees_lazy_images(paths):
    kinds = []

    def load(path):
        other = threading.Thread(target=lambda: kinds.append(type(D.from_path(path))))
        other.start(), other.join()
        return D.from_path(path)

    code = Image.open.__code__, F.to_tensor.__code__
    for _ in rt.DataLoader(D.Photos(paths[:4], load=load), 2):
        kinds.append(type(D.from_path(paths[0])))
        assert (Image.open.__code__, F.to_tensor.__code__) == code
    assert kinds == [Image.Image] * 6


def test_scripted_transforms_and_inner_loaders_get_real_values(paths):
    scripted = torch.jit.script(transforms.Normalize([0.5] * 3, [0.1] * 3))

    class Outer(D.Photos):
        def __getitem__(self, index):
            inner = next(iter(rt.DataLoader(D.Photos(paths[index:]), 2, device="cpu")))[0]
            return inner, scripted(super().__getitem__(index)[0])

    check(lambda: {"dataset": Outer(paths[:6]), "batch_size": 2}, is_deferred=False)


@WORKERS
def test_an_operation_that_the_library_has_changed_runs_in_the_library(
    workers, paths, monkeypatch, caplog
):
    monkeypatch.setattr(self_check, "verdicts", {})
    real = ImageOps._lut
    monkeypatch.setattr(ImageOps, "_lut", lambda image, lut: real(image, lut[::-1]))
    transform = transforms.Compose([lambda image: ImageOps.equalize(image), D.RECIPE])
    check(shuffled(D.Photos(paths, transform)), 2, is_deferred=False, num_workers=workers)
    assert caplog.text.count("ImageOps.equalize gives other pixels") == 1


def sometimes_reads(image):
    if image.width % 2:
        np.asarray(image)
    return D.RECIPE(image)


@WORKERS
def test_explain_names_the_line_that_needed_pixels_and_changes_nothing(workers, paths):
    seed_everything()
    loader = rt.DataLoader(D.Photos(paths, sometimes_reads), 20, True, num_workers=workers)
    odd = sum(Image.open(path).width % 2 for path in paths[:20])
    line = sometimes_reads.__code__.co_firstlineno + 2
    assert loader.explain().splitlines()[1:3] == [
        f"{20 - odd} of 20 images in 1 batch were deferred ({100 - 5 * odd}%)",
        f"  {odd} were decoded by the real library for {__file__}:{line}, `np.asarray(image)`",
    ]
    actual = batches_of(loader)
    seed_everything()
    assert_same(
        actual,
        batches_of(torch.utils.data.DataLoader(loader.dataset, 20, True, num_workers=workers)),
    )


def test_a_slow_program_is_announced_once_and_one_without_images_is_not(paths, caplog):
    batches_of(rt.DataLoader(list(range(9)), 2))
    batches_of(rt.DataLoader(D.Photos(paths), 9))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    transform = transforms.Compose([transforms.ElasticTransform(), D.RECIPE])
    batches_of(rt.DataLoader(D.Photos(paths[:4], transform), 2), 2)
    assert caplog.text.count("Photos is little or no faster") == 1
    assert "datasets.py" in caplog.text and "in torchvision.transforms" in caplog.text


@WORKERS
def test_resuming_in_mid_epoch(workers, paths):
    dataset = D.Photos(paths, transforms.Compose([transforms.Resize((9, 9)), F.to_tensor]))

    def new_loader():
        return rt.DataLoader(dataset, 4, True, num_workers=workers, seed=3)

    expected, loader = batches_of(new_loader(), 2), new_loader()
    batches = iter(loader)
    first = [next(batches) for _ in range(3)]
    state = json.loads(json.dumps(loader.state_dict()))
    (resumed := new_loader()).load_state_dict(state)
    assert_same(
        [b[0].cpu() for b in first + batches_of(resumed, 2)], [b[0].cpu() for b in expected]
    )


@pytest.mark.thorough
@pytest.mark.parametrize("shortage", ["no shared memory", "small slots", "a small budget"])
def test_a_shortage_of_memory_only_slows_it(shortage, paths, monkeypatch, caplog):
    def refuse(name):
        raise OSError("no space")

    if shortage == "no shared memory":
        monkeypatch.setattr(os, "memfd_create", refuse)
    elif shortage == "small slots":
        monkeypatch.setattr(shared_memory, "_SLOT_BYTES", 8192)
    else:
        monkeypatch.setattr(recorder, "MAX_BATCH_BYTES", 2 * os.path.getsize(paths[0]))
    loader, _ = check(shuffled(D.Photos(paths)), 2, num_workers=2)
    assert ("through pipes" in caplog.text) == (shortage == "no shared memory")
    assert ("MiB of their batch" in loader.explain()) == (shortage == "a small budget")


def shared_memory_of(process):
    """Returns the bytes in use of each of our anonymous files that the process has open."""
    sizes = []
    for link in Path(f"/proc/{process}/fd").iterdir():
        if "memfd:rocal_torch" in os.path.realpath(link):
            sizes.append(512 * link.stat().st_blocks)
    return sizes


@pytest.mark.thorough
def test_shared_memory_is_bounded_and_everything_ends_with_a_break(paths):
    gc.collect()
    before = shared_memory_of("self"), threading.active_count(), psutil.Process().children()
    largest = 4 * max(map(os.path.getsize, paths)) + 16384
    for step, _ in enumerate(rt.DataLoader(D.Photos(paths * 30), 4, num_workers=2)):
        if step == 200:
            assert 0 < max(shared_memory_of("self")) <= 2 * 4 * largest
            break
    deadline = time.monotonic() + 5  # torch's queues end their threads in their own time
    while threading.active_count() > before[1] and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (shared_memory_of("self"), psutil.Process().children()) == before[::2]
    assert threading.active_count() <= before[1]


ENDLESS = """
import signal, sys, rocal_torch as rt
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
from tests.deferred import datasets as D
for step, _ in enumerate(rt.DataLoader(D.Photos(D.jpegs_in(sys.argv[1]) * 9999), 4, num_workers=2)):
    if step == 9:
        print(flush=True)
"""


@pytest.mark.thorough
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_keeps_the_shared_memory_after_a_signal(number, folder):
    command = [sys.executable, "-c", ENDLESS, folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as program:
        program.stdout.readline()
        workers = psutil.Process(program.pid).children()
        assert len(workers) >= 2 and shared_memory_of(program.pid)
        (os.killpg if number == signal.SIGINT else os.kill)(program.pid, number)
        errors = program.communicate(timeout=60)[1].decode()  # the workers hold the pipes too
    assert ("KeyboardInterrupt" in errors) == (number == signal.SIGINT)
    assert program.returncode and "Exception ignored" not in errors, errors


@pytest.mark.gpu
def test_gpu_memory_stays_within_its_budget(tmp_path):
    for i in range(8):
        (tmp_path / f"{i}.jpg").write_bytes(jpeg(500, 375, i, quality=80))
    transform = transforms.Compose([transforms.RandomResizedCrop(224), *D.RECIPE.transforms[1:]])
    gc.collect(), torch.cuda.empty_cache(), torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    for _ in rt.DataLoader(D.Photos(D.jpegs_in(tmp_path) * 1600, transform), 256, num_workers=4):
        time.sleep(0.03)
    assert torch.cuda.max_memory_reserved() - before < 1.5e9
