"""torchvision's detection reference, and DETR."""

import random
from functools import partial

import torch
import torchvision.transforms.functional as F
from torch.utils.data import BatchSampler, RandomSampler
from torchvision import transforms, tv_tensors
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.ops import box_convert
from torchvision.transforms import v2

from tests.deferred.programs.common import (
    BATCH_SIZE,
    IMAGENET_LEVEL,
    MEAN,
    STD,
    UNIT_LEVEL,
    Program,
)


class DetectionPreset:
    def __init__(self, policy, backend="pil"):
        steps = [v2.ToImage()] if backend == "tv_tensor" else []
        fill = {tv_tensors.Mask: 0, "others": (123, 117, 104)}
        if policy == "ssd":
            steps += [
                v2.RandomPhotometricDistort(),
                v2.RandomZoomOut(fill=fill, side_range=(1.0, 2.0)),
                v2.RandomIoUCrop(),
                v2.ScaleJitter((48, 48), scale_range=(0.7, 1.3), antialias=True),
            ]
        elif policy == "lsj":
            steps += [
                v2.ScaleJitter((64, 64), scale_range=(0.5, 2.0), antialias=True),
                v2.RandomCrop((64, 64), pad_if_needed=True, fill=fill),
            ]
        elif policy == "multiscale":
            steps.append(v2.RandomShortestSize((32, 40, 48), max_size=64, antialias=True))
        steps.append(v2.RandomHorizontalFlip(0.5))
        if backend == "pil":
            steps.append(v2.ToImage())
        steps += [
            v2.ToDtype(torch.float, scale=True),
            v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYXY),
            v2.SanitizeBoundingBoxes(),
            v2.ToPureTensor(),
        ]
        self.transforms = v2.Compose(steps)

    def __call__(self, img, target):
        return self.transforms(img, target)


def unzip(batch):
    return tuple(zip(*batch, strict=True))


def in_random_batches(dataset, collate_fn):
    batches = BatchSampler(RandomSampler(dataset), BATCH_SIZE, drop_last=True)
    return {"dataset": dataset, "batch_sampler": batches, "collate_fn": collate_fn}


def reference(data, policy, backend="pil", masks=False):
    dataset = CocoDetection(
        data.folder, data.coco_json, transforms=DetectionPreset(policy, backend)
    )
    keys = ["boxes", "labels", "image_id"] + (["masks"] if masks else [])
    return in_random_batches(wrap_dataset_for_transforms_v2(dataset, target_keys=keys), unzip)


class DetrCoco(CocoDetection):
    def __init__(self, folder, annotations, paired_transforms):
        super().__init__(folder, annotations)
        self.paired_transforms = paired_transforms

    def __getitem__(self, index):
        img, objects = super().__getitem__(index)
        w, h = img.size
        objects = [entry for entry in objects if not entry["iscrowd"]]
        boxes = torch.tensor([entry["bbox"] for entry in objects]).reshape(-1, 4)
        target = {
            "boxes": box_convert(boxes, "xywh", "xyxy"),
            "labels": torch.tensor([entry["category_id"] for entry in objects]),
            "image_id": torch.tensor([self.ids[index]]),
            "orig_size": torch.tensor([h, w]),
            "size": torch.tensor([h, w]),
        }
        return self.paired_transforms(img, target)


class Chain:
    def __init__(self, *steps):
        self.steps = steps

    def __call__(self, img, target):
        for step in self.steps:
            img, target = step(img, target)
        return img, target


class Either:
    def __init__(self, first, second):
        self.first, self.second = first, second

    def __call__(self, img, target):
        return (self.first if random.random() < 0.5 else self.second)(img, target)


class RandomMirror:
    def __call__(self, img, target):
        if random.random() >= 0.5:
            return img, target
        w, _ = img.size
        left, top, right, bottom = target["boxes"].unbind(1)
        boxes = torch.stack([w - right, top, w - left, bottom], dim=1)
        return F.hflip(img), target | {"boxes": boxes}


