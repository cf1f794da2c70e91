"""Compares rt.DataLoader with torch's loader on the data pipelines of real training scripts."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import datasets, models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import rocal_torch as rt
from tests.utils.coco_files import random_object, write_coco
from tests.utils.images import picture
from tests.utils.torch_datasets import (
    MEAN,
    STD,
    STEADY,
    CsvImages,
    assert_alike,
    assert_same_batches,
    cifar,
    imagenet,
    is_fast,
    through_both,
    traits_of,
)

pytestmark = pytest.mark.thorough


class Preset:
    """Wraps a Compose in a plain class, as torchvision's reference scripts do."""

    def __init__(self, module, steps):
        self.transforms = module.Compose(steps)

    def __call__(self, *sample):
        return self.transforms(*sample)


def classification(module, backend, steps, last=()):
    convert = v1.ConvertImageDtype(torch.float) if module is v1 else v2.ToDtype(torch.float, True)
    steps = [*steps, module.PILToTensor()] if backend == "pil" else [module.PILToTensor(), *steps]
    steps += [convert, module.Normalize(MEAN, STD), *last, *[v2.ToPureTensor()] * (module is v2)]
    return Preset(module, steps)


def training(module, backend, policy):
    smooth = {"interpolation": InterpolationMode.BILINEAR}
    steps = [module.RandomResizedCrop(24, **smooth, antialias=True), module.RandomHorizontalFlip()]
    steps.append(getattr(module, policy)(**smooth))
    return classification(module, backend, steps, [module.RandomErasing(0.1)])


def evaluation(module, backend):
    return classification(
        module, backend, [module.Resize(32, antialias=True), module.CenterCrop(24)]
    )


def from_timm(folder, is_training):
    timm = pytest.importorskip("timm.data")
    dataset = timm.create_dataset("", str(folder), is_training=is_training)
    dataset.transform = timm.create_transform(24, is_training)
    return dataset


def cifar_script(root, kind):
    steps = [v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), v1.ToTensor()]
    return cifar(root, kind, v1.Compose([*steps, v1.Normalize(MEAN, STD)]))


def in_folder(make):
    return lambda _, folder: datasets.ImageFolder(folder, make())


ONE_LEVEL = 1.001 / 255 / min(STD)
RANDOM_PIXELS = None

# name: (a function that builds the dataset, whether it takes the fast path, the pixel tolerance)
PROGRAMS = {
    "eval-v1": (in_folder(lambda: evaluation(v1, "pil").transforms), True, 0),
    "eval-v2": (in_folder(lambda: evaluation(v2, "pil").transforms), True, 0),
    "eval-v1-tensor": (in_folder(lambda: evaluation(v1, "tensor").transforms), True, ONE_LEVEL),
    "eval-v2-tensor": (in_folder(lambda: evaluation(v2, "tensor").transforms), True, ONE_LEVEL),
    "eval-hidden": (in_folder(lambda: evaluation(v1, "pil")), False, 0),
    "eval-weights": (in_folder(models.ResNet18_Weights.DEFAULT.transforms), True, 0),
    "train-ra": (
        in_folder(lambda: training(v1, "pil", "RandAugment").transforms),
        True,
        RANDOM_PIXELS,
    ),
    "train-ta-wide": (
        in_folder(lambda: training(v2, "pil", "TrivialAugmentWide").transforms),
        True,
        RANDOM_PIXELS,
    ),
    "train-augmix": (
        in_folder(lambda: training(v2, "tensor", "AugMix").transforms),
        True,
        RANDOM_PIXELS,
    ),
    "train-imagenet": (
        in_folder(lambda: training(v1, "tensor", "AutoAugment").transforms),
        True,
        RANDOM_PIXELS,
    ),
    "train-hidden": (in_folder(lambda: training(v2, "pil", "RandAugment")), False, 0),
    "imagenet": (imagenet, True, 0),
    "timm-eval": (lambda _, folder: from_timm(folder, False), False, 0),
    "timm-train": (lambda _, folder: from_timm(folder, True), False, 0),
    "cifar10-train": (lambda root, _: cifar_script(root, datasets.CIFAR10), True, RANDOM_PIXELS),
    "cifar100-test": (lambda root, _: cifar(root, datasets.CIFAR100), True, 0),
    "csv": (CsvImages, False, 0),
}


