"""A DDP job that logs each batch. Usage: IMAGES OUTPUT [--die-after N] [--resume STATE] ..."""

import argparse
import json
import os
import signal
import zlib
from pathlib import Path

import torch
import torch._dynamo  # DDP imports it, and after init_process_group that keeps the group for ever
import torch.distributed as dist

import rocal_torch as rt

parser = argparse.ArgumentParser()
parser.add_argument("images")
parser.add_argument("output", type=Path)
parser.add_argument("--die-after", type=int)
parser.add_argument("--resume", type=Path)
parser.add_argument("--split", choices=["seeded", "by-rank", "stale-listing"])
parser.add_argument("--rebuild", action="store_true")
args = parser.parse_args()

torch.manual_seed(int(os.environ["RANK"]))
dataset = rt.datasets.ImageFiles(args.images, range(37), rt.transforms.RandomResizedCrop(8))
dist.init_process_group("gloo")
rank = dist.get_rank()
del os.environ["RANK"]  # the process group has to be enough
if args.split == "stale-listing":
    paths = [dataset.paths[i] for i in range(37 - rank)]
    dataset = rt.datasets.ImageFiles(paths, transform=dataset.transform)
elif args.split:
    generator = torch.Generator().manual_seed(0 if args.split == "seeded" else rank)
    other, _ = torch.utils.data.random_split(dataset, [31, 6], torch.Generator().manual_seed(9))
    dataset, _ = torch.utils.data.random_split(dataset, [31, 6], generator)
    if rank == 0:
        next(iter(rt.DataLoader(other, 3, shuffle=True, on_error="skip")))
options = {"shuffle": True, "on_error": "skip", "fields": ("images", "labels", "padding")}
loader = rt.DataLoader(dataset, 3, **options)
if args.resume:
    loader.load_state_dict(json.loads(args.resume.read_text()))
if rank == 0:
    next(iter(loader))

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3 * 8 * 8, 1))
steps = 0
with open(args.output / f"rank{rank}", "w") as log:
    for epoch in range(loader.state_dict()["epoch"], 2):
        loader = rt.DataLoader(dataset, 3, **options) if args.rebuild else loader
        for images, labels, padding in loader:
            model(images.flatten(1).float()).sum().backward()
            entry = [epoch, labels[~padding].tolist(), zlib.crc32(images.numpy().tobytes())]
            print(json.dumps(entry), file=log, flush=True)
            if (steps := steps + 1) == args.die_after:
                (args.output / f"state{rank}").write_text(json.dumps(loader.state_dict()))
                dist.barrier()
                os.kill(os.getpid(), signal.SIGKILL)
dist.barrier()
del model  # or gloo's threads live on, and can abort the process while Python shuts down
dist.destroy_process_group()
