"""torchvision's segmentation reference, whose transforms take an image and its mask."""

import random

import numpy as np
import torch
from torchvision import transforms as T
from torchvision.datasets import VOCSegmentation
from torchvision.transforms import functional as F

from tests.deferred.programs.common import IMAGENET_LEVEL, MEAN, STD, Program, in_order, shuffled

IGNORED = 255


class RandomResize:
    def __init__(self, smallest, largest):
        self.smallest, self.largest = smallest, largest

    def __call__(self, image, mask):
        side = random.randint(self.smallest, self.largest)
        image = F.resize(image, side, antialias=True)
        return image, F.resize(mask, side, interpolation=T.InterpolationMode.NEAREST)


class RandomFlip:
    def __call__(self, image, mask):
        if random.random() < 0.5:
            return F.hflip(image), F.hflip(mask)
        return image, mask


class RandomPaddedCrop:
    def __init__(self, side):
        self.side = side

    def pad(self, image, fill):
        if min(image.size) >= self.side:
            return image
        right, bottom = (max(self.side - length, 0) for length in image.size)
        return F.pad(image, (0, 0, right, bottom), fill=fill)

    def __call__(self, image, mask):
        image, mask = self.pad(image, 0), self.pad(mask, IGNORED)
        window = T.RandomCrop.get_params(image, (self.side, self.side))
        return F.crop(image, *window), F.crop(mask, *window)


class SegmentationPreset:
    def __init__(self, *steps):
        self.steps = steps

    def __call__(self, image, mask):
        for step in self.steps:
            image, mask = step(image, mask)
        image = F.convert_image_dtype(F.pil_to_tensor(image), torch.float)
        mask = torch.as_tensor(np.array(mask), dtype=torch.int64)
        return F.normalize(image, mean=MEAN, std=STD), mask


def pad_and_stack(tensors, fill):
    largest = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    batch = tensors[0].new(len(tensors), *largest).fill_(fill)
    for tensor, slot in zip(tensors, batch, strict=True):
        slot[..., : tensor.shape[-2], : tensor.shape[-1]].copy_(tensor)
    return batch


def collate_padded(batch):
    images, masks = zip(*batch, strict=True)
    return pad_and_stack(images, 0), pad_and_stack(masks, IGNORED)


def reference_train(data):
    preset = SegmentationPreset(RandomResize(26, 104), RandomFlip(), RandomPaddedCrop(48))
    dataset = VOCSegmentation(data.voc, transforms=preset)
    return shuffled(dataset, collate_fn=collate_padded, drop_last=True)


def reference_eval(data):
    dataset = VOCSegmentation(data.voc, transforms=SegmentationPreset(RandomResize(32, 32)))
    return in_order(dataset, collate_fn=collate_padded)


PROGRAMS = {
    "torchvision-segmentation": Program(reference_train, IMAGENET_LEVEL),
    "torchvision-segmentation-eval": Program(reference_eval, IMAGENET_LEVEL),
}
