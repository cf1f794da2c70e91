"""DreamBooth and pix2pix, which both put two images in a dictionary."""

import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from PIL.ImageOps import exif_transpose
from torch.utils.data import Dataset
from torchvision import transforms

from tests.deferred.programs.common import SIGNED_LEVEL, Program, shuffled, tokenize


class SubjectAndClass(Dataset):
    def __init__(self, subject_paths, class_paths, size):
        self.sources = {
            "instance": (subject_paths, "a photo of sks insect"),
            "class": (class_paths, "a photo of an animal"),
        }
        self.image_transforms = transforms.Compose(
            [
                transforms.Resize(size, interpolation=transforms.InterpolationMode.BILINEAR),
                transforms.RandomCrop(size),
                transforms.ToTensor(),
                transforms.Normalize([0.5], [0.5]),
            ]
        )

    def __len__(self):
        return max(len(paths) for paths, _ in self.sources.values())

    def __getitem__(self, index):
        example = {}
        for kind, (paths, prompt) in self.sources.items():
            image = exif_transpose(Image.open(paths[index % len(paths)]))
            if image.mode != "RGB":
                image = image.convert("RGB")
            example[f"{kind}_images"] = self.image_transforms(image)
            example[f"{kind}_prompt_ids"] = tokenize([prompt])
        return example


def collate_with_prior(examples):
    kinds = ("instance", "class")
    pixels = torch.stack([example[f"{kind}_images"] for kind in kinds for example in examples])
    ids = [example[f"{kind}_prompt_ids"] for kind in kinds for example in examples]
    return {
        "input_ids": torch.cat(ids, dim=0),
        "pixel_values": pixels.to(memory_format=torch.contiguous_format).float(),
    }


def dreambooth(data):
    subject, others = sorted(data.folder.glob("bee/*")), sorted(data.folder.glob("[ac]*/*"))
    dataset = SubjectAndClass(subject, others, size=48)
    return shuffled(dataset, collate_fn=lambda examples: collate_with_prior(examples))


def crop_at(img, x, y, size):
    if max(img.size) <= size:
        return img
    return img.crop((x, y, x + size, y + size))


def mirror_if(img, flip):
    return img.transpose(Image.FLIP_LEFT_RIGHT) if flip else img


class AlignedPairs:
    """Splits each file into an input and a target, and augments both alike."""

    def __init__(self, folder, load_size, crop_size, output_channels):
        self.paths = sorted(map(str, Path(folder).iterdir()))
        self.load_size, self.crop_size = load_size, crop_size
        self.output_channels = output_channels

    def __len__(self):
        return len(self.paths)

    def transform_for(self, x, y, flip, channels):
        steps = [transforms.Grayscale(1)] if channels == 1 else []
        steps += [
            transforms.Resize([self.load_size] * 2, transforms.InterpolationMode.BICUBIC),
            transforms.Lambda(lambda img: crop_at(img, x, y, self.crop_size)),
            transforms.Lambda(lambda img: mirror_if(img, flip)),
            transforms.ToTensor(),
            transforms.Normalize((0.5,) * channels, (0.5,) * channels),
        ]
        return transforms.Compose(steps)

    def __getitem__(self, index):
        path = self.paths[index]
        both = Image.open(path).convert("RGB")
        w, h = both.size
        left, right = both.crop((0, 0, w // 2, h)), both.crop((w // 2, 0, w, h))
        slack = np.maximum(0, self.load_size - self.crop_size)
        params = random.randint(0, slack), random.randint(0, slack), random.random() > 0.5
        return {
            "A": self.transform_for(*params, channels=3)(left),
            "B": self.transform_for(*params, channels=self.output_channels)(right),
            "A_paths": path,
            "B_paths": path,
        }


def pix2pix(data):
    return shuffled(AlignedPairs(data.pairs, load_size=56, crop_size=48, output_channels=3))


def pix2pix_to_gray(data):
    return shuffled(AlignedPairs(data.pairs, load_size=56, crop_size=48, output_channels=1))


PROGRAMS = {
    "dreambooth": Program(dreambooth, SIGNED_LEVEL, picklable=False),
    "pix2pix": Program(pix2pix, SIGNED_LEVEL),
    "pix2pix-to-gray": Program(pix2pix_to_gray, SIGNED_LEVEL),
}
