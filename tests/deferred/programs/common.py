"""A row of the table, and what several programs share."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import torch

from tests.deferred.programs.data import Data

BATCH_SIZE = 4
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP_MEAN, CLIP_STD = (0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)

# These are the sizes of one uint8 level after each kind of scaling, in the most stretched channel.
UINT8_LEVEL = 1.0
UNIT_LEVEL = 1 / 255
SIGNED_LEVEL = 2 / 255
IMAGENET_LEVEL = UNIT_LEVEL / min(STD)
CLIP_LEVEL = UNIT_LEVEL / min(CLIP_STD)


@dataclass(frozen=True)
class Program:
    """The data set-up of one training program.

    Args:
        build: Returns the keyword arguments for a DataLoader, except for `num_workers`.
        level: The size of one uint8 level in the units of the output.
        uses_tensor_ops: Whether torchvision's tensor kernels resample or change colors.
        picklable: Whether the arguments can be sent to a spawned worker.
        has_bad_files: Whether the program meets damaged files and catches their errors.
    """

    build: Callable[[Data], dict]
    level: float
    uses_tensor_ops: bool = False
    picklable: bool = True
    has_bad_files: bool = False


def shuffled(dataset, **more):
    return {"dataset": dataset, "batch_size": BATCH_SIZE, "shuffle": True, **more}


def sampled(dataset, sampler, **more):
    return {"dataset": dataset, "batch_size": BATCH_SIZE, "sampler": sampler, **more}


def in_order(dataset, **more):
    return {"dataset": dataset, "batch_size": BATCH_SIZE, **more}


def token_ids(text):
    return [1 + zlib.crc32(word.encode()) % 999 for word in text.split()]


def tokenize(texts, length=12):
    """Stands in for a tokenizer, and returns the ids as [len(texts), length], padded with zeros."""
    return torch.tensor([(token_ids(text) + [0] * length)[:length] for text in texts])
