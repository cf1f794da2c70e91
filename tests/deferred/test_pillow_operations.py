"""Each recorded operation of Pillow gives Pillow's pixels bit for bit, on every device."""

import io
import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import functional as F

from rocal_torch._deferred import self_check
from rocal_torch._deferred.recording import LocalRecording
from rocal_torch._deferred.transport import LocalParcel, unpack
from tests.deferred.comparing import assert_same
from tests.deferred.replaying import jpeg, opened, replayed

FILES = [
    jpeg(97, 61),
    jpeg(43, 120, 1, subsampling="4:4:4"),
    jpeg(64, 64, 2, mode="L"),
    jpeg(75, 50, 3, progressive=True),
    jpeg(9, 5, 4),
]
R, T = Image.Resampling, Image.Transform
WARP_FILTERS = (R.NEAREST, R.BILINEAR, R.BICUBIC)


def size(rng):
    return rng.randint(1, 130), rng.randint(1, 130)


def color(image, rng):
    return rng.randrange(256) if image.mode == "L" else tuple(rng.randbytes(3))


def along_one_axis(image, rng, matrix):
    return image.transform(image.size, T.AFFINE, matrix, R.BICUBIC, fillcolor=color(image, rng))


def box(image, rng, number=float):
    (left, right), (top, bottom) = (
        (number(rng.uniform(0, n / 3)), n - number(rng.uniform(0, n / 3))) for n in image.size
    )
    return left, top, right, bottom


def any_box(image, rng):
    left, top = rng.randint(-9, image.width - 1), rng.randint(-9, image.height - 1)
    return left, top, left + rng.randint(10, 70), top + rng.randint(10, 70)


def affine(rng):
    """Round numbers put many points exactly between two pixels."""
    number = rng.choice([lambda: rng.uniform(-1.5, 1.5), lambda: rng.randint(-15, 15) / 10])
    shear = rng.choice([number, lambda: 0])
    return number(), shear(), 20 * number(), shear(), number(), 20 * number()


def pasted(image, content, where):
    image = image.copy()
    image.paste(content, where)
    return image


def on_canvas(image, rng):
    canvas = Image.new(rng.choice(["RGB", "L"]), (140, 90), rng.choice(["navy", "#a1b2c3", 77]))
    for _ in range(rng.randint(1, 3)):
        canvas.paste(image, (rng.randint(-3, 100), rng.randint(-3, 80)))
    return canvas


def noise(rng, width=70, height=66):
    return Image.fromarray(
        np.frombuffer(rng.randbytes(width * height * 3), "u1").reshape(height, -1, 3)
    )


