"""Crops, resizes, flips and normalization, against torchvision and Pillow."""

import pickle
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import rocal_torch as rt
from rocal_torch import transforms as T
from rocal_torch._C import PaddingMode
from rocal_torch._core.batch import Batch
from rocal_torch._core.rng import BatchRng
from rocal_torch._core.specs.resampling import Filter, Padding
from tests.utils.images import (
    as_tensor,
    assert_same,
    encode,
    picture,
    pillow_resize,
    pillow_rgb,
    read,
)
from tests.utils.transform_cases import sized_batch

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = [(61, 40), (33, 57), (48, 48), (20, 31)]

# Each row builds the same deterministic chain from rocal_torch or from torchvision.
CHAINS = {
    "resize": lambda M: [M.Resize((30, 45))],
    "resize short side": lambda M: [M.Resize(36)],
    "resize with max_size": lambda M: [M.Resize([36], max_size=50)],
    "resize long side": lambda M: [M.Resize(None, max_size=44)],
    "bicubic": lambda M: [M.Resize((70, 29), InterpolationMode.BICUBIC)],
    "nearest": lambda M: [M.Resize((24, 32), InterpolationMode.NEAREST_EXACT)],
    "Pillow's constant": lambda M: [M.Resize((50, 50), Image.BICUBIC)],
    "center": lambda M: [M.CenterCrop((15, 18))],
    "center pads": lambda M: [M.CenterCrop((45, 37))],
    "evaluation": lambda M: [M.Resize(37), M.CenterCrop(32)],
    "flip, then resize": lambda M: [M.RandomHorizontalFlip(1), M.Resize((40, 32), 0)],
    "resize, then flips": lambda M: [M.Resize(33), M.RandomVerticalFlip(1), M.CenterCrop(20)],
    "no flip": lambda M: [M.RandomHorizontalFlip(0), M.RandomVerticalFlip(0)],
    "two resizes": lambda M: [M.Resize((50, 25)), M.Resize((45, 40))],
    "pad, then resize": lambda M: [M.CenterCrop(52), M.Resize((31, 31))],
    "crop, then pad": lambda M: [M.Resize(30), M.CenterCrop(12), M.CenterCrop(19)],
    "no crop fits": lambda M: [M.RandomResizedCrop((40, 30), scale=(4, 5))],
    "nested": lambda M: [M.Compose([M.CenterCrop(19)]), M.Compose([M.Resize(25)])],
}


def run(transforms, files, workspace, seed=0):
    batch = Batch(read(files, workspace))
    return T.Compose(transforms).run(batch, BatchRng(seed, np.arange(len(files)))).images


@pytest.mark.parametrize("name", CHAINS)
def test_chain_equals_torchvision_on_pillow(workspace, name):
    files = [encode(picture(*size)) for size in SIZES]
    actual = run(CHAINS[name](T), files, workspace).samples()
    for file, image in zip(files, actual, strict=True):
        assert_same(image, v2.Compose(CHAINS[name](v2))(pillow_rgb(file)))


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_chain_on_uint8_tensors(device, name, channels):
    batch = torch.randint(256, (3, channels, 40, 61), dtype=torch.uint8, device=device)
    before, actual = batch.clone(), T.Compose(CHAINS[name](T))(batch)
    assert torch.equal(batch, before) and actual.device == batch.device
    assert actual.data_ptr() != batch.data_ptr()
    for plane, output in zip(batch.flatten(0, 1).cpu(), actual.flatten(0, 1), strict=True):
        assert_same(output[None], v2.Compose(CHAINS[name](v2))(Image.fromarray(plane.numpy())))


@pytest.mark.parametrize("name", [name for name in CHAINS if name != "flip, then resize"])
def test_chain_on_float_tensors(device, name):
    batch = torch.rand(2, 3, 40, 61, device=device)
    assert_same(T.Compose(CHAINS[name](T))(batch), v2.Compose(CHAINS[name](v2))(batch))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("channels_last", [False, True])
def test_floats_are_computed_in_float32_and_rounded_once(workspace, dtype, channels_last):
    files = [encode(picture(*size)) for size in SIZES]
    steps = [T.Resize((30, 45)), T.ToDtype(dtype, scale=True), T.Normalize(MEAN, STD)]
    actual = run(steps, files, workspace).tensor(channels_last)
    pixels = torch.stack([as_tensor(v2.Resize((30, 45))(pillow_rgb(file))) for file in files])
    wide = F.to_dtype(pixels, torch.promote_types(dtype, torch.float32), scale=True)
    assert_same(actual, F.normalize(wide, MEAN, STD).to(dtype))
    assert actual.is_contiguous(memory_format=torch.channels_last) == channels_last


