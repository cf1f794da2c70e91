"""torchvision's and torch's operations on lazy tensors give what they give on real ones."""

import random

import pytest
import torch
import torch.nn.functional as nnF
from torch.utils.data import default_collate
from torchvision import io, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as F1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F2

from rocal_torch._deferred import self_check
from rocal_torch._deferred.tensors.canvases import LazyCanvases
from tests.deferred.comparing import assert_same, seed_everything
from tests.deferred.replaying import jpeg, opened, replayed, tensors_in

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
FILES = [
    jpeg(97, 61),
    jpeg(43, 120, 1),
    jpeg(64, 64, 2, mode="L"),
    jpeg(75, 50, 3, progressive=True),
]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FLOAT = v2.ToDtype(torch.float32, scale=True)


def decoded(file, mode="RGB"):
    return io.decode_image(
        torch.frombuffer(bytearray(file), dtype=torch.uint8), io.ImageReadMode[mode]
    )


def then(*steps):
    return v1.Compose(steps)


def cut_out(image, value):
    image[:, 3:20, 5:-7] = value
    return image


# A name, the largest difference in the result's units, and a function of a uint8 tensor.
ON_ONE_IMAGE = [
    ("decode", 0, lambda x: x),
    ("normalize-v1", 0, then(v1.ConvertImageDtype(torch.float32), v1.Normalize(MEAN, STD))),
    ("normalize-v2-in-place", 0, then(FLOAT, v2.Normalize(MEAN, STD, inplace=True))),
    ("half", 0, then(v2.ToDtype(torch.float16, scale=True), v2.Normalize(MEAN, STD))),
    (
        "resized-crops-of-whole-rows-and-columns",
        0,
        lambda x: [
            F2.resized_crop(x, top, left, height, width, [20, 30])
            for top, height in ((0, x.shape[1]), (3, 20), (5, 1), (-2, 9))
            for left, width in ((0, x.shape[2]), (4, 30), (7, 1))
        ],
    ),
    ("bfloat16", 0, lambda x: (x / 127.5 - 1).to(torch.bfloat16)),
    (
        "by-hand",
        0,
        lambda x: (
            (x.float() / 255 - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD).view(3, 1, 1)
        ),
    ),
    ("random-gain", 0, lambda x: (1 - x.double() * random.random()).abs().clamp(max=99).long()),
    (
        "crops-and-flips",
        0,
        then(v2.RandomCrop(40), v1.RandomHorizontalFlip(1), FLOAT, v2.RandomVerticalFlip(1)),
    ),
    ("crop-outside", 0, lambda x: F2.crop(x, -3, 20, 50, 90)),
    (
        "pad",
        0,
        then(
            v2.Pad(3, fill=(1, 2, 3)),
            v1.Pad([1, 2], padding_mode="reflect"),
            v2.Pad(4, padding_mode="edge"),
        ),
    ),
    ("pad-floats", 0, then(FLOAT, v2.Normalize(MEAN, STD), lambda x: nnF.pad(x, (0, 5, 2, 0)))),
    ("pad-floats-in-torchvision", 0, then(FLOAT, v1.Pad(2), v2.RandomCrop(50, 9))),
    ("erase", 0, then(FLOAT, v2.RandomErasing(1), v1.RandomErasing(1, value="random"))),
    ("cut-out-then-resize", 0, lambda x: F2.resize(cut_out(x, 99), [20, 20], Mode.NEAREST)),
    ("noise", 0, lambda x: (y := x.float()) + torch.randn_like(y) * 3),
    ("channels-last", 0, lambda x: x.permute(1, 2, 0).float()),
    ("one-channel", 0, lambda x: x[1].float()),
    (
        "pointwise",
        0,
        then(
            v2.RandomInvert(1),
            v1.RandomSolarize(99, 1),
            v2.RandomPosterize(3, 1),
            v2.ColorJitter(0.5),
        ),
    ),
    ("gamma", 1e-6, lambda x: F1.adjust_gamma(FLOAT(x), 0.7)),
    ("channel-order", 0, v2.RandomChannelPermutation()),
    ("back-to-pillow", 0, then(FLOAT, v1.ToPILImage(), v1.Resize(20), v1.ToTensor())),
    *[
        (f"resize-v2-{mode.value}", 0, v2.RandomResizedCrop((33, 70), interpolation=mode))
        for mode in (Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC)
    ],
    ("resize-v2-aliased", 1, v2.Resize(25, antialias=False)),
    ("resize-v1", 1, v1.Resize((25, 90), antialias=True)),
    ("resize-floats", 1.001 / 255, then(FLOAT, v1.Resize((25, 90), antialias=True))),
    ("contrast", 1, v2.ColorJitter(contrast=0.9)),
    ("saturation", 1, v2.ColorJitter(saturation=0.9)),
    ("hue", 1, v2.ColorJitter(hue=0.4)),
    ("sharpness", 1, v2.RandomAdjustSharpness(1.8, 1)),
    ("autocontrast", 1, v2.RandomAutocontrast(1)),
    ("equalize", 0, v2.RandomEqualize(1)),
    ("gray", 1, lambda x: [F2.rgb_to_grayscale(x, 3), F2.rgb_to_grayscale(x).repeat(3, 1, 1)]),
    ("blur-v1", 1, v1.GaussianBlur(7)),
    ("blur-v2", 1, v2.GaussianBlur((5, 9))),
    ("rotate", 1, v2.RandomRotation(60, Mode.BILINEAR, fill=(9, 99, 199))),
    ("affine", 1, v2.RandomAffine(20, (0.1, 0.2), (0.7, 1.2), 9, Mode.BILINEAR, center=[9, 20])),
]


