"""Launches each kernel on a GPU, with valid and with damaged files, for compute-sanitizer."""

import random
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms.functional import to_tensor

sys.path.insert(0, str(Path(__file__).parents[2]))

import rocal_torch as rt
from rocal_torch._core.specs.resampling import Filter
from rocal_torch._core.workspace import Workspace
from rocal_torch._runtime.gpu_queue import GpuQueue
from rocal_torch._self_check import trusted_kernels
from tests.decoders.test_pillow_parity import FILES
from tests.deferred import test_pillow_operations as pillow
from tests.deferred.replaying import opened, replayed
from tests.utils.images import damaged_copies, read
from tests.utils.multi_scan import SCRIPTS, rescanned

device = torch.device("cuda:0")
kernels = trusted_kernels(device)  # the self-check covers pixel ops, targets, audio and video
assert kernels
workspace = Workspace(device, GpuQueue(kernels, device))

files = [file for file, decoder in FILES.values() if decoder == "gpu"]
files += [rescanned(FILES["4:2:0"][0], script, 3) for script in SCRIPTS.values()]
files += [Path(path).read_bytes() for path in sys.argv[1:]]
read(files, workspace).resize(224, 224, Filter.BILINEAR).tensor()
read(files, workspace, scale_num=np.arange(len(files)) % 16 + 1).samples()


def every_deferred_operation():
    rng, images = random.Random(0), [opened(file) for file in pillow.FILES]
    return [
        to_tensor(apply(image, rng)) for apply in pillow.OPERATIONS.values() for image in images
    ]


replayed(every_deferred_operation, workspace)

damaged = []
for seed, file in enumerate(files):
    for copy in damaged_copies(file, 30, seed):
        with suppress(rt.BadRecordError):
            image = read([copy], Workspace(torch.device("cpu")))
            if image.widths[0] * image.heights[0] < 10**6:
                damaged.append(copy)
before = workspace.report.decoders["gpu"]
with suppress(rt.BadRecordError):  # raised only after the kernels have seen every file
    read(damaged, workspace).resize(40, 30, Filter.BICUBIC).tensor()
workspace.wait()
print("decoded", workspace.report.decoders["gpu"] - before, "of", len(damaged), "damaged files")
