"""Runs a module's scenarios on each rank, each in a new process group, and reports the outcomes."""

import json
import logging
import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import rocal_torch as rt

FOLDER, OUTPUT = sys.argv[1], Path(sys.argv[2])
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
CROP = rt.transforms.RandomResizedCrop(8)
_scenarios = []


def scenario(function):
    _scenarios.append(function)
    return function


def dataset(count=37, folder=FOLDER, **options):
    paths = rt.datasets.ImageFiles(folder).paths[:count]
    return rt.datasets.ImageFiles(paths, range(count), CROP, **options)


def summary(batches):
    """Each sample's label, and the sum of its pixels."""
    return [
        [label, pixels]
        for images, labels in batches
        for label, pixels in zip(labels.tolist(), images.sum((1, 2, 3)).tolist(), strict=True)
    ]


def run_all(new_groups=True):
    store, outcomes, lines = next(dist.rendezvous("env://"))[0], {}, []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("rocal_torch").addHandler(handler)
    for function in _scenarios:
        name = function.__name__
        if new_groups:
            own = dist.PrefixStore(name, store)
            dist.init_process_group(
                "gloo", store=own, rank=RANK, world_size=RANKS, timeout=timedelta(seconds=60)
            )
        torch.manual_seed(RANK)
        try:
            outcomes[name] = {"result": function()}
        except Exception as error:
            outcomes[name] = {"error": f"{type(error).__name__}: {error}"}
        outcomes[name]["log"], lines[:] = "\n".join(lines), []
        dist.barrier()
        if new_groups:
            dist.destroy_process_group()
    (OUTPUT / f"rank{RANK}.json").write_text(json.dumps(outcomes))