@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("name", PROGRAMS)
def test_classification_gets_the_same_batches_in_the_same_order(name, folder, tmp_path, device):
    make, fast, atol = PROGRAMS[name]
    options = {"shuffle": True, "num_workers": 2, "pin_memory": True}
    more = {"device": "cpu"} if device == "cpu" else {}
    ours, theirs, explanation = through_both(
        make(tmp_path, folder), 8, epochs=2, ours=more, **options
    )
    assert is_fast(explanation) == fast, explanation
    assert_same_batches(
        ours, theirs, atol or 0, lambda tensor: atol is not None or tensor.ndim == 1
    )
    if fast:
        assert [part.device.type for part in ours[0]] == [device, "cpu"]


@pytest.mark.parametrize("name", [name for name, row in PROGRAMS.items() if row[2] is None])
def test_random_pixels_are_equal_in_distribution(name, folder, tmp_path):
    one_image = data.Subset(PROGRAMS[name][0](tmp_path, folder), [5] * 600)
    ours, theirs, _ = through_both(one_image, 600)
    assert_alike(traits_of(ours[0][0]), traits_of(theirs[0][0]))


def test_mixing_in_the_collate_function(folder, device):
    mixing = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=3), v2.CutMix(num_classes=3)])

    def collate(samples):
        assert {(type(s), type(s[0]), type(s[1])) for s in samples} == {(tuple, torch.Tensor, int)}
        return mixing(*data.default_collate(samples))

    more = {"device": "cpu"} if device == "cpu" else {}
    ours, theirs, explanation = through_both(
        datasets.ImageFolder(folder, STEADY), 8, True, collate_fn=collate, ours=more
    )
    assert is_fast(explanation)
    assert_same_batches(ours, theirs, 1e-6)


def test_timms_create_loader_works_with_rt_dataloader(folder, monkeypatch):
    timm = pytest.importorskip("timm.data")

    def batches():
        torch.manual_seed(0)
        options = {"num_workers": 2, "device": torch.device("cpu"), "persistent_workers": True}
        loader = timm.create_loader(from_timm(folder, True), (3, 24, 24), 8, True, **options)
        return [batch for _ in range(2) for batch in loader]

    expected = batches()
    monkeypatch.setattr(torch.utils.data, "DataLoader", rt.DataLoader)
    assert_same_batches(batches(), expected)


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """A COCO dataset with out-of-bounds, empty, inverted and integer boxes, and unusual masks."""
    rng, scenes = np.random.default_rng(0), []
    for i in range(10):
        size = (int(rng.integers(60, 100)), int(rng.integers(50, 90)))
        scenes.append(
            (
                picture(*size, i),
                [random_object(rng, *size, category_id=k) for k in (7, 3, 7)[: 1 + i % 3]],
            )
        )
    width, height = scenes[1][0].size
    scenes[1][1][0]["bbox"] = [width - 20.5, 3, 20.75, 9]
    scenes[2][1][0]["bbox"] = [5.5, 3, 0, 9]
    scenes[4][1][0]["bbox"] = [30.5, 20, -9, 9]
    scenes[4][1][1]["segmentation"][0].append(5.0)
    scenes[3][1][0]["bbox"] = [5, 3, 40, 37]
    scenes[1][1][1] |= {
        "iscrowd": 1,
        "segmentation": {"size": [height, width], "counts": [500, 700, width * height - 1200]},
    }
    return write_coco(
        tmp_path_factory.mktemp("coco"), [*scenes, (picture(60, 50), [])], ending="jpg"
    )