class RandomShortSide:
    def __init__(self, sizes, max_size=None):
        self.sizes, self.max_size = sizes, max_size

    def __call__(self, img, target):
        w, h = img.size
        scale = random.choice(self.sizes) / min(w, h)
        if self.max_size is not None:
            scale = min(scale, self.max_size / max(w, h))
        size = [round(h * scale), round(w * scale)]
        resized = F.resize(img, size)
        ratios = [new / old for new, old in zip(resized.size, img.size, strict=True)]
        boxes = target["boxes"] * torch.tensor(ratios * 2)
        return resized, target | {"boxes": boxes, "size": torch.tensor(size)}


class RandomWindow:
    def __init__(self, smallest, largest):
        self.smallest, self.largest = smallest, largest

    def __call__(self, img, target):
        w = random.randint(self.smallest, min(img.width, self.largest))
        h = random.randint(self.smallest, min(img.height, self.largest))
        top, left, h, w = transforms.RandomCrop.get_params(img, [h, w])
        boxes = target["boxes"] - torch.tensor([left, top] * 2)
        boxes = boxes.clamp(min=0).minimum(torch.tensor([w, h] * 2))
        keep = (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
        kept = {"boxes": boxes[keep], "labels": target["labels"][keep]}
        return F.crop(img, top, left, h, w), target | kept | {"size": torch.tensor([h, w])}


class ToNormalizedTensor:
    def __call__(self, img, target):
        img = F.normalize(F.to_tensor(img), mean=MEAN, std=STD)
        h, w = img.shape[-2:]
        boxes = box_convert(target["boxes"], "xyxy", "cxcywh") / torch.tensor([w, h] * 2)
        return img, target | {"boxes": boxes}


class NestedTensor:
    """A padded batch and the mask of its padding. As in DETR, it is an ordinary class."""

    def __init__(self, tensors, mask):
        self.tensors = tensors
        self.mask = mask

    def to(self, device):
        return NestedTensor(self.tensors.to(device), self.mask.to(device))


def collate_nested(batch):
    images, targets = unzip(batch)
    if images[0].ndim != 3:
        raise ValueError("Each image must be [C, H, W].")
    c, h, w = (max(sizes) for sizes in zip(*(list(img.shape) for img in images), strict=True))
    dtype, device = images[0].dtype, images[0].device
    canvas = torch.zeros((len(images), c, h, w), dtype=dtype, device=device)
    mask = torch.ones((len(images), h, w), dtype=torch.bool, device=device)
    for img, slot, padding in zip(images, canvas, mask, strict=True):
        slot[: img.shape[0], : img.shape[1], : img.shape[2]].copy_(img)
        padding[: img.shape[1], : img.shape[2]] = False
    return NestedTensor(canvas, mask), targets


def detr(data):
    to_scale = RandomShortSide([32, 36, 40, 44, 48], max_size=64)
    zoomed = Chain(RandomShortSide([50, 60, 70]), RandomWindow(38, 60), to_scale)
    steps = Chain(RandomMirror(), Either(to_scale, zoomed), ToNormalizedTensor())
    return in_random_batches(DetrCoco(data.folder, data.coco_json, steps), collate_nested)


PROGRAMS = {
    "torchvision-detection": Program(partial(reference, policy="hflip"), UNIT_LEVEL),
    "torchvision-detection-ssd": Program(partial(reference, policy="ssd"), UNIT_LEVEL),
    "torchvision-detection-lsj-masks": Program(
        partial(reference, policy="lsj", masks=True), UNIT_LEVEL
    ),
    "torchvision-detection-tensor": Program(
        partial(reference, policy="multiscale", backend="tv_tensor"),
        UNIT_LEVEL,
        uses_tensor_ops=True,
    ),
    "detr": Program(detr, IMAGENET_LEVEL),
}
