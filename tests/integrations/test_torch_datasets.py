"""PyTorch datasets: which path they take, and that both paths match torch's loader."""

import gc
import itertools
import json
import logging
import pickle
import re
import shutil
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, io
from torchvision import transforms as v1
from torchvision.transforms import v2

import rocal_torch as rt
from rocal_torch import transforms as T
from rocal_torch._torchvision.leaf_datasets import LeafDataset
from tests.programs.repeating import Repeating
from tests.utils.loaders import contents, eventually, labels_of, our_threads, output_of, python
from tests.utils.torch_datasets import (
    RANDOM,
    STEADY,
    OwnItems,
    assert_same_batches,
    cifar,
    is_fast,
    numbered,
    through_both,
)

FLIPPED = v1.Compose([v1.RandomHorizontalFlip(1), STEADY])


class OwnClasses(datasets.ImageFolder):
    def find_classes(self, directory):
        return ["cat", "ant"], {"cat": 0, "ant": 5}


class Shifted(data.Subset):
    def __getitems__(self, indices):
        return super().__getitems__([0 for _ in indices])


class Counting(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(worker.id, 21, worker.num_workers) if worker else range(21))

    def __len__(self):
        return 21


def plain(folder, transform=STEADY, **options):
    return datasets.ImageFolder(folder, transform, **options)


def with_labels(dataset, label_of):
    dataset.samples = [[Path(path), label_of(label)] for path, label in dataset.samples]
    return dataset


FAST = {
    "subset": lambda f, _: data.Subset(
        data.Subset(plain(f), range(3, 30)), torch.tensor([9, -1, 0, 9])
    ),
    "column-of-indices": lambda f, _: data.Subset(plain(f), (torch.arange(37) % 3 == 0).nonzero()),
    "random-split": lambda f, _: data.random_split(plain(f), [0.7, 0.3])[1],
    "joined": lambda f, _: plain(f) + data.Subset(plain(f), [1, 2]),
    "joined-unlike": lambda f, root: data.ConcatDataset(
        [plain(f, FLIPPED), cifar(root), plain(f, target_transform=abs)]
    ),
    "joined-back-ends": lambda f, _: (
        plain(f, v2.Compose([v2.Resize((9, 9), 0), v2.PILToTensor()]))
        + plain(f, v2.Compose([v2.PILToTensor(), v2.Resize((9, 9), 0)]))
    ),
    "subclass-that-only-lists": lambda f, _: OwnClasses(f, STEADY),
    "dataset-folder": lambda f, _: datasets.DatasetFolder(
        f, datasets.folder.pil_loader, (".jpg",), STEADY
    ),
    "target-transform": lambda f, _: plain(
        f, target_transform=lambda k: {"hot": torch.eye(3)[k], "name": str(k)}
    ),
    "float-labels": lambda f, _: with_labels(plain(f), lambda k: k / 2),
    "array-labels": lambda f, _: with_labels(plain(f), lambda k: np.full(2, k, np.int16)),
    "wrapped": lambda f, _: datasets.wrap_dataset_for_transforms_v2(plain(f)),
    "our-transforms": lambda f, _: plain(
        f, v1.Compose([v1.Pad(1), T.Resize((9, 9)), v2.ToDtype(torch.float32)])
    ),
    "our-views": lambda f, _: plain(f, T.MultiView([T.CenterCrop(4), T.CenterCrop(6)])),
}
SLOW = {
    "own-getitem": (
        lambda f: OwnItems(f, STEADY),
        "OwnItems makes its samples with methods of its own",
    ),
    "own-loader": (
        lambda f: plain(f, v2.CenterCrop(9), loader=io.decode_image),
        "image loader of its own",
    ),
    "lambda": (
        lambda f: plain(f, v1.Compose([lambda image: image.reduce(2), STEADY])),
        "<lambda> is not torchvision's",
    ),
    "own-subset": (lambda f: Shifted(plain(f), range(9)), "Shifted is none of"),
    "one-slow-part": (lambda f: plain(f) + OwnItems(f, STEADY), "OwnItems"),
    "joined-with-ours": (
        lambda f: plain(f) + data.Subset(rt.datasets.ImageFolder(f, STEADY), [1]),
        "Join those with +",
    ),
    "tensors": (lambda _: data.TensorDataset(torch.arange(10)), "ImageFiles or FileList"),
    "a-list": (lambda _: [{"text": "a"}] * 9, "list is none of"),
}


