"""The benchmark configurations for ImageNet training: RandomResizedCrop(224), flip, normalize.

A configuration is a function that takes the data folder and the settings, and returns an endless
iterator of batches on the device.
"""

import itertools
import operator
from dataclasses import dataclass
from functools import partial

import torch
from torch.utils.data import default_collate

import rocal_torch as rt

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Settings:
    device: str
    batch_size: int
    cores: int

    @property
    def dtype(self):
        return torch.float16 if self.device == "cuda" else torch.float32


def recipe(T, dtype, *convert):
    geometry = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    return T.Compose([*geometry, *convert, T.ToDtype(dtype, scale=True), T.Normalize(MEAN, STD)])


def rt_native(root, settings, decoder="auto"):
    dataset = rt.datasets.ImageFolder(root, recipe(rt.transforms, settings.dtype))
    return rt_batches(dataset, settings, decoder=decoder)


def rt_batches(dataset, settings, **options):
    loader = rt.DataLoader(
        dataset, settings.batch_size, True, drop_last=True, device=settings.device, **options
    )
    while True:
        for images, *_ in loader:
            yield images


class ListedFiles(rt.datasets.BytesDataset):
    def __init__(self, root, **options):
        super().__init__(**options)
        self.paths = list(rt.datasets.ImageFiles(root).paths)

    def __len__(self):
        return len(self.paths)

    def fetch(self, index):
        return self.paths[index], index % 1000


def rt_bytes_dataset(root, settings):
    return rt_batches(ListedFiles(root, transform=recipe(rt.transforms, settings.dtype)), settings)


def rt_cpu_decoder(root, settings):
    return rt_native(root, settings, decoder="cpu")


def torchvision_dataset(root, dtype, **options):
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    return ImageFolder(root, recipe(v2, dtype, v2.ToImage()), **options)


def rt_on_torchvision(root, settings, **options):
    """A torchvision program in which only the DataLoader is replaced."""
    dataset = torchvision_dataset(root, settings.dtype)
    torch_options = {"num_workers": settings.cores, "pin_memory": settings.device == "cuda"}
    torch_options |= {} if settings.device == "cuda" else {"device": "cpu"}
    loader = rt.DataLoader(
        dataset, settings.batch_size, True, drop_last=True, **torch_options, **options
    )
    while True:
        for images, labels in loader:
            labels.to(settings.device, non_blocking=True)
            yield images


def rt_with_collate_fn(root, settings):
    return rt_on_torchvision(root, settings, collate_fn=lambda samples: default_collate(samples))


def torch_batches(dataset, settings, **options):
    loader = torch.utils.data.DataLoader(
        dataset,
        settings.batch_size,
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=10**8),
        num_workers=settings.cores,
        pin_memory=settings.device == "cuda",
        **options,
    )
    to_device = operator.methodcaller("to", settings.device, non_blocking=True)
    for images, _ in loader:
        yield list(map(to_device, images)) if isinstance(images, list) else to_device(images)


def torch_stock(root, settings):
    dataset = torchvision_dataset(root, torch.float32)
    return (images.to(settings.dtype) for images in torch_batches(dataset, settings))


def torch_tuned(root, settings):
    """Uses torchvision's decoder and resizes in uint8. With a GPU, it normalizes there."""
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = recipe(v2, settings.dtype).transforms
    in_workers = 2 if settings.device == "cuda" else len(steps)
    dataset = ImageFolder(
        root, v2.Compose(steps[:in_workers]), loader=lambda p: decode_image(p, "RGB")
    )
    for images in torch_batches(dataset, settings):
        for step in steps[in_workers:]:
            images = step(images)
        yield images


def torchvision_gpu_decoder(root, settings):
    """Only decodes files that are already in memory, with no transforms and no batch tensor."""
    from torchvision.io import decode_jpeg, read_file

    paths = rt.datasets.ImageFolder(root).paths
    files = [read_file(paths[i]) for i in range(settings.batch_size)]
    return (decode_jpeg(files, "RGB", device="cuda") for _ in itertools.count())


def dali(root, settings, hardware_fraction=0.65):
    from nvidia.dali import fn, pipeline_def, types

    on_gpu = settings.device == "cuda"
    decoding = {"device": "mixed", "hw_decoder_load": hardware_fraction} if on_gpu else {}

    @pipeline_def(
        batch_size=settings.batch_size,
        num_threads=settings.cores,
        device_id=0 if on_gpu else None,
        prefetch_queue_depth=3,
    )
    def pipeline():
        files, _ = fn.readers.file(file_root=str(root), random_shuffle=True)
        images = fn.decoders.image_random_crop(files, random_area=[0.08, 1.0], **decoding)
        return fn.crop_mirror_normalize(
            fn.resize(images, size=[224, 224], antialias=True),
            dtype=types.FLOAT16 if on_gpu else types.FLOAT,
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            mirror=fn.random.coin_flip(),
        )

    return iter(pipeline().run, None)


# name: (the configuration, the package that it needs, whether it needs a GPU)
CONFIGURATIONS = {
    "rocal_torch": (rt_native, "rocal_torch", False),
    "rocal_torch-cpu-decoder": (rt_cpu_decoder, "rocal_torch", True),
    "rocal_torch-bytes-dataset": (rt_bytes_dataset, "rocal_torch", False),
    "rocal_torch-torchvision": (rt_on_torchvision, "torchvision", False),
    "rocal_torch-torchvision-collate": (rt_with_collate_fn, "torchvision", False),
    "torch-stock": (torch_stock, "torchvision", False),
    "torch-tuned": (torch_tuned, "torchvision", False),
    "torchvision-gpu-decode-only": (torchvision_gpu_decoder, "torchvision", True),
    "dali": (dali, "nvidia.dali", False),
    "dali-30%-hardware": (partial(dali, hardware_fraction=0.3), "nvidia.dali", True),
    "dali-100%-hardware": (partial(dali, hardware_fraction=1.0), "nvidia.dali", True),
}