def wrapped(coco, steps, keys=("boxes", "labels", "image_id", "masks"), count=10):
    pytest.importorskip("pycocotools")
    dataset = datasets.CocoDetection(*coco, transforms=steps and v2.Compose(steps))
    return data.Subset(datasets.wrap_dataset_for_transforms_v2(dataset, keys), range(count))


def unzipped(samples):
    return tuple(zip(*samples, strict=True))


TO_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float, scale=True)]
FOR_TRAINING = [
    *TO_FLOATS,
    v2.ConvertBoundingBoxFormat("XYXY"),
    v2.SanitizeBoundingBoxes(),
    v2.ToPureTensor(),
]
DETERMINISTIC_DETECTION = {
    "evaluation": [*TO_FLOATS, v2.ToPureTensor()],
    "hflip": [v2.RandomHorizontalFlip(1), *FOR_TRAINING],
    "multiscale": [v2.RandomShortestSize(71, 101), v2.RandomHorizontalFlip(1), *FOR_TRAINING],
    "exact-masks": [v2.Resize((64, 128), InterpolationMode.NEAREST_EXACT), *TO_FLOATS],
    "unsanitized-crop": [
        v2.CenterCrop((30, 51)),
        v2.Pad(3, {tv_tensors.Mask: 0, "others": 99}),
        *TO_FLOATS,
    ],
    "sanitized-crop": [v2.CenterCrop(30), v2.SanitizeBoundingBoxes(5, 40), v2.PILToTensor()],
    "clamped": [
        v2.ClampBoundingBoxes(),
        v2.RandomVerticalFlip(1),
        v2.RandomInvert(1),
        *FOR_TRAINING,
    ],
    "other-format": [v2.ConvertBoundingBoxFormat("XYWH"), v2.RandomHorizontalFlip(1), v2.ToImage()],
    "image-alone-at-last": [v2.ToImage(), v2.ToPureTensor(), v2.CenterCrop(20)],
    "rotated": [v2.RandomRotation((20, 20)), *TO_FLOATS],
    "unmoved": [v2.Pad(0), *TO_FLOATS],
    "resized-crop": [
        v2.RandomResizedCrop(64, (9, 9), (1, 1), InterpolationMode.NEAREST_EXACT),
        *TO_FLOATS,
    ],
    "twice-resized": [v2.Resize(120), v2.Resize(55), *TO_FLOATS],
    "twice-rotated": [
        v2.RandomRotation((20, 20)),
        v2.RandomAffine((5, 5), None, (1.25, 1.25)),
        *TO_FLOATS,
    ],
}


def assert_edges_within_a_pixel(actual, expected):
    def dilated(masks):
        return torch.nn.functional.max_pool2d(masks.float(), 3, 1, 1).bool()

    for first, second in [(actual, expected), (1 - actual, 1 - expected)]:
        assert (
            first.bool() & ~dilated(second)
        ).float().mean() < 1e-3  # very thin spikes may vanish


@pytest.mark.parametrize("name", DETERMINISTIC_DETECTION)
def test_detection_gets_the_same_targets(name, coco, device):
    dataset = wrapped(coco, DETERMINISTIC_DETECTION[name], "all")
    batches = data.BatchSampler(data.RandomSampler(dataset), 3, False)
    ours, theirs, explanation = through_both(
        dataset, batch_sampler=batches, collate_fn=unzipped, ours={"device": device}
    )
    assert is_fast(explanation), explanation
    for (_, targets), (_, expected_targets) in zip(ours, theirs, strict=True):
        for target, expected in zip(targets, expected_targets, strict=True):
            assert target["masks"].device.type == target["boxes"].device.type == device
            if name.startswith("twice"):
                assert_edges_within_a_pixel(target.pop("masks").cpu(), expected.pop("masks"))
    assert_same_batches(ours, theirs, 1e-3)