@pytest.mark.parametrize("collate", [None, list])
@pytest.mark.parametrize("name", FAST)
def test_the_fast_path_gives_torchs_batches(name, collate, folder, tmp_path, device, caplog):
    dataset = FAST[name](folder, tmp_path)
    ours, theirs, explanation = through_both(
        dataset, 8, True, collate_fn=collate, ours={"device": device}
    )
    assert is_fast(explanation) and "no faster" not in caplog.text
    assert_same_batches(ours, theirs)


@pytest.mark.thorough
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", SLOW)
def test_all_else_is_deferred_and_gives_torchs_batches(name, workers, folder, caplog):
    make, reason = SLOW[name]
    ours, theirs, explanation = through_both(make(folder), 4, True, num_workers=workers, epochs=2)
    assert_same_batches(ours, theirs)
    assert "with deferred images" in explanation and not caplog.messages
    with pytest.raises(rt.ArgumentError, match=re.escape(reason)):
        iter(rt.DataLoader(make(folder), on_error="skip"))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_iterable_dataset_is_copied_to_the_device(workers, device):
    loaders = (
        rt.DataLoader(Counting(), 4, num_workers=workers, device=device),
        data.DataLoader(Counting(), 4, num_workers=workers),
    )
    ours, theirs = map(list, loaders)
    assert_same_batches(ours, theirs)
    assert {batch.device.type for batch in ours} == {device} and len(loaders[0]) == 6


def test_an_error_in_a_worker_is_raised_in_order_and_iteration_continues(device):
    dataset = data.Subset(
        [{"x": torch.full((99,), i), "name": "a"} for i in range(4)], [0, 1, 9, 3]
    )
    batches = iter(rt.DataLoader(dataset, num_workers=1, device=device))
    assert [next(batches)["x"].sum() for _ in range(2)] == [0, 99]
    with pytest.raises(IndexError):
        next(batches)
    assert [(batch["x"].device.type, batch["name"]) for batch in batches] == [(device, ["a"])]


def test_samples_that_stay_pil_images_use_torchs_workers(folder):
    ours, theirs, explanation = through_both(plain(folder, v1.CenterCrop(9)), 4, collate_fn=list)
    assert "the batch holds them as PIL images" in explanation
    assert_same_batches(ours, theirs)


class Eager:
    def __iter__(self):
        return iter(map(tuple, torch.randperm(36).view(-1, 4).tolist()))

    def __len__(self):
        raise NotImplementedError


ORDERS = {
    "in-order": lambda n: {},
    "shuffled": lambda n: {"shuffle": True, "drop_last": True},
    "persistent": lambda n: {"shuffle": True, "persistent_workers": True},
    "generator": lambda n: {"shuffle": True, "generator": torch.Generator().manual_seed(5)},
    "weighted": lambda n: {"sampler": data.WeightedRandomSampler(range(1, n + 1), 50)},
    "with-replacement": lambda n: {
        "sampler": data.RandomSampler(range(n), True, 99, torch.Generator().manual_seed(5))
    },
    "distributed": lambda n: {"sampler": data.DistributedSampler(range(n), 3, 1)},
    "batches": lambda n: {
        "batch_sampler": [[3, 1], (5,), np.array([0, 0, 9]), torch.tensor([8, 2])],
        "batch_size": 1,
    },
    "eager": lambda n: {"batch_sampler": Eager(), "batch_size": 1},
    "column": lambda n: {"sampler": data.SubsetRandomSampler(torch.arange(n)[:, None])},
    "unbatched": lambda n: {"batch_size": None, "shuffle": True},
}


def loader_with(order, dataset, kind=rt.DataLoader, **options):
    return kind(dataset, **{"batch_size": 5, "num_workers": 1} | ORDERS[order](37) | options)