OPERATIONS = {
    "convert": lambda im, rng: im.convert(rng.choice(["L", "RGB"])),
    "crop": lambda im, rng: im.crop(any_box(im, rng)),
    "crop-halves": lambda im, rng: im.crop([edge + 0.5 for edge in any_box(im, rng)]),
    "shear-across": lambda im, rng: along_one_axis(im, rng, (1, rng.uniform(-1, 1), 2.3, 0, 1, -1)),
    "shear-down": lambda im, rng: along_one_axis(im, rng, (1, 0, 3, rng.uniform(-1, 1), 1, 0.4)),
    "translate-far": lambda im, rng: along_one_axis(im, rng, (1, 0, rng.uniform(-70, 70), 0, 1, 0)),
    "crop-floats": lambda im, rng: im.crop((0.5, -1.5, im.width + 0.5, im.height - 0.4)),
    **{f"resize-{f.name}": lambda im, rng, f=f: im.resize(size(rng), f) for f in R},
    **{
        f"resize-box-{f.name}": lambda im, rng, f=f: im.resize(size(rng), f, box(im, rng))
        for f in R
    },
    "resize-one-axis": lambda im, rng: im.resize((im.width, 31), rng.choice(list(R))),
    "resize-box-to-own-size": lambda im, rng: im.resize(
        im.size, rng.choice(list(R)), box(im, rng, int)
    ),
    "resize-reducing-gap": lambda im, rng: im.resize((11, 7), rng.choice(list(R)), None, 1.5),
    "reduce": lambda im, rng: im.reduce((rng.randint(1, 7), rng.randint(1, 7))),
    "reduce-box": lambda im, rng: im.reduce(rng.randint(2, 5), box(im, rng, int)),
    "transpose": lambda im, rng: im.transpose(rng.choice(list(Image.Transpose))),
    "rotate": lambda im, rng: im.rotate(
        rng.choice([rng.uniform(-180, 180), 45, 90, 30]),
        rng.choice(WARP_FILTERS),
        expand=rng.random() < 0.5,
        fillcolor=color(im, rng),
    ),
    **{
        f"affine-{f.name}": lambda im, rng, f=f: im.transform(size(rng), T.AFFINE, affine(rng), f)
        for f in WARP_FILTERS
    },
    "perspective": lambda im, rng: im.transform(
        size(rng),
        T.PERSPECTIVE,
        (*affine(rng), rng.uniform(-0.003, 0.003), rng.uniform(-0.003, 0.003)),
        rng.choice(WARP_FILTERS),
        fillcolor="red",
    ),
    "extent": lambda im, rng: im.transform(
        size(rng), T.EXTENT, box(im, rng), rng.choice(WARP_FILTERS)
    ),
    "point-table": lambda im, rng: im.point(list(rng.randbytes(256 * len(im.getbands())))),
    "point-random-function": lambda im, rng: im.point(lambda v: v * 1.7 - rng.uniform(0, 99)),
    "paste": lambda im, rng: pasted(im, im.rotate(180), (rng.randint(1 - im.width, 0), 0)),
    "paste-color": lambda im, rng: pasted(im, color(im, rng), (-2, 0, rng.randint(1, 50), 30)),
    "paste-real-image": lambda im, rng: pasted(im, noise(rng, 9, 7), (-3, -2)),
    "new": on_canvas,
    "fromarray": lambda im, rng: pasted(noise(rng), im, (5, 9)),
    "blend": lambda im, rng: Image.blend(im, ImageOps.mirror(im), rng.uniform(-0.5, 1.5)),
    **{
        name: lambda im, rng, name=name: getattr(ImageEnhance, name)(im).enhance(rng.uniform(0, 2))
        for name in ("Brightness", "Color", "Contrast", "Sharpness")
    },
    **{
        name: lambda im, rng, name=name: getattr(ImageOps, name)(im)
        for name in ("autocontrast", "equalize", "invert", "grayscale", "flip", "mirror")
    },
    "solarize": lambda im, rng: ImageOps.solarize(im, rng.randint(0, 256)),
    "posterize": lambda im, rng: ImageOps.posterize(im, rng.randint(1, 8)),
    "expand": lambda im, rng: ImageOps.expand(im, (1, 2, 3, 4), color(im, rng)),
    "pad": lambda im, rng: ImageOps.pad(im.resize((40, 30)), (50, 77), color=color(im, rng)),
    "fit": lambda im, rng: ImageOps.fit(im, size(rng), bleed=0.05),
    "colorize": lambda im, rng: ImageOps.colorize(im.convert("L"), "navy", "orange"),
    "gaussian-blur": lambda im, rng: im.filter(ImageFilter.GaussianBlur(rng.uniform(0, 6))),
    "gaussian-blur-one-axis": lambda im, rng: im.filter(ImageFilter.GaussianBlur((0, 2))),
    "box-blur": lambda im, rng: im.filter(
        ImageFilter.BoxBlur((rng.uniform(0, 12), rng.randint(0, 3)))
    ),
    "hue": lambda im, rng: F.adjust_hue(im.convert("RGB"), rng.uniform(-0.5, 0.5)),
    "gray-in-three-channels": lambda im, rng: F.rgb_to_grayscale(im, 3),
    "torchvision-pad": lambda im, rng: F.pad(
        im, [3, 12, 0, 7], padding_mode=rng.choice(["constant", "edge", "reflect", "symmetric"])
    ),
}


@pytest.fixture(autouse=True)
def no_verdicts(monkeypatch):
    """A failed self-check must fail the test, and not hide a wrong operation."""
    self_check.verdicts.clear()
    yield
    assert all(self_check.verdicts.values()), self_check.verdicts


def assert_deferred_and_equal(program, workspace):
    actual, notes = replayed(program, workspace)
    assert_same(actual, program())
    assert notes.opened and not notes.forced and not notes.declined


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_equals_pillows(name, workspace):
    def program():
        rng = random.Random(name)
        images = [opened(file) for file in FILES]
        return [F.pil_to_tensor(OPERATIONS[name](image, rng)) for image in images * 3]

    assert_deferred_and_equal(program, workspace)