@pytest.mark.parametrize("geometry", ["resize", "center pads", "center"])
def test_geometry_after_normalizing(workspace, geometry):
    def steps(M):
        return [M.ToDtype(torch.float32, scale=True), M.Normalize(MEAN, STD), *CHAINS[geometry](M)]

    files = [encode(picture(*size)) for size in SIZES]
    for file, image in zip(files, run(steps(T), files, workspace).samples(), strict=True):
        pixels = as_tensor(pillow_rgb(file)).contiguous()
        # torch's own resize adds up in another order on a GPU.
        torch.testing.assert_close(image.cpu(), v2.Compose(steps(v2))(pixels), rtol=0, atol=1e-5)


DTYPES = [torch.uint8, torch.int16, torch.int32, torch.float32, torch.float64]


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", DTYPES)
@pytest.mark.parametrize("scale", [False, True])
def test_to_dtype(source, target, scale):
    image = F.to_dtype(torch.arange(256, dtype=torch.uint8).view(1, 16, 16), source, scale=scale)
    wide = image.double() if (source, target) == (torch.float32, torch.int32) else image
    assert_same(T.ToDtype(target, scale)(image), F.to_dtype(wide, target, scale))


def random_step(images, references, rng):
    """Applies one random operation to the lazy images, and the same to the PIL references."""
    count, widths, heights = len(references), images.widths, images.heights
    match rng.integers(4):
        case 0:
            x, y = rng.integers(0, widths), rng.integers(0, heights)
            w, h = rng.integers(1, widths - x + 1), rng.integers(1, heights - y + 1)
            boxes = map(tuple, np.stack([x, y, x + w, y + h], 1).tolist())
            return images.crop(x, y, w, h), list(map(Image.Image.crop, references, boxes))
        case 1:
            (w, h), filter = rng.integers(1, 70, (2, count)), Filter(rng.integers(3))
            resized = map(pillow_resize, references, w.tolist(), h.tolist(), [filter] * count)
            return images.resize(w, h, filter), list(resized)
        case 2:
            chosen, vertically = rng.random(count) < 0.5, bool(rng.integers(2))
            flip = F.vertical_flip if vertically else F.horizontal_flip
            flipped = [flip(r) if yes else r for r, yes in zip(references, chosen, strict=True)]
            return images.mirror(chosen, vertically), flipped
    margins, mode = rng.integers(0, 12, (4, count)), PaddingMode(rng.integers(4))
    fill = tuple(rng.integers(0, 256, 3).tolist())
    padded = [
        F.pad(reference, margin, fill if mode == 0 else None, mode.name.lower())
        for reference, margin in zip(references, margins.T.tolist(), strict=True)
    ]
    return images.pad(*margins, Padding(mode, fill)), padded


def test_fusing_never_changes_a_pixel(workspace):
    files = [encode(picture(*size)) for size in SIZES]
    for seed in range(150):
        rng = np.random.default_rng(seed)
        images, references = read(files, workspace), list(map(pillow_rgb, files))
        for _ in range(rng.integers(1, 6)):
            images, references = random_step(images, references, rng)
        for image, reference in zip(images.samples(), references, strict=True):
            assert_same(image, reference, f"seed {seed}")


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize(
    "arguments, padding",
    [
        ({"size": 12, "padding": 2}, [2, 2, 2, 2]),
        ({"size": (9, 11), "padding": (1, 3)}, [1, 3, 1, 3]),
        ({"size": 11, "padding": (1, 0, 2, 3)}, [1, 0, 2, 3]),
        ({"size": (13, 9), "pad_if_needed": True}, [0, 3, 0, 3]),
    ],
)
def test_random_crop_reaches_exactly_the_valid_positions(mode, dtype, arguments, padding):
    image = as_tensor(picture(12, 10)).to(dtype)
    crop = T.RandomCrop(**arguments, fill=7, padding_mode=mode)
    padded = F.pad(image, padding, 7 if mode == "constant" else None, mode)
    height, width = crop(image).shape[1:]
    assert (height, width) == tuple(np.broadcast_to(arguments["size"], 2))
    crops = padded.unfold(1, height, 1).unfold(2, width, 1).permute(1, 2, 0, 3, 4)
    expected = {window.numpy().tobytes() for window in crops.flatten(0, 1)}
    assert {output.numpy().tobytes() for output in crop(image.expand(500, -1, -1, -1))} == expected


