"""MAE, MoCo v2, DINO and DINOv2. All but the first make several views of each image."""

import random
from functools import partial
from io import BytesIO

import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils.data import DistributedSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder, VisionDataset

from tests.deferred.programs.common import IMAGENET_LEVEL, MEAN, STD, Program, sampled, shuffled


def normalized():
    return transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def crop_and_flip(side, scale, interpolation=Image.BICUBIC):
    crop = transforms.RandomResizedCrop(side, scale=scale, interpolation=interpolation)
    return transforms.Compose([crop, transforms.RandomHorizontalFlip()])


def jitter_and_gray(saturation):
    jitter = transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, saturation, 0.1)], p=0.8)
    return transforms.Compose([jitter, transforms.RandomGrayscale(p=0.2)])


def on_first_of_one_rank(dataset):
    return sampled(dataset, DistributedSampler(dataset, num_replicas=1, rank=0), drop_last=True)


def mae(data):
    steps = [
        transforms.RandomResizedCrop(48, scale=(0.2, 1.0), interpolation=3),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return on_first_of_one_rank(ImageFolder(data.folder, transforms.Compose(steps)))


class QueryAndKey:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, x):
        return [self.transform(x), self.transform(x)]


class Blur:
    def __call__(self, x):
        return x.filter(ImageFilter.GaussianBlur(radius=random.uniform(0.1, 2.0)))


def moco(data):
    steps = [
        transforms.RandomResizedCrop(48, scale=(0.2, 1.0)),
        jitter_and_gray(saturation=0.4),
        transforms.RandomApply([Blur()], p=0.5),
        transforms.RandomHorizontalFlip(),
        normalized(),
    ]
    dataset = ImageFolder(data.folder, QueryAndKey(transforms.Compose(steps)))
    return shuffled(dataset, drop_last=True)


class SometimesBlur(Blur):
    def __init__(self, p):
        self.p = p

    def __call__(self, img):
        return super().__call__(img) if random.random() <= self.p else img


class SometimesSolarize:
    def __init__(self, p):
        self.p = p

    def __call__(self, img):
        return ImageOps.solarize(img) if random.random() < self.p else img


class MultiCrop:
    def __init__(self, local_crops):
        def view(side, scale, *effects):
            color = jitter_and_gray(saturation=0.2)
            return transforms.Compose([crop_and_flip(side, scale), color, *effects, normalized()])

        self.first = view(48, (0.4, 1.0), SometimesBlur(1.0))
        self.second = view(48, (0.4, 1.0), SometimesBlur(0.1), SometimesSolarize(0.2))
        self.local = view(32, (0.05, 0.4), SometimesBlur(0.5))
        self.local_crops = local_crops

    def __call__(self, image):
        crops = [self.first(image), self.second(image)]
        return crops + [self.local(image) for _ in range(self.local_crops)]


def dino(data):
    return on_first_of_one_rank(ImageFolder(data.folder, MultiCrop(local_crops=3)))


class EncodedFiles(VisionDataset):
    def __init__(self, root, **options):
        super().__init__(root, **options)
        self.entries = ImageFolder(root).samples

    def __len__(self):
        return len(self.entries)

    def get_image_data(self, index):
        with open(self.entries[index][0], "rb") as file:
            return file.read()

    def __getitem__(self, index):
        try:
            image = Image.open(BytesIO(self.get_image_data(index))).convert(mode="RGB")
        except Exception as error:
            raise RuntimeError(f"Sample {index} cannot be read.") from error
        return self.transforms(image, self.entries[index][1])


class TensorBlur(transforms.RandomApply):
    def __init__(self, p):
        super().__init__([transforms.GaussianBlur(kernel_size=9, sigma=(0.1, 2.0))], p=p)


class NamedCrops:
    def __init__(self, local_crops):
        def colors(*effects):
            return transforms.Compose([jitter_and_gray(saturation=0.2), *effects, normalized()])

        self.global_geometry = crop_and_flip(48, (0.32, 1.0))
        self.local_geometry = crop_and_flip(32, (0.05, 0.32))
        self.first = colors(TensorBlur(1.0))
        self.second = colors(TensorBlur(0.1), transforms.RandomSolarize(threshold=128, p=0.2))
        self.local = colors(TensorBlur(0.5))
        self.local_crops = local_crops

    def __call__(self, image):
        first = self.first(self.global_geometry(image))
        second = self.second(self.global_geometry(image))
        local = [self.local(self.local_geometry(image)) for _ in range(self.local_crops)]
        return {
            "global_crops": [first, second],
            "global_crops_teacher": [first, second],
            "local_crops": local,
            "offsets": (),
        }


def collate_crops_and_masks(samples, patches, dtype):
    def stack(key):
        views = range(len(samples[0][0][key]))
        return torch.stack([crops[key][view] for view in views for crops, _ in samples])

    global_crops, local_crops = stack("global_crops"), stack("local_crops")
    masks = torch.zeros(len(global_crops), patches, dtype=torch.bool)
    for row in random.sample(range(len(masks)), len(masks) // 2):
        masks[row, random.sample(range(patches), random.randint(1, patches // 2))] = True
    return {
        "collated_global_crops": global_crops.to(dtype),
        "collated_local_crops": local_crops.to(dtype),
        "collated_masks": masks,
        "mask_indices_list": masks.flatten().nonzero().flatten(),
        "upperbound": int(masks.sum()),
    }


def dinov2(data):
    dataset = EncodedFiles(
        data.folder, transform=NamedCrops(local_crops=2), target_transform=lambda _: ()
    )
    collate = partial(collate_crops_and_masks, patches=9, dtype=torch.half)
    return shuffled(dataset, collate_fn=collate, drop_last=True)


PROGRAMS = {
    "mae": Program(mae, IMAGENET_LEVEL),
    "moco": Program(moco, IMAGENET_LEVEL),
    "dino": Program(dino, IMAGENET_LEVEL),
    # Rounding to float16 can widen a level by 2**-9, which is its step between 2 and 4.
    "dinov2": Program(dinov2, IMAGENET_LEVEL + 2**-9, uses_tensor_ops=True, picklable=False),
}
