"""The loaders of the jobs that run under a framework, and how those report their batches."""

import json
import zlib
from pathlib import Path

import torch
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1

import rocal_torch as rt

RANDOM = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])
STEADY = v1.Compose([v1.CenterCrop(8), v1.ToTensor()])


class OwnItems(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)


def numbered(kind, folder, transform):
    dataset = kind(folder, transform)
    dataset.samples = [(path, i) for i, (path, _) in enumerate(dataset.samples)]
    return dataset


def loader_of(kind, folder, shuffle=True, **options):
    """The 37 images in batches of 4, each with its index as its label. All add a last step."""
    options |= {"batch_size": 4, "shuffle": shuffle, "num_workers": 1}
    if kind == "workers":
        return rt.DataLoader(numbered(OwnItems, folder, STEADY), **options)
    options["transform"] = rt.transforms.CenterCrop(6)
    if kind == "torchvision":
        return rt.DataLoader(numbered(datasets.ImageFolder, folder, RANDOM), **options)
    ours = rt.datasets.ImageFiles(folder, range(37), RANDOM)
    return rt.DataLoader(data.Subset(ours, range(37)) if kind == "subset" else ours, **options)


def summary_of(images, labels):
    return {
        "labels": labels.tolist(),
        "side": images.shape[-1],
        "pixels": zlib.crc32(images.cpu().numpy().data),
    }


def report(output, run):
    """`run` takes a kind of loader, and returns lists of summaries by name."""
    results = {kind: run(kind) for kind in ("ours", "subset", "torchvision", "workers")}
    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
    Path(output, f"rank{rank}.json").write_text(json.dumps(results))