@pytest.mark.thorough
@pytest.mark.parametrize(
    "width, height, options",
    [(500, 375, {}), (600, 70, {}), (9, 14, {"scale": (0.5, 1), "ratio": (0.5, 3)})],
    ids=["ordinary", "often falls back", "tiny"],
)
def test_random_resized_crop_has_torchvisions_distribution(width, height, options):
    rng = BatchRng(0, np.arange(100_000))
    x, y, w, h = T.RandomResizedCrop(8, **options).draw(sized_batch(width, height, 100_000), rng)
    reference, image = v2.RandomResizedCrop(8, **options), torch.empty(1, height, width)
    params = [reference.make_params([image]) for _ in range(10_000)]
    X, Y, W, H = np.array([[p[k] for k in ("left", "top", "width", "height")] for p in params]).T
    for pair in [(x, X), (y, Y), (w, W), (h, H), (w * h, W * H), (w / h, W / H), (x * y, X * Y)]:
        assert stats.ks_2samp(*pair).pvalue > 1e-3


def test_flips_are_fair_and_independent():
    batch, rng = sized_batch(2, 2, 100_000), BatchRng(0, np.arange(100_000))
    first = T.RandomHorizontalFlip(0.3).draw(batch, rng.for_operation(0))
    second = T.RandomVerticalFlip(0.3).draw(batch, rng.for_operation(1))
    for event, probability in [
        (first, 0.3),
        (first & second, 0.09),
        (first[1:] & first[:-1], 0.09),
    ]:
        assert stats.binomtest(int(event.sum()), len(event), probability).pvalue > 1e-3


def test_direct_calls_follow_torchs_seed_and_the_inputs_layout(device):
    batch = as_tensor(picture(50, 40)).expand(8, -1, -1, -1).to(device)
    batch, crop = batch.contiguous(memory_format=torch.channels_last), T.RandomResizedCrop(16)
    torch.manual_seed(1)
    first, second = crop(batch), crop(batch)
    torch.manual_seed(1)
    assert torch.equal(first, crop(batch)) and not torch.equal(first, second)
    assert len(first.unique(dim=0)) == 8
    assert first.is_contiguous(memory_format=torch.channels_last)
    assert_same(T.Resize(20)(picture(50, 40)), v2.Resize(20)(picture(50, 40)))


def test_other_callables_get_samples_and_batched_gets_the_batch(workspace):
    files, shapes = [encode(picture(*size)) for size in SIZES], []

    def note(images):
        shapes.append(tuple(images.shape))
        return images

    via_pillow = [v2.ToPILImage(), lambda image: image.rotate(90, expand=True)]
    steps = [note, *via_pillow, T.CenterCrop(16), T.Batched(note), T.Batched(torch.bitwise_not)]
    actual = run(steps, files, workspace).tensor()
    assert shapes == [*((3, h, w) for w, h in SIZES), (4, 3, 16, 16)]
    for file, image in zip(files, actual, strict=True):
        assert_same(~image, v2.CenterCrop(16)(pillow_rgb(file).rotate(90, expand=True)))


def test_a_callable_runs_on_one_thread_at_a_time_and_may_reuse_its_result(folder):
    inside, result = threading.Lock(), torch.empty(3, 8, 8, dtype=torch.uint8)

    def not_thread_safe(image):
        assert inside.acquire(blocking=False)
        time.sleep(0.001)
        inside.release()
        return result.copy_(image)

    dataset = rt.datasets.ImageFolder(folder, T.CenterCrop(8))
    loader = rt.DataLoader(dataset, 4, transform=not_thread_safe, device="cpu")
    assert_same(torch.cat([x for x, _ in loader]), torch.stack([x for x, _ in dataset]))