@pytest.mark.thorough
@pytest.mark.parametrize("made_by", [datasets.ImageFolder, OwnItems])
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("order", ORDERS)
def test_the_order_and_the_programs_own_random_numbers_are_torchs(order, workers, made_by, folder):
    runs, workers = [], max(workers, order == "persistent")
    for kind in (rt.DataLoader, data.DataLoader):
        torch.manual_seed(3)
        loader = loader_with(
            order, numbered(folder, STEADY, made_by), kind, num_workers=int(workers)
        )
        runs.append([torch.rand(1)])
        for _ in range(3):
            batches = iter(loader)
            runs[-1] += [torch.rand(1), [batch for batch in batches], torch.rand(1)]  # noqa: C416
    assert_same_batches(*runs)


def test_random_parameters_differ_between_iterations_and_loaders_and_follow_torchs_seed(folder):
    def first(loader):
        return contents([next(iter(loader))])

    dataset = numbered(folder)
    one, other = (
        rt.DataLoader(dataset, 4),
        rt.DataLoader(dataset, 4, num_workers=1, persistent_workers=True),
    )
    torch.manual_seed(9)
    seen = [first(one), first(one), first(other), first(other), first(rt.DataLoader(dataset, 4))]
    assert len(set(map(str, seen))) == len(seen)
    torch.manual_seed(9)
    assert first(one) == seen[0]


@pytest.mark.parametrize("tells", [False, True])
def test_loaders_with_equal_generators_give_two_views_in_one_order(folder, tells):
    twins = [
        rt.DataLoader(numbered(folder), 8, True, generator=torch.Generator().manual_seed(0))
        for _ in "ab"
    ]
    for loader in twins * tells:
        loader.set_epoch(2)
    for (images, labels), (others, their_labels) in zip(*twins, strict=True):
        assert torch.equal(labels, their_labels) and not torch.equal(images, others)


@pytest.mark.parametrize("order", ["shuffled", "distributed"])
def test_no_epoch_repeats_in_a_run_or_in_the_next(folder, order):
    loader, passes = loader_with(order, numbered(folder)), []
    for epoch in (0, 1, 2, 0, 1, 2):
        loader.sampler.set_epoch(epoch)
        passes += [str(contents(loader)) for _ in range(3)]
    assert len(set(passes)) == len(passes)


def told(folder, numbers, torchs_seed=0, **options):
    torch.manual_seed(torchs_seed)
    loader = rt.DataLoader(numbered(folder), 8, True, **options)
    for epoch in numbers:
        batches = iter(loader)
        loader.set_epoch(epoch)
        yield contents(batches)


def test_with_a_seed_the_epoch_determines_the_batches(folder):
    unbroken = list(told(folder, [0, 1, 2, 0], seed=4))
    assert unbroken[0] != unbroken[1] != unbroken[2] and unbroken[3] == unbroken[0]
    assert list(told(folder, [2], torchs_seed=1, seed=4)) == [unbroken[2]]


def test_without_a_seed_set_epoch_keeps_torchs_order_but_repeats_no_epoch_in_a_new_run(folder):
    def orders(epochs):
        return [tuple(label for _, labels in epoch for label in labels) for epoch in epochs]

    unbroken = orders(told(folder, range(3), num_workers=1))
    torch.manual_seed(0)
    theirs = data.DataLoader(numbered(folder), 8, True, num_workers=1)
    assert unbroken == orders(contents(theirs) for _ in range(3))
    assert len({*unbroken, *orders(told(folder, [3, 4, 5], num_workers=1))}) == 6


@pytest.mark.thorough
def test_a_distributed_sampler_does_not_hide_torchs_seed(folder):
    program = """
import os, sys, torch, rocal_torch as rt
from torchvision import datasets, transforms as v1
dataset = datasets.ImageFolder(sys.argv[1], v1.Compose([v1.RandomResizedCrop(8), v1.PILToTensor()]))
for torchs_seed, seed in [(0, None), (0, None), (1, None), (0, 2), (1, 2)]:
    if not os.fork():  # each run of a sweep is a process of its own
        torch.manual_seed(torchs_seed)
        sampler = torch.utils.data.DistributedSampler(dataset, 1, 0)
        ((images, _),) = rt.DataLoader(dataset, 37, sampler=sampler, seed=seed)
        print(images.sum().item(), flush=True)
        os._exit(0)
    os.wait()
"""
    first, same, other, seeded, seeded_too = output_of(python("-c", program, folder)).split()
    assert first == same != other and seeded == seeded_too


