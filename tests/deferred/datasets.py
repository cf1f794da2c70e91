"""Datasets as people write them. They are at module level, so that spawned workers can get them."""

import io
import os
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, get_worker_info
from torchvision import transforms

RECIPE = transforms.Compose(
    [
        transforms.RandomResizedCrop(24),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.5, 0.4, 0.3), (0.2, 0.3, 0.4)),
    ]
)


def jpegs_in(folder):
    return sorted(str(path) for path in Path(folder).rglob("*") if path.is_file())


def from_path(path):
    return Image.open(path).convert("RGB")


def from_file(path):
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def from_bytes(path):
    with Image.open(io.BytesIO(Path(path).read_bytes())) as image:
        return image.convert("RGB")


class Photos(Dataset):
    def __init__(self, paths, transform=RECIPE, load=from_path):
        self.paths, self.transform, self.load, self.offset = paths, transform, load, 0

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(self.load(self.paths[index])), index + self.offset


class Stream(IterableDataset):
    """Each worker has a part of a different length, and shuffles opened images in a buffer."""

    def __init__(self, paths):
        self.paths = paths

    def __iter__(self):
        worker = get_worker_info()
        paths = self.paths if worker is None else self.paths[: 14 + 9 * worker.id]
        buffer = []
        for path in paths:
            buffer.append((from_path(path), os.path.basename(path)))
            while len(buffer) > 9 or (buffer and path == paths[-1]):
                image, name = buffer.pop(random.randrange(len(buffer)))
                yield {"image": RECIPE(image), "name": name, "noise": np.random.rand(2)}


def set_offset(worker):
    info = get_worker_info()
    assert type(info.dataset) is Photos
    info.dataset.offset = 1000 * (worker + 1) + int(torch.randint(99, ()))
