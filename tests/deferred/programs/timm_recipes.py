"""timm's training and validation scripts, and DeiT, which builds on timm's transforms."""

import random
from functools import partial

import torch
from PIL import ImageFilter, ImageOps
from torch.utils.data import RandomSampler, Sampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from tests.deferred.programs.common import (
    BATCH_SIZE,
    IMAGENET_LEVEL,
    MEAN,
    STD,
    UINT8_LEVEL,
    Program,
    sampled,
)
from tests.deferred.programs.data import CLASSES

RAND_AUGMENT = "rand-m9-mstd0.5-inc1"
TRAINING = {"is_training": True, "interpolation": "random"}


def arguments_of_create_loader(folder, use_prefetcher, **options):
    """Lets timm build its loader, and returns the arguments that it gave to the DataLoader."""
    from timm.data import ImageDataset, create_loader

    loader = create_loader(
        ImageDataset(str(folder)),
        input_size=(3, 48, 48),
        batch_size=BATCH_SIZE,
        num_workers=0,
        device=torch.device("cpu"),
        use_prefetcher=use_prefetcher,
        **options,
    )
    if use_prefetcher:
        loader = loader.loader
    return {
        "dataset": loader.dataset,
        "batch_size": loader.batch_size,
        "shuffle": isinstance(loader.sampler, RandomSampler),
        "collate_fn": loader.collate_fn,
        "drop_last": loader.drop_last,
        "worker_init_fn": loader.worker_init_fn,
    }


def train(data):
    return arguments_of_create_loader(data.folder, True, auto_augment=RAND_AUGMENT, **TRAINING)


def validate(data):
    return arguments_of_create_loader(data.folder, True, interpolation="bicubic", crop_pct=0.9)


def without_prefetcher(data):
    erasing = {"re_prob": 0.5, "re_mode": "pixel"}
    return arguments_of_create_loader(
        data.folder, False, auto_augment=RAND_AUGMENT, **erasing, **TRAINING
    )


def with_color_jitter(data):
    return arguments_of_create_loader(data.folder, True, color_jitter=0.4, **TRAINING)


def with_bad_files(data):
    return arguments_of_create_loader(data.damaged_folder, False, **TRAINING)


def with_mixup(data, mode):
    from timm.data import FastCollateMixup

    mixup = FastCollateMixup(
        mixup_alpha=0.8, cutmix_alpha=1.0, prob=0.9, mode=mode, num_classes=len(CLASSES)
    )
    return arguments_of_create_loader(data.folder, True, collate_fn=mixup, **TRAINING)


class RepeatingSampler(Sampler):
    """Gives each chosen index three times in a row, so that a batch has several views of a file."""

    def __init__(self, dataset):
        self.length = len(dataset)
        self.epoch = 0

    def __len__(self):
        return self.length

    def __iter__(self):
        order = torch.randperm(self.length, generator=torch.Generator().manual_seed(self.epoch))
        return iter(order.repeat_interleave(3)[: self.length].tolist())

    def set_epoch(self, epoch):
        self.epoch = epoch


def deit(data):
    from timm.data import create_transform

    transform = create_transform(
        input_size=48,
        is_training=True,
        color_jitter=0.3,
        auto_augment=RAND_AUGMENT,
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        re_count=1,
    )
    dataset = ImageFolder(data.folder, transform)
    return sampled(dataset, RepeatingSampler(dataset), drop_last=True)


class Blur:
    def __call__(self, img):
        return img.filter(ImageFilter.GaussianBlur(radius=random.uniform(0.1, 2.0)))


class Solarize:
    def __call__(self, img):
        return ImageOps.solarize(img)


def deit_three_augment(data):
    steps = [
        transforms.Resize(48, interpolation=3),
        transforms.RandomCrop(48, padding=4, padding_mode="reflect"),
        transforms.RandomHorizontalFlip(),
        transforms.RandomChoice([transforms.Grayscale(3), Solarize(), Blur()]),
        transforms.ColorJitter(0.3, 0.3, 0.3),
        transforms.ToTensor(),
        transforms.Normalize(mean=torch.tensor(MEAN), std=torch.tensor(STD)),
    ]
    dataset = ImageFolder(data.folder, transforms.Compose(steps))
    return sampled(dataset, RepeatingSampler(dataset), drop_last=True)


PROGRAMS = {
    "timm-train": Program(train, UINT8_LEVEL),
    "timm-validate": Program(validate, UINT8_LEVEL),
    "timm-no-prefetcher": Program(without_prefetcher, IMAGENET_LEVEL),
    "timm-fast-collate": Program(with_color_jitter, UINT8_LEVEL),
    "timm-mixup-batch": Program(partial(with_mixup, mode="batch"), UINT8_LEVEL),
    "timm-mixup-pair": Program(partial(with_mixup, mode="pair"), UINT8_LEVEL),
    "timm-mixup-elem": Program(partial(with_mixup, mode="elem"), UINT8_LEVEL),
    "timm-bad-files": Program(with_bad_files, IMAGENET_LEVEL, has_bad_files=True),
    "deit": Program(deit, IMAGENET_LEVEL),
    "deit-three-augment": Program(deit_three_augment, IMAGENET_LEVEL),
}