def test_a_subclass_with_its_own_call_is_called_once(folder):
    class Halved(T.Compose):
        def __call__(self, image):
            return super().__call__(image) // 2

    dataset = rt.datasets.ImageFolder(folder, Halved([T.CenterCrop(8)]))
    plain = rt.datasets.ImageFolder(folder, T.CenterCrop(8))
    assert_same(next(iter(rt.DataLoader(dataset)))[0][0], plain[0][0] // 2)


def test_transforms_pickle():
    chain = T.Compose([T.RandomCrop(8, 2), T.Resize(5), T.ToDtype(torch.half), T.Normalize(1, 2)])
    assert pickle.loads(pickle.dumps(chain)) == chain


IMAGE = torch.zeros(3, 8, 8, dtype=torch.uint8)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: T.Resize(0), "1 or more"),
        (lambda: T.Resize(2.5), "an integer"),
        (lambda: T.Resize((1, 2, 3)), "1 or 2"),
        (lambda: T.Resize(None), "max_size"),
        (lambda: T.Resize((8, 8), max_size=9), "max_size"),
        (lambda: T.Resize(8, max_size=8), "9 or more"),
        (lambda: T.Resize(8, InterpolationMode.HAMMING), "interpolation"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), "low <= high"),
        (lambda: T.RandomResizedCrop(8, ratio=(0, 1)), "positive"),
        (lambda: T.RandomCrop(9)(IMAGE), "pad_if_needed"),
        (lambda: T.RandomCrop(8, 1, padding_mode="wrap"), "padding_mode"),
        (lambda: T.RandomCrop(10, 1, fill=300)(IMAGE), "0 to 255"),
        (lambda: T.RandomCrop(10, 1, fill=(1, 2))(IMAGE), "3 channels"),
        (lambda: T.RandomHorizontalFlip(1.5), "0 to 1"),
        (lambda: T.ToDtype("float32"), "dtype"),
        (lambda: T.Normalize(MEAN, (1, 0, 1)), "zero"),
        (lambda: T.Normalize(MEAN, STD)(IMAGE), "ToDtype"),
        (lambda: T.Normalize(MEAN, STD)(IMAGE[:1].float()), "1 channels"),
        (lambda: T.Compose(T.Resize(8)), "list of transforms"),
        (lambda: T.Compose([8]), "callable"),
        (lambda: T.Compose([T.RandomHorizontalFlip]), "a class"),
        (lambda: T.Compose([lambda image: None])(IMAGE), "lambda"),
        (lambda: T.Batched(lambda images: images[0])(IMAGE), "must return"),
        (lambda: T.Resize(8)(IMAGE[0]), r"shape \[8, 8\]"),
    ],
)
def test_error_messages(mistake, message):
    with pytest.raises(rt.ArgumentError, match=message):
        mistake()


@pytest.mark.parametrize(
    "transform, reference",
    [
        (T.Flip(vertical=True), v2.RandomVerticalFlip(1)),
        (T.AnchoredCrop((9, 14)), v2.CenterCrop((9, 14))),
        (T.Crop(8, T.Choice([3, 9], [1, 0]), 5), lambda x: F.crop(x, 5, 3, 8, 8)),
        (T.RelativeCrop(0.5, 0.25, 1, T.Uniform(0, 0)), lambda x: F.crop(x, 0, 20, 5, 20)),
        (T.AreaCrop(0.125, 1, 0, 1), lambda x: F.crop(x, 10, 0, 10, 10)),
        (T.RandomAreaCrop((1, 1), (2, 2)), lambda x: x),
        (T.Rescale((10, 0)), v2.Resize(10)),
        (T.ShrinkToFit(30), v2.Resize((15, 30))),
        (T.Compose([T.ToDtype(torch.half), T.Normalize([0.4], [1]), T.Quantize()]), lambda x: x),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_rocals_transforms_on_tensors(device, transform, reference):
    image = picture(40, 20)
    copy = pickle.loads(pickle.dumps(transform))
    assert_same(copy(as_tensor(image).to(device)), reference(image))


@pytest.mark.parametrize(
    "make",
    [
        lambda: T.Uniform(2, 1),
        lambda: T.Rescale((8, 8), antialias=None),
        lambda: T.UniformInteger(0, 1.5),
        lambda: T.Choice([1, 2], [1]),
        lambda: T.Flip("yes"),
        lambda: T.AnchoredCrop(8, T.Uniform(0, 2)),
        lambda: T.Rescale((0, 0)),
        lambda: T.Rescale((8, 0), "min_max"),
        lambda: T.Quantize()(torch.zeros(1, 2, 2, dtype=torch.uint8)),
        lambda: T.DecodeToFit(8)(torch.zeros(1, 2, 2, dtype=torch.uint8)),
    ],
)
def test_rocals_transforms_refuse_bad_arguments(make):
    with pytest.raises(rt.ArgumentError):
        make()
