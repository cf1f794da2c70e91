"""Programs on Hugging Face's datasets and image processors, none of which downloads anything."""

import json
import os
from functools import partial

import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset
from torchvision import transforms

from tests.deferred.programs.common import (
    CLIP_LEVEL,
    CLIP_MEAN,
    CLIP_STD,
    IMAGENET_LEVEL,
    MEAN,
    SIGNED_LEVEL,
    STD,
    Program,
    in_order,
    shuffled,
    token_ids,
    tokenize,
)
from tests.deferred.programs.data import CLASSES

IGNORED = -100


def read_parquet(data, streaming=False):
    """Reads the local files directly, so that nothing consults the Hub."""
    import datasets

    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(names=list(CLASSES)),
        text=datasets.Value("string"),
    )
    kind = datasets.IterableDataset if streaming else datasets.Dataset
    files = [str(path) for path in data.parquet]
    return kind.from_parquet(files, features=features, cache_dir=str(data.root / "datasets-cache"))


def clip_processor():
    from transformers import CLIPImageProcessor

    return CLIPImageProcessor(
        size={"shortest_edge": 48},
        crop_size={"height": 48, "width": 48},
        image_mean=CLIP_MEAN,
        image_std=CLIP_STD,
    )


def augmentation():
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(48),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


def add_pixel_values(examples, transform):
    examples["pixel_values"] = [transform(image.convert("RGB")) for image in examples["image"]]
    return examples


def collate_labeled(examples):
    return {
        "pixel_values": torch.stack([example["pixel_values"] for example in examples]),
        "labels": torch.tensor([example["label"] for example in examples]),
    }


def image_classification(data):
    dataset = read_parquet(data).shuffle(seed=42)
    dataset.set_transform(partial(add_pixel_values, transform=augmentation()))
    return shuffled(dataset, collate_fn=collate_labeled)


def augment_example(example, transform):
    return {"pixel_values": transform(example["image"].convert("RGB"))}


def streaming(data):
    dataset = read_parquet(data, streaming=True)
    # When it reads several shards at once, datasets sleeps for five seconds after each epoch.
    dataset = dataset.shuffle(seed=42, buffer_size=8, max_buffer_input_shards=1)
    augment = partial(augment_example, transform=augmentation())
    return in_order(dataset.map(augment, remove_columns=["image", "text"]))


def process_examples(examples, processor):
    inputs = processor([image.convert("RGB") for image in examples["image"]], return_tensors="pt")
    inputs["label"] = examples["label"]
    return inputs


def with_clip_processor(data):
    process = partial(process_examples, processor=clip_processor())
    return shuffled(read_parquet(data).with_transform(process), collate_fn=collate_labeled)


def with_vit_processor(data):
    from transformers import ViTImageProcessor

    processor = ViTImageProcessor(size={"height": 40, "width": 40})
    process = partial(process_examples, processor=processor)
    return shuffled(read_parquet(data).with_transform(process))


def text_to_image(data):
    steps = transforms.Compose(
        [
            transforms.Resize(48, interpolation=transforms.InterpolationMode.LANCZOS),
            transforms.RandomCrop(48),
            transforms.Lambda(lambda x: x),  # The original puts this in place of a disabled flip.
            transforms.ToTensor(),
            transforms.Normalize([0.5], [0.5]),
        ]
    )

    def preprocess(examples):
        images = [image.convert("RGB") for image in examples["image"]]
        examples["pixel_values"] = [steps(image) for image in images]
        examples["input_ids"] = tokenize(examples["text"])
        return examples

    def collate(examples):
        pixels = torch.stack([example["pixel_values"] for example in examples])
        return {
            "pixel_values": pixels.to(memory_format=torch.contiguous_format).float(),
            "input_ids": torch.stack([example["input_ids"] for example in examples]),
        }

    return shuffled(read_parquet(data).with_transform(preprocess), collate_fn=collate)


def pad_to_square(image, color):
    width, height = image.size
    if width == height:
        return image
    side = max(width, height)
    square = Image.new(image.mode, (side, side), color)
    square.paste(image, ((side - width) // 2, (side - height) // 2))
    return square


class Conversations(Dataset):
    """LLaVA's instruction data. A conversation without an image gets a tensor of zeros."""

    def __init__(self, path, image_folder, processor):
        with open(path) as file:
            self.entries = json.load(file)
        self.image_folder = image_folder
        self.processor = processor

    def __len__(self):
        return len(self.entries)

    def __getitem__(self, index):
        entry, processor = self.entries[index], self.processor
        if "image" in entry:
            image = Image.open(os.path.join(self.image_folder, entry["image"])).convert("RGB")
            image = pad_to_square(image, tuple(int(x * 255) for x in processor.image_mean))
            image = processor.preprocess(image, return_tensors="pt")["pixel_values"][0]
        else:
            image = torch.zeros(3, processor.crop_size["height"], processor.crop_size["width"])
        question, answer = map(token_ids, entry["conversations"])
        return {
            "input_ids": torch.tensor(question + answer),
            "labels": torch.tensor([IGNORED] * len(question) + answer),
            "image": image,
        }


class ConversationCollator:
    def __call__(self, instances):
        def padded(key, value):
            rows = [instance[key] for instance in instances]
            return pad_sequence(rows, batch_first=True, padding_value=value)

        input_ids = padded("input_ids", 0)
        images = [instance["image"] for instance in instances]
        if all(image is not None and image.shape == images[0].shape for image in images):
            images = torch.stack(images)
        return {
            "input_ids": input_ids,
            "labels": padded("labels", IGNORED),
            "attention_mask": input_ids.ne(0),
            "images": images,
        }


def llava(data):
    dataset = Conversations(data.conversations_json, data.folder, clip_processor())
    return shuffled(dataset, collate_fn=ConversationCollator())


PROGRAMS = {
    "hf-image-classification": Program(image_classification, IMAGENET_LEVEL),
    "hf-streaming": Program(streaming, IMAGENET_LEVEL),
    "hf-clip-processor": Program(with_clip_processor, CLIP_LEVEL, uses_tensor_ops=True),
    "hf-vit-processor": Program(with_vit_processor, SIGNED_LEVEL, uses_tensor_ops=True),
    "diffusers-text-to-image": Program(text_to_image, SIGNED_LEVEL, picklable=False),
    "llava": Program(llava, CLIP_LEVEL, uses_tensor_ops=True),
}