@pytest.mark.parametrize("order", ["shuffled", "generator", "weighted", "distributed"])
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("steps", [2, None], ids=["in-mid-epoch", "between-epochs"])
def test_a_resumed_run_matches_an_uninterrupted_one(folder, order, workers, steps):
    """The new process seeds torch as the first did, so it could repeat the same epochs."""

    def started():
        torch.manual_seed(2)
        return loader_with(order, numbered(folder), num_workers=workers)

    def rest_of(loader, batches):
        return [(contents(one), torch.rand(1).item()) for one in (batches, loader, loader)]

    list(loader := started())
    list(itertools.islice(batches := iter(loader), steps))
    state = json.loads(json.dumps(loader.state_dict()))
    unbroken = rest_of(loader, batches if steps else loader)
    (again := started()).load_state_dict(state)
    assert rest_of(again, again) == unbroken


def test_a_generator_with_another_seed_is_left_alone(folder):
    list(loader := rt.DataLoader(numbered(folder), 8, True))
    state = loader.state_dict()
    before = torch.manual_seed(1).get_state()
    loader.load_state_dict(state)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [datasets.ImageFolder, OwnItems])
@pytest.mark.parametrize("order", [name for name in ORDERS if name != "unbatched"])
@pytest.mark.parametrize("epoch, tells", [(0, False), (1, False), (1, True)])
def test_a_state_resumes_in_mid_epoch(order, kind, epoch, tells, folder):
    dataset = numbered(folder, STEADY if kind is OwnItems else RANDOM, kind)
    loader = loader_with(order, dataset)
    for number in range(epoch + 1):
        if tells:
            loader.set_epoch(number)
        unbroken = [(batch, json.dumps(loader.state_dict())) for batch in loader]
    torch.manual_seed(77)
    for step in (0, 1):
        resumed = loader_with(order, dataset)
        resumed.load_state_dict(json.loads(unbroken[step][1]))
        assert resumed.state_dict() == json.loads(unbroken[step][1])
        if tells:
            resumed.set_epoch(epoch)
        assert contents(resumed) == contents(batch for batch, _ in unbroken[step + 1 :])


def test_a_state_from_an_epochs_last_batch(folder):
    def loaded():
        fresh = rt.DataLoader(numbered(folder), 8, True, seed=1)
        fresh.load_state_dict(state)
        return fresh

    loader = rt.DataLoader(numbered(folder), 8, True, seed=1)
    state = [loader.state_dict() for _ in loader][-1]
    assert contents(loaded()) == contents(loader)
    (chosen := loaded()).set_epoch(0)
    assert list(chosen) == [] and len(list(chosen)) == 5


def test_a_sampler_that_is_set_past_torchs_guard_is_obeyed(folder):
    loader = rt.DataLoader(numbered(folder), 4)
    object.__setattr__(loader, "batch_sampler", [[3, 1], [2]])
    assert labels_of(loader) == [3, 1, 2] and len(loader) == 2


@pytest.mark.parametrize("kind", [datasets.ImageFolder, OwnItems])
def test_a_subclass_may_use_the_names_of_our_arguments(folder, kind):
    def subclass_of(base):
        class Negating(base):
            def __init__(self, dataset):
                self.seed = "mine"
                super().__init__(dataset, 8)
                self.transform, self.device = torch.neg, "meta"

            def __iter__(self):
                return ([self.transform(x), y, self.seed] for x, y in super().__iter__())

        return Negating(numbered(folder, STEADY, kind))

    assert_same_batches(list(subclass_of(rt.DataLoader)), list(subclass_of(data.DataLoader)))


@pytest.mark.parametrize(
    "owner, name, patch",
    [
        (datasets.DatasetFolder, "__getitem__", lambda dataset, index: (index, index, index)),
        (datasets.folder, "pil_loader", lambda path: Image.new("RGB", (20, 20), "red")),
        (v1.CenterCrop, "forward", lambda crop, image: image.resize((3, 3))),
    ],
)
def test_what_a_program_patches_in_torchvision_is_respected(
    folder, monkeypatch, owner, name, patch
):
    monkeypatch.setattr(owner, name, patch)
    assert_same_batches(*through_both(plain(folder), 8)[:2])


