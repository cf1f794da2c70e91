"""PyTorch's ImageNet example, its dataset tutorial, and torchvision's classification reference."""

import os
from functools import partial

import torch
from torch.utils.data import Dataset, RandomSampler, default_collate
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image, read_image
from torchvision.transforms import InterpolationMode, v2

from tests.deferred.programs.common import (
    IMAGENET_LEVEL,
    MEAN,
    STD,
    UNIT_LEVEL,
    Program,
    in_order,
    sampled,
    shuffled,
)
from tests.deferred.programs.data import CLASSES


def imagenet_example(data):
    steps = [
        transforms.RandomResizedCrop(48),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return shuffled(ImageFolder(data.folder, transforms.Compose(steps)))


class TrainPreset:
    def __init__(self, crop_size, policy=None, backend="pil", use_v2=False):
        T = v2 if use_v2 else transforms
        bilinear = InterpolationMode.BILINEAR
        steps = [T.PILToTensor()] if backend == "tensor" else []
        steps.append(T.RandomResizedCrop(crop_size, interpolation=bilinear, antialias=True))
        steps.append(T.RandomHorizontalFlip(0.5))
        if policy == "ra":
            steps.append(T.RandAugment(magnitude=9, interpolation=bilinear))
        elif policy == "ta_wide":
            steps.append(T.TrivialAugmentWide(interpolation=bilinear))
        elif policy is not None:
            steps.append(T.AutoAugment(T.AutoAugmentPolicy(policy), interpolation=bilinear))
        if backend == "pil":
            steps.append(T.PILToTensor())
        steps += [
            T.ToDtype(torch.float, scale=True) if use_v2 else T.ConvertImageDtype(torch.float),
            T.Normalize(MEAN, STD),
            T.RandomErasing(p=0.4),
        ]
        if use_v2:
            steps.append(T.ToPureTensor())
        self.transforms = T.Compose(steps)

    def __call__(self, img):
        return self.transforms(img)


class EvalPreset:
    def __init__(self, crop_size, resize_size):
        self.transforms = transforms.Compose(
            [
                transforms.Resize(resize_size, antialias=True),
                transforms.CenterCrop(crop_size),
                transforms.PILToTensor(),
                transforms.ConvertImageDtype(torch.float),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def __call__(self, img):
        return self.transforms(img)


def reference_train(data, **options):
    dataset = ImageFolder(data.folder, TrainPreset(48, **options))
    return sampled(dataset, RandomSampler(dataset))


def reference_eval(data):
    return in_order(ImageFolder(data.folder, EvalPreset(48, 56)))


def collate_and_mix(batch, mix):
    return mix(*default_collate(batch))


def reference_mixup(data):
    mix = v2.RandomChoice(
        [
            v2.MixUp(alpha=0.8, num_classes=len(CLASSES)),
            v2.CutMix(alpha=1.0, num_classes=len(CLASSES)),
        ]
    )
    return reference_train(data, use_v2=True) | {"collate_fn": partial(collate_and_mix, mix=mix)}


class LabeledFiles(Dataset):
    def __init__(self, labels_file, directory, read, transform=None, target_transform=None):
        import pandas as pd

        self.table = pd.read_csv(labels_file)
        self.directory = directory
        self.read = read
        self.transform = transform
        self.target_transform = target_transform

    def __len__(self):
        return len(self.table)

    def __getitem__(self, index):
        path = os.path.join(self.directory, self.table.iloc[index, 0])
        # The tutorial imports the function by name, so it is looked up in this module.
        if self.read == "read_image":
            image = read_image(path, ImageReadMode.RGB)
        else:
            image = decode_image(path, mode="RGB")
        label = self.table.iloc[index, 1]
        if self.transform:
            image = self.transform(image)
        if self.target_transform:
            label = self.target_transform(label)
        return image, label


def one_hot(label):
    return torch.zeros(len(CLASSES)).scatter_(0, torch.tensor(label), value=1)


def tutorial_decode_image(data):
    steps = [
        v2.RandomResizedCrop((40, 40), antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
    ]
    dataset = LabeledFiles(data.labels_csv, data.folder, "decode_image", v2.Compose(steps), one_hot)
    return shuffled(dataset)


def tutorial_read_image(data):
    steps = [transforms.Resize((40, 48)), transforms.ConvertImageDtype(torch.float32)]
    dataset = LabeledFiles(data.labels_csv, data.folder, "read_image", transforms.Compose(steps))
    return shuffled(dataset)


PROGRAMS = {
    "imagenet-example": Program(imagenet_example, IMAGENET_LEVEL),
    "torchvision-classification": Program(
        partial(reference_train, policy="ta_wide"), IMAGENET_LEVEL
    ),
    "torchvision-classification-autoaugment": Program(
        partial(reference_train, policy="imagenet"), IMAGENET_LEVEL
    ),
    "torchvision-classification-v2": Program(
        partial(reference_train, policy="ra", use_v2=True), IMAGENET_LEVEL
    ),
    "torchvision-classification-tensor": Program(
        partial(reference_train, backend="tensor", use_v2=True),
        IMAGENET_LEVEL,
        uses_tensor_ops=True,
    ),
    "torchvision-classification-eval": Program(reference_eval, IMAGENET_LEVEL),
    "torchvision-mixup-cutmix": Program(reference_mixup, IMAGENET_LEVEL),
    "tutorial-decode-image": Program(tutorial_decode_image, UNIT_LEVEL, uses_tensor_ops=True),
    "tutorial-read-image": Program(tutorial_read_image, UNIT_LEVEL, uses_tensor_ops=True),
}
