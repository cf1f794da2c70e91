"""open_clip, over a CSV file and over WebDataset shards."""

import io
import logging

import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms

from tests.deferred.programs.common import (
    BATCH_SIZE,
    CLIP_LEVEL,
    CLIP_MEAN,
    CLIP_STD,
    Program,
    shuffled,
    tokenize,
)

MAX_PIXELS = 25_000_000


class ConvertMode:
    def __call__(self, image):
        return image.convert("RGB") if isinstance(image, Image.Image) else image


class ToTensorIfNeeded(transforms.ToTensor):
    def __call__(self, image):
        if isinstance(image, torch.Tensor):
            return image
        return transforms.functional.to_tensor(image)


def preprocessing():
    """The image is resized before it is converted, so a gray file is resized as one channel."""
    bicubic = transforms.InterpolationMode.BICUBIC
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(48, scale=(0.9, 1.0), interpolation=bicubic),
            ConvertMode(),
            ToTensorIfNeeded(),
            transforms.Normalize(CLIP_MEAN, CLIP_STD),
        ]
    )


def tokenize_caption(text):
    return tokenize([str(text)])[0]


class CaptionTable(Dataset):
    def __init__(self, path, transform):
        import pandas as pd

        table = pd.read_csv(path, sep="\t")
        self.images, self.captions = table["filepath"].tolist(), table["title"].tolist()
        self.transform = transform

    def __len__(self):
        return len(self.captions)

    def __getitem__(self, index):
        image = self.transform(Image.open(str(self.images[index])))
        return image, tokenize_caption(self.captions[index])


def from_csv(data):
    return shuffled(CaptionTable(data.captions_csv, preprocessing()), drop_last=True)


def warn_and_skip(error):
    logging.getLogger(__name__).warning("Skipping a sample: %r", error)
    return True


def is_complete(sample):
    return "txt" in sample and "jpg" in sample


def decode_unless_huge(key, content):
    if not key.endswith("jpg"):
        return None
    with io.BytesIO(content) as stream:
        image = Image.open(stream)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"An image of {image.width}x{image.height} is too large.")
        image.load()
        return image.convert("RGB")


def pipeline(shards, decoder):
    import webdataset as wds

    dataset = wds.DataPipeline(
        wds.SimpleShardList([str(shard) for shard in shards]),
        wds.detshuffle(bufsize=2, initial=2, seed=0),
        wds.split_by_node,
        wds.split_by_worker,
        wds.tarfile_to_samples(handler=warn_and_skip),
        wds.shuffle(bufsize=8, initial=4, seed=1),
        wds.select(is_complete),
        wds.decode(decoder, handler=warn_and_skip),
        wds.rename(image="jpg;png;jpeg;webp", text="txt"),
        wds.map_dict(image=preprocessing(), text=tokenize_caption),
        wds.to_tuple("image", "text"),
        wds.batched(BATCH_SIZE, partial=False),
    )
    return {"dataset": dataset, "batch_size": None}


def from_shards(data):
    return pipeline(data.shards, decode_unless_huge)


def from_damaged_shards(data):
    return pipeline(data.damaged_shards, decode_unless_huge)


def from_shards_with_stock_decoder(data):
    return pipeline(data.shards, "pilrgb")


PROGRAMS = {
    "open-clip-csv": Program(from_csv, CLIP_LEVEL),
    "open-clip-webdataset": Program(from_shards, CLIP_LEVEL),
    "open-clip-webdataset-pilrgb": Program(from_shards_with_stock_decoder, CLIP_LEVEL),
    "open-clip-webdataset-bad-files": Program(from_damaged_shards, CLIP_LEVEL, has_bad_files=True),
}