def test_a_worker_init_function_runs_in_workers(folder, tmp_path):
    def flip(worker):
        worker.dataset.transform = FLIPPED

    def flipping(number):
        flip(data.get_worker_info())
        (tmp_path / str(number)).touch()

    ours = list(rt.DataLoader(plain(folder), 8, num_workers=2, worker_init_fn=flipping))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]
    assert_same_batches(ours, list(data.DataLoader(plain(folder, FLIPPED), 8)))
    for workers in (0, 1):  # without workers, torch does not call it either
        loader = rt.DataLoader(plain(folder), num_workers=workers, worker_init_fn=np.random.seed)
        assert is_fast(loader.explain()) == (not workers)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [datasets.ImageFolder, OwnItems])
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("method", ["__iter__", "_get_iterator"])
def test_a_subclass_may_keep_an_endless_iterator_and_renew_it(folder, kind, persistent, method):
    def run(base):
        class Endless(base):
            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
                self.iterator = getattr(super(), method)()

            def __len__(self):
                return len(self.batch_sampler.sampler)

            def __iter__(self):
                return (next(self.iterator) for _ in range(len(self)))

        dataset, generator = numbered(folder, STEADY, kind), torch.Generator().manual_seed(0)
        options = {"num_workers": 1, "persistent_workers": persistent}
        sampler = data.SubsetRandomSampler(range(37), generator)
        loader = Endless(dataset, 8, sampler=sampler, **options)
        epochs = [list(loader), list(loader)]
        dataset.transform = FLIPPED
        generator.manual_seed(1)
        loader.iterator = loader._get_iterator()
        return [*epochs, list(loader), list(loader)]

    assert_same_batches(run(rt.DataLoader), run(data.DataLoader))


def test_the_class_takes_a_type_as_torchs_does():
    class Numbers(rt.DataLoader[int]):
        pass

    assert list(Numbers([3, 4], None)) == [3, 4]


def test_any_error_costs_one_batch_and_is_raised_in_order(folder):
    def outcomes(kind):
        steps = v1.Compose([v1.RandomCrop(44), v1.CenterCrop(4), v1.ToTensor()])
        batches, seen = iter(kind(numbered(folder, steps), sampler=[*range(20), 99, "a", 21])), []
        while len(seen) < 99:
            try:
                seen.append(next(batches)[1].item())
            except StopIteration:
                return seen
            except (ValueError, IndexError, TypeError):
                seen.append(None)

    expected = outcomes(data.DataLoader)
    assert outcomes(rt.DataLoader) == expected and 2 < expected.count(None) < 15


def test_an_empty_batch_is_for_the_collate_function_to_judge(folder):
    batches = [[], [3, 1], [], [], [2], []]  # as Poisson sampling gives them
    ours, theirs, explanation = through_both(plain(folder), batch_sampler=batches, collate_fn=list)
    assert is_fast(explanation)
    assert_same_batches(ours, theirs)


def test_a_state_of_version_4_still_means_the_same(folder):
    """Users keep these in checkpoints, so neither the state nor what follows it may change."""
    state = {
        "version": 4,
        "data": "bc0f2b91c8be6d15-23ce92e9",
        "size": 37,
        "shuffle": True,
        "seed": 7,
        "epoch": 3,
        "position": 8,
        "sampler_ranks": 1,
        "sampler_batch_size": 4,
        "sampler_epoch": 3,
        "sampler_digest": 2561229794,
        "pass_seed": 9885232669137272683,
    }
    unused = (
        "grouped_run packed_durations packed_seconds packed_clips packed_ranks sampler_generator"
    )
    flips = v1.Compose([v1.CenterCrop(8), v1.RandomVerticalFlip(), v1.PILToTensor()])
    loader = rt.DataLoader(numbered(folder, flips), 4, True)
    loader.load_state_dict(state | dict.fromkeys(unused.split()))
    assert [(y.tolist(), x[:, 0, 0, 0].tolist()) for x, y in [*loader, next(iter(loader))]] == [
        ([3, 6, 7, 27], [64, 111, 28, 192]),
        ([9], [101]),
        ([25, 34, 22, 18], [175, 93, 179, 118]),
    ]