@pytest.mark.parametrize(
    "name, steps",
    [
        (
            "ssd",
            [
                v2.RandomPhotometricDistort(),
                v2.RandomZoomOut(defaultdict(lambda: (123, 117, 104), {tv_tensors.Mask: 0})),
                v2.RandomIoUCrop(),
            ],
        ),
        ("ssdlite", [v2.RandomIoUCrop()]),
        ("multiscale", [v2.RandomShortestSize(range(40, 81, 8), 100)]),
        ("lsj", [v2.ScaleJitter((64, 64), antialias=True), v2.RandomCrop(64, pad_if_needed=True)]),
    ],
)
def test_random_detection_presets_are_equal_in_distribution(name, steps, coco):
    dataset = data.Subset(
        wrapped(coco, [*steps, v2.RandomHorizontalFlip(), *FOR_TRAINING]), [5] * 300
    )
    *both, explanation = through_both(dataset, 300, collate_fn=unzipped)
    assert is_fast(explanation), explanation

    def traits(images, targets):
        rows = [
            [
                len(t["boxes"]),
                *t["boxes"].sum(0).round(decimals=1),
                t["labels"].sum(),
                t["masks"].sum(),
            ]
            for t in targets
        ]
        return [*traits_of(images), *np.array(rows).T]

    assert_alike(*(traits(*batches[0]) for batches in both))
    for image, target in zip(*both[0][0], strict=True):
        assert target["masks"].shape == (len(target["labels"]), *image.shape[1:])
        for (left, top, right, bottom), mask in zip(target["boxes"], target["masks"], strict=True):
            y, x = mask.nonzero().T
            assert ((x > left - 3) & (x < right + 3) & (y > top - 3) & (y < bottom + 3)).all()


def test_an_image_without_objects_and_the_default_target_keys(coco, device):
    dataset = wrapped(coco, TO_FLOATS, None, count=11)
    more = {"device": "cpu"} if device == "cpu" else {}
    ours, theirs, explanation = through_both(dataset, 4, collate_fn=unzipped, ours=more)
    assert is_fast(explanation) and ours[-1][1][-1] == {"image_id": 110}
    assert (ours[0][0][0].device.type, ours[0][1][0]["boxes"].device.type) == (device, "cpu")
    assert_same_batches(ours, theirs)


def test_plain_coco_detection_gives_copies_of_its_annotations(coco):
    def shifted(objects):
        for one in objects:
            one["bbox"][0] += 1
        return objects

    pytest.importorskip("pycocotools")
    dataset = datasets.CocoDetection(*coco, STEADY, shifted)
    ours, theirs, explanation = through_both(dataset, 4, num_workers=1, collate_fn=list, epochs=2)
    assert is_fast(explanation)
    assert_same_batches(ours, theirs)


@pytest.mark.parametrize(
    "steps, reason",
    [
        ([v2.Pad(1, 9)], "fills masks"),
        ([v2.RandomRotation((9, 9), expand=True)], "expand=True"),
        ([v2.RandomApply([v2.CenterCrop(30)], 1)], "change the targets"),
        (
            [v2.SanitizeBoundingBoxes(labels_getter=lambda sample: sample[1]["labels"])],
            "labels_getter",
        ),
        ([v2.ToImage(), v2.ConvertImageDtype()], "casts boxes"),
        ([Preset(v2, [v2.RandomHorizontalFlip(1)])], "Preset is not torchvision's own"),
    ],
)
def test_detection_that_cannot_be_translated_falls_back_correctly(coco, steps, reason):
    dataset = wrapped(coco, [*steps, v2.ToImage()])
    ours, theirs, explanation = through_both(dataset, 4, collate_fn=unzipped)
    assert "4 of 4 images in 1 batch were deferred" in explanation
    assert_same_batches(ours, theirs)
    with pytest.raises(rt.ArgumentError, match=reason):
        iter(rt.DataLoader(dataset, on_error="skip"))
