"""Random programs of recorded and unrecorded operations give what they give when run eagerly.

A program keeps all its values, so that a write through an alias shows in the result. Many of its
steps are invalid, and must then raise the same error either way.
"""

import copy
import os
import pickle
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as nnF
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms.v2 import functional as F2

from rocal_torch._deferred.tensors.canvases import LazyCanvases
from tests.deferred.comparing import assert_same
from tests.deferred.replaying import jpeg, opened, replayed
from tests.deferred.test_pillow_operations import OPERATIONS

FILES = [jpeg(24, 20), jpeg(24, 20, 1, mode="L"), jpeg(24, 20, 2, dpi=(9, 9), comment=b"hello")]
PROGRAMS = int(os.environ.get("ROCAL_TORCH_RANDOM_PROGRAMS", 40))  # for each seed


def set_pixel(image):
    image.load()[1, 2] = 200 if image.mode == "L" else (1, 2, 3)


def annotate(image):
    image.info["note"] = image.label = 5


ON_IMAGES = [
    *(
        lambda a, b, rng, operation=operation: operation(a, rng)
        for operation in OPERATIONS.values()
    ),
    lambda a, b, rng: a.copy(),
    lambda a, b, rng: copy.deepcopy(a),
    lambda a, b, rng: pickle.loads(pickle.dumps(a)),
    lambda a, b, rng: a.paste(b, (rng.randint(-5, 30), 3)),
    lambda a, b, rng: a.paste(b, (0, 0), b.convert("L")),
    lambda a, b, rng: a.paste(9, (2, 2, 8, rng.randint(0, 9))),
    lambda a, b, rng: Image.blend(a, b, 0.3),
    lambda a, b, rng: ImageDraw.Draw(a).line((0, 0, 9, 9), "red"),
    lambda a, b, rng: set_pixel(a),
    lambda a, b, rng: annotate(a),
    lambda a, b, rng: a.putpixel((0, 0), 7),
    lambda a, b, rng: a.thumbnail((10, 10)),
    lambda a, b, rng: a.draft("L", (6, 5)),
    lambda a, b, rng: a.load() and None,
    lambda a, b, rng: a.filter(ImageFilter.MedianFilter),
    lambda a, b, rng: a.convert("RGBA").convert("RGB"),
    lambda a, b, rng: a.split()[0],
    lambda a, b, rng: ImageOps.autocontrast(a, 5),
    lambda a, b, rng: ImageOps.exif_transpose(a, in_place=rng.random() < 0.5),
    lambda a, b, rng: ImageEnhance.Contrast(a).degenerate,
    lambda a, b, rng: Image.fromarray(np.array(a)[::-1]),
    lambda a, b, rng: a.crop((5, 5, rng.randint(4, 6), 9)).size,
    lambda a, b, rng: a.resize((rng.randint(0, 1), 2), rng.choice([2, 99])),
    lambda a, b, rng: (a.size, a.mode, a.format, dict(a.info), getattr(a, "label", None), a == b),
    lambda a, b, rng: (getattr(a, "layers", None), hasattr(a, "filename"), a.getextrema()),
    *[lambda a, b, rng: F.to_tensor(a.resize((12, 10)))] * 12,
    *[lambda a, b, rng: F.pil_to_tensor(a.resize((12, 10)))] * 6,
    *[lambda a, b, rng: F2.to_image(a.resize((12, 10)))] * 4,
]


def key(rng):
    parts = [
        0,
        -1,
        1,
        None,
        ...,
        slice(None),
        slice(None),
        slice(1, 7),
        slice(-5, None),
        slice(0, 9, 2),
    ]
    return tuple(rng.choices(parts, k=rng.randint(1, 3)))


def region(rng):
    return ..., slice(rng.randint(0, 3), 8), slice(2, rng.randint(3, 20))


def into_canvas(a, b):
    canvas = torch.zeros(2, 3, 11, 14, dtype=a.dtype)
    canvas[0, :, :10, :12] = a
    canvas[1][:, 1:, 2:] += b
    return canvas


def shared_with_numpy(a):
    array = a.numpy()
    array[..., 0] = 3
    return torch.from_numpy(array)