@pytest.fixture(autouse=True)
def no_verdicts():
    self_check.verdicts.clear()
    yield
    assert all(self_check.verdicts.values()), self_check.verdicts


def assert_deferred_and_close(program, workspace, atol):
    seed_everything()
    actual, notes = replayed(program, workspace)
    seed_everything()
    assert_same(actual, expected := program(), atol)
    assert notes.opened and not notes.forced and not notes.declined
    return actual, expected


@pytest.mark.parametrize("atol, function", [pytest.param(*r[1:], id=r[0]) for r in ON_ONE_IMAGE])
def test_an_operation_on_one_image(atol, function, workspace):
    def program():
        inputs = [image for file in FILES for image in (decoded(file), decoded(file)[:, 1:, 2:])]
        results = [function(image) for image in [*inputs, decoded(FILES[0]).contiguous()]]
        # Noise follows the memory order, so this compares that too.
        return results, [
            torch.rand_like(image, dtype=torch.float32) for image in tensors_in(results)
        ]

    assert_deferred_and_close(program, workspace, atol)


def test_tv_tensors_keep_their_types(workspace):
    transform = v2.Compose(
        [v2.ToImage(), v2.RandomResizedCrop(30), v2.RandomHorizontalFlip(1), FLOAT]
    )

    def program():
        image = opened(FILES[0])
        boxes = tv_tensors.BoundingBoxes([[9, 9, 60, 50]], format="XYXY", canvas_size=(61, 97))
        image, boxes = transform(image, boxes)
        assert isinstance(image, tv_tensors.Image) and not isinstance(image + 1, tv_tensors.Image)
        return image, boxes, image.clone(), image + 1, v2.ToPureTensor()(image)

    assert_deferred_and_close(program, workspace, 0)


def test_inference_mode_changes_nothing(workspace):
    transform = v2.Compose([v2.ToImage(), v2.Resize((20, 30)), FLOAT, v2.Normalize(MEAN, STD)])

    @torch.inference_mode()
    def program():
        return default_collate([transform(decoded(FILES[0])), transform(opened(FILES[1]))])

    assert_deferred_and_close(program, workspace, 0)


def test_a_gray_file_keeps_its_one_channel(workspace):
    def program():
        return decoded(FILES[2], "UNCHANGED"), v1.Normalize([0.5], [0.2])(
            F1.to_tensor(opened(FILES[2]))
        )

    assert_deferred_and_close(program, workspace, 0)


def padded(images, new):
    canvas = new((len(images), 3, 130, 100))
    for image, slot in zip(images, canvas, strict=True):
        slot[:, : image.shape[1], : image.shape[2]].copy_(image)
    return canvas


def same_size(images):
    return [image[:, :40, :40] for image in images]


def mixed(transform, images):
    return transform(
        *default_collate(list(zip(same_size(images), range(len(images)), strict=True)))
    )


ON_A_BATCH = {
    "stack-and-cast": lambda xs: (
        torch.stack(same_size(xs)).to(memory_format=torch.contiguous_format).half()
    ),
    "channels-last": lambda xs: torch.stack(same_size(xs)).contiguous(
        memory_format=torch.channels_last
    ),
    "cat": lambda xs: torch.cat([x[None] for x in same_size(xs)] + [torch.ones(2, 3, 40, 40)]),
    "cat-channels": lambda xs: torch.stack([torch.cat([x, -x]) for x in same_size(xs)]),
    "clips": lambda xs: torch.stack([torch.stack(same_size(xs[i : i + 2]), 1) for i in (0, 2)]),
    "some-are-real": lambda xs: default_collate(
        [torch.rand(3, 40, 40), *same_size(xs), torch.rand(3, 40, 40)]
    ),
    "some-are-erased": lambda xs: default_collate(
        list(map(v1.RandomErasing(value="random"), same_size(xs * 2)))
    ),
    "shuffled": lambda xs: (x := torch.stack(same_size(xs))) * 0.4 + x[torch.randperm(4)] * 0.6,
    "cat-to-width": lambda xs: torch.stack(
        [torch.cat([x[:, :9], torch.zeros(3, 9, 97 - x.shape[2])], 2) for x in xs]
    ),
    "zeros": lambda xs: padded(xs, torch.zeros),
    "full": lambda xs: padded(xs, lambda shape: torch.full(shape, -1.5)),
    "new": lambda xs: padded(xs, lambda shape: xs[0].new(*shape).fill_(7)),
    "mixup": lambda xs: mixed(v2.MixUp(num_classes=9), xs),
    "cutmix": lambda xs: mixed(v2.CutMix(num_classes=9), xs),
    "flipped-mixup": lambda xs: (
        (x := torch.stack(same_size(xs))).mul_(0.3).add_(x.flip(0).mul_(0.7))
    ),
}


@pytest.mark.parametrize("name", ON_A_BATCH)
def test_a_collate_function(name, workspace):
    def program():
        images = [
            F1.normalize(F1.to_tensor(opened(file).convert("RGB")), MEAN, STD) for file in FILES
        ]
        with LazyCanvases():
            return ON_A_BATCH[name](images)

    actual, expected = assert_deferred_and_close(program, workspace, 0)
    if isinstance(expected, torch.Tensor):
        assert actual.stride() == expected.stride()


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_views_have_torchs_strides(mode, workspace):
    """They decide, for example, whether `to(memory_format=...)` returns an alias or a copy."""

    def program():
        image = F1.to_tensor(opened(FILES[0]).convert(mode))
        batch = image.reshape(-1, *image.shape)
        views = [batch, batch.transpose(0, 1), image[None], image[:, :1].view(-1, 1, 1, 97)]
        return views, [view.stride() for view in views]

    assert_deferred_and_close(program, workspace, 0)