class LazilyRandom(data.Sampler):
    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return (int(self.draw(37)) for _ in range(37))

    def __len__(self):
        return 37


@pytest.mark.parametrize("draw", [np.random.randint, lambda count: torch.randint(count, ())])
def test_a_sampler_that_cannot_be_replayed_is_refused(folder, draw):
    loader = rt.DataLoader(numbered(folder), 4, sampler=LazilyRandom(draw))
    next(_running := iter(loader))
    with pytest.raises(rt.StateError, match="does not give the same indices"):
        loader.load_state_dict(loader.state_dict())


def test_other_states_are_refused(folder):
    loader = rt.DataLoader(data.Subset(numbered(folder), range(20)), 4, True)
    next(_running := iter(loader))
    with pytest.raises(rt.StateError, match="another dataset"):
        rt.DataLoader(data.Subset(numbered(folder), range(1, 21)), 4, True).load_state_dict(
            loader.state_dict()
        )
    with pytest.raises(rt.StateError, match="damaged"):
        loader.load_state_dict(loader.state_dict() | {"sampler_generator": "AAAA"})
    with pytest.raises(rt.StateError, match="damaged"):
        loader.load_state_dict(loader.state_dict() | {"generators": [7]})
    with pytest.raises(rt.StateError, match="Counting decides the order itself"):
        rt.DataLoader(Counting()).state_dict()


def test_changes_between_epochs_take_effect(folder, tmp_path):
    dataset, images = plain(folder, v1.Compose([v1.CenterCrop(9), v1.ToTensor()])), cifar(tmp_path)
    subset = data.Subset(dataset, list(range(9)))
    changes = [
        (lambda: setattr(dataset.transform.transforms[0], "size", (5, 5)), True),
        (lambda: setattr(dataset, "transform", v1.Compose([lambda image: image, STEADY])), False),
        (lambda: setattr(dataset, "transform", FLIPPED), True),
        (lambda: dataset.samples.reverse(), True),
        (lambda: subset.indices.append(30), True),
        (lambda: setattr(dataset, "target_transform", float), True),
        (lambda: setattr(subset, "dataset", images), True),
        (lambda: images.targets.__setitem__(3, 7), True),
        (lambda: images.data[:5].fill(3), True),
    ]
    loader = rt.DataLoader(subset, 4)
    for change, fast in changes:
        list(loader)
        change()
        assert_same_batches(list(loader), list(data.DataLoader(subset, 4)))
        assert is_fast(loader.explain()) == fast
    batches = iter(loader)
    images.transform = FLIPPED  # as Lightning's hooks do, after iter
    assert_same_batches(list(batches), list(data.DataLoader(subset, 4)))


def test_samples_that_are_lists_are_listed_again_only_after_a_change(folder):
    dataset = with_labels(plain(folder), int)
    loader = rt.DataLoader(dataset, 8)
    with mock.patch.object(
        LeafDataset, "paths_and_labels", autospec=True, side_effect=LeafDataset.paths_and_labels
    ) as listing:
        assert contents(loader) == contents(loader) and listing.call_count == 1
    dataset.samples[3][1] = 99
    assert_same_batches(list(loader), list(data.DataLoader(dataset, 8)))


def test_unusual_files_are_as_pillow_opens_them(tmp_path, monkeypatch):
    (tmp_path / "class").mkdir()
    ramp = np.arange(400).reshape(20, 20)
    Image.fromarray(ramp.astype(np.uint16)).save(tmp_path / "class/16-bit.png")
    Image.fromarray(ramp.astype(np.float32)).save(tmp_path / "class/float.tif")
    colors = Image.effect_noise((64, 64), 60).convert("RGB")
    for mode, ending in [
        ("CMYK", "jpg"),
        ("RGBA", "webp"),
        ("P", "png"),
        ("1", "bmp"),
        ("RGB", "jpeg"),
    ]:
        colors.convert(mode).save(path := tmp_path / f"class/{mode}.{ending}")
    path.write_bytes(path.read_bytes()[:-700])
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.chdir(tmp_path)
    ours, theirs, explanation = through_both(plain(".", v1.ToTensor()), 7, collate_fn=list)
    assert is_fast(explanation)
    assert_same_batches(ours, theirs)