ON_TENSORS = [
    lambda a, b, rng: a[key(rng)],
    lambda a, b, rng: a[region(rng)],
    lambda a, b, rng: a[[0, 0]],
    lambda a, b, rng: a.permute(rng.sample(range(a.ndim), a.ndim)),
    lambda a, b, rng: a.transpose(-1, -2),
    lambda a, b, rng: a.unsqueeze(rng.randint(-2, 1)),
    lambda a, b, rng: a.squeeze(),
    lambda a, b, rng: a.squeeze(0),
    lambda a, b, rng: a.reshape(-1, *a.shape[-3:]),
    lambda a, b, rng: a.view(*a.shape, 1),
    lambda a, b, rng: a.flatten(),
    lambda a, b, rng: next(iter(a)),
    lambda a, b, rng: a.detach(),
    lambda a, b, rng: a.clone(),
    lambda a, b, rng: a.contiguous(),
    lambda a, b, rng: a.to(rng.choice([torch.float32, torch.float64])),
    lambda a, b, rng: a.to(
        memory_format=rng.choice([torch.contiguous_format, torch.channels_last])
    ),
    lambda a, b, rng: a.clamp(0, 200).byte(),
    lambda a, b, rng: copy.deepcopy(a),
    lambda a, b, rng: copy.copy(a),
    lambda a, b, rng: pickle.loads(pickle.dumps(a)),
    lambda a, b, rng: tv_tensors.Image(a),
    lambda a, b, rng: tv_tensors.wrap(b, like=a) if isinstance(a, tv_tensors.Image) else None,
    lambda a, b, rng: a.cumsum(0).as_subclass(type(a)).clone(),
    lambda a, b, rng: a * rng.choice([2, 0.5, np.float32(1.5), torch.tensor(3.0)]),
    lambda a, b, rng: 3 - a,
    lambda a, b, rng: a + b,
    lambda a, b, rng: a - torch.arange(3).view(3, 1, 1),
    lambda a, b, rng: torch.ones(3, 10, 12) * a,
    lambda a, b, rng: torch.ones(3, 10, 12).add_(a),
    lambda a, b, rng: a.mul_(rng.choice([2, 0.5])),
    lambda a, b, rng: a.add_(b.clone()),
    lambda a, b, rng: a.div_(4),
    lambda a, b, rng: a.clamp_(min=0.25),
    lambda a, b, rng: a.copy_(b.clone()) if a.dtype == b.dtype else None,
    lambda a, b, rng: a.zero_(),
    lambda a, b, rng: a.__setitem__(key(rng), rng.choice([1, 2.5, True, 300])),
    lambda a, b, rng: a.__setitem__(part := region(rng), b.to(a.dtype, copy=True)[part]),
    lambda a, b, rng: a.__setitem__(region(rng), torch.tensor([1, 2, 3]).view(3, 1, 1)),
    lambda a, b, rng: a.__setitem__(a > 0.5, 0),
    lambda a, b, rng: a.unsqueeze_(0),
    lambda a, b, rng: shared_with_numpy(a),
    lambda a, b, rng: a.flip(rng.choice([0, -1, -2])),
    lambda a, b, rng: a.roll(1, rng.choice([0, -1])),
    lambda a, b, rng: torch.stack([a, b, a], rng.choice([0, 0, 1])),
    lambda a, b, rng: torch.cat([a, b], rng.choice([0, 0, -1])),
    lambda a, b, rng: nnF.pad(a, (1, 0, 2, 1), value=4),
    lambda a, b, rng: into_canvas(a, b),
    lambda a, b, rng: F.normalize(a, [0.5], [0.25], inplace=rng.random() < 0.5),
    lambda a, b, rng: F2.horizontal_flip(a),
    lambda a, b, rng: F2.invert(a),
    lambda a, b, rng: F.to_pil_image(a.clamp(0, 1) if a.is_floating_point() else a),
    lambda a, b, rng: a.cumsum(-1),
    lambda a, b, rng: (tuple(a.shape), a.dtype, a.is_contiguous(), len(a), a.numel()),
    lambda a, b, rng: (a.max().item(), isinstance(a, tv_tensors.Image)),
]


def run(seed):
    rng = random.Random(seed)
    values = [opened(file) for file in rng.sample(FILES, 2)]
    for _ in range(rng.randint(5, 30)):
        images = [v for v in values if isinstance(v, Image.Image)]
        tensors = [v for v in values if isinstance(v, torch.Tensor)]
        pool, steps = (
            (tensors, ON_TENSORS) if tensors and rng.random() < 0.8 else (images, ON_IMAGES)
        )
        step, a, b = rng.choice(steps), rng.choice(pool[-4:]), rng.choice(pool)
        try:
            with LazyCanvases():
                values.append(step(a, b, random.Random(rng.random())))
        except Exception as error:
            values.append(type(error))
    return [F.pil_to_tensor(v) if isinstance(v, Image.Image) else v for v in values]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("first", range(0, 4_000_000, 1_000_000))
def test_random_programs_equal_eager_execution(first, workspace):
    opened_images = forced = 0
    for seed in range(first, first + PROGRAMS):
        actual, notes = replayed(lambda seed=seed: run(seed), workspace)
        assert_same(actual, run(seed), where=f"program {seed}")
        opened_images, forced = opened_images + notes.opened, forced + notes.forced.total()
    assert 0.2 * opened_images < forced < 0.9 * opened_images  # so both routes were taken