@pytest.mark.parametrize("seed", range(6))
def test_each_sample_may_have_its_own_chain_and_several_views(seed, workspace):
    def program():
        rng, views = random.Random(seed), []
        for file in FILES * 2:
            images = [opened(file)]
            for operation in rng.choices(list(OPERATIONS.values()), k=8):
                images.append(operation(rng.choice(images[-2:]), rng))
            views += [F.to_tensor(image) for image in images[::2]]
        return views

    actual, _ = replayed(program, workspace)
    assert_same(actual, program())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_transpose_needs_no_pixels(orientation, workspace):
    exif = Image.Exif()
    exif[274] = orientation
    file = jpeg(50, 31, exif=exif)

    def program():
        upright = ImageOps.exif_transpose(opened(file).convert("RGB"))
        again = ImageOps.exif_transpose(upright)
        return F.to_tensor(again.resize((20, 20))), upright.size, dict(upright.getexif())

    assert_deferred_and_equal(program, workspace)


def test_batches_that_are_replayed_together_stay_apart(workspace):
    def program(seed):
        rng = random.Random(seed)
        names = ["point-table", "blend", "fromarray", "paste", "crop"]
        images = [OPERATIONS[name](opened(rng.choice(FILES)), rng) for name in names]
        return [F.to_tensor(image) * seed + torch.ones(image.width) for image in images]

    with LocalRecording().active():
        parcels = [LocalParcel(program(seed)) for seed in range(3)]
    results = unpack(parcels, None, False, workspace)
    workspace.finish()
    assert_same([result.batch for result in results], list(map(program, range(3))))


def test_views_share_one_decode(workspace):
    def program():
        image = opened(FILES[0])
        return [F.to_tensor(image.crop((i, 2 * i, 40 + i, 50)).resize((16, 16))) for i in range(9)]

    assert_deferred_and_equal(program, workspace)
    assert (+workspace.report.decoders).total() == 1


def test_a_batch_that_exceeds_the_scratch_memory_is_replayed_in_parts(workspace, monkeypatch):
    monkeypatch.setattr("rocal_torch._runtime.gpu_queue.SCRATCH_BUDGET", 150_000)

    def program():
        logo = opened(FILES[4])
        images = [pasted(opened(FILES[i % 3]), logo, (i, i)).rotate(i + 1) for i in range(12)]
        return [F.to_tensor(image.resize((20, 20))) for image in images]

    assert_deferred_and_equal(program, workspace)


def test_a_file_that_pillow_loads_despite_damage_gets_pillows_pixels(workspace):
    """Each change is either left to Pillow at once, or is replayed without an error."""
    rng, deferred = random.Random(0), 0

    def load(file):
        try:
            return F.pil_to_tensor(Image.open(io.BytesIO(file)).crop((3, 3, 40, 40)))
        except Exception as error:
            return type(error)

    for original in (FILES[0], FILES[2], FILES[3]):
        files = []
        for _ in range(120):
            file = bytearray(original)
            at = rng.randrange(rng.choice([700, len(file)]))
            file[at : at + rng.randint(1, 2)] = rng.choice([b"", b"\xff", b"\0", rng.randbytes(1)])
            files.append(bytes(file))
        actual, notes = replayed(lambda files=files: list(map(load, files)), workspace)
        assert_same(actual, list(map(load, files)))
        deferred += notes.opened
    assert 100 < deferred < 340


def test_a_photoshop_segment_of_any_length_opens_as_under_pillow(workspace):
    def resource(code, name, data):
        name = bytes([len(name)]) + name
        parts = b"8BIM", code.to_bytes(2, "big"), name, bytes(len(name) % 2)
        return b"".join([*parts, len(data).to_bytes(4, "big"), data, bytes(len(data) % 2)])

    resolution = 0x03ED
    segment = b"Photoshop 3.0\0" + resource(0x0404, b"ab", b"xyz")
    segment += resource(resolution, b"", bytes(16)) + resource(resolution, b"a", bytes(5))

    def outcome(length):
        header = b"\xff\xed" + (length + 2).to_bytes(2, "big") + segment[:length]
        try:
            image = opened(FILES[0][:2] + header + FILES[0][2:])
        except OSError as error:
            return type(error)
        return F.pil_to_tensor(image), image.info

    def program():
        return [outcome(length) for length in range(1, len(segment) + 1)]

    assert_same(replayed(program, workspace)[0], program())


@pytest.mark.parametrize("width", [1, 4, 230])
@pytest.mark.parametrize("height", [328, 477])
def test_the_box_filter_may_skip_a_row(workspace, width, height):
    """At these heights, rounding leaves out the row at which the CPU's row buffer is full."""
    file = jpeg(width, height, subsampling=0)

    def load():
        return F.pil_to_tensor(opened(file).resize((min(width, 224), 224), Image.Resampling.BOX))

    actual, notes = replayed(load, workspace)
    assert torch.equal(actual.cpu(), load()) and not notes.forced