def test_a_bad_file_is_named_and_iteration_continues_or_it_is_skipped(folder, tmp_path):
    dataset = numbered(shutil.copytree(folder, tmp_path / "images"))
    Path(dataset.samples[9][0]).write_bytes(b"no image")
    batches = iter(rt.DataLoader(dataset, 8))
    next(batches)
    with pytest.raises(rt.BadRecordError, match=dataset.samples[9][0]) as caught:
        next(batches)
    assert isinstance(caught.value, OSError)
    assert labels_of(batches) == list(range(16, 37))
    for options in ({}, {"collate_fn": lambda samples: data.default_collate(samples)}):
        loader = rt.DataLoader(dataset, 8, on_error="skip", **options)
        assert (
            labels_of(loader) == [i for i in range(37) if i != 9] and loader.stats()["skipped"] == 1
        )


def test_extra_arguments_work_on_the_fast_path(folder, device):
    options = {"transform": v2.CutMix(num_classes=3), "memory_format": torch.channels_last}
    images, labels = next(
        iter(rt.DataLoader(plain(folder), 8, True, device=device, prefetch_factor=2, **options))
    )
    assert images.is_contiguous(memory_format=torch.channels_last) and labels.device.type == device
    assert labels.shape == (8, 3) and labels.max(dim=1).values.min() < 1


@pytest.mark.parametrize(
    "make, options, message",
    [
        (plain, {"fields": ["names"]}, "fields= needs one of rocal_torch's datasets"),
        (plain, {"last_batch": "fill"}, "last_batch= needs one of"),
        (plain, {"decoder": "best"}, "decoder must be"),
        (
            lambda f: OwnItems(f, STEADY),
            {"on_error": "skip"},
            "on_error= needs the fast path, but OwnItems",
        ),
        (
            lambda f: plain(f, target_transform=abs),
            {"transform": T.OneHot(3)},
            "no target_transform",
        ),
        (lambda _: Counting(), {"seed": 1}, "Leave out seed"),
    ],
)
def test_extra_arguments_are_rejected_where_they_cannot_work(folder, make, options, message):
    with pytest.raises(rt.ArgumentError, match=message):
        next(iter(rt.DataLoader(make(folder), 8, **options)))


@pytest.mark.gpu
def test_a_collate_function_that_needs_the_cpu_is_told_the_fix(folder, caplog):
    def collate(samples):
        return np.stack([image.numpy() for image, _ in samples])

    with pytest.raises(TypeError), caplog.at_level(logging.WARNING):
        list(rt.DataLoader(plain(folder), 8, collate_fn=collate))
    assert 'device="cpu"' in caplog.text
    assert len(list(rt.DataLoader(plain(folder), 8, collate_fn=collate, device="cpu"))) == 5


@pytest.mark.parametrize("kind", [datasets.ImageFolder, OwnItems])
def test_it_pickles_and_a_dropped_one_leaves_nothing_behind(folder, kind, device):
    loader, threads = rt.DataLoader(numbered(folder, STEADY, kind), 4, device=device), our_threads()
    gc.disable()
    try:
        next(batches := iter(loader))
        assert (
            labels_of(pickle.loads(pickle.dumps(loader))) == list(range(37)) and len(batches) == 10
        )
        gone = weakref.ref(loader)
        del loader, batches
        assert gone() is None and eventually(lambda: our_threads() <= threads)
    finally:
        gc.enable()


@pytest.mark.thorough
def test_no_framework_is_imported():
    names = "{'torchvision', 'lightning', 'accelerate', 'timm'}"
    script = (
        f"import sys, rocal_torch as r; [*r.DataLoader([1])]; print({names} & {{*sys.modules}})"
    )
    assert output_of(python("-c", script)) == "set()\n"


def test_a_function_of_the_users_is_never_taken_for_a_frameworks(folder):
    def _load_state_dicts(loader):
        loader.load_state_dict({"version": 4})

    with pytest.raises(rt.StateError, match="damaged"):
        _load_state_dicts(rt.DataLoader(numbered(folder)))
