"""The call sequences of rocAL's own test programs, on photographs, against the native API."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from calling import RGB, files_in, names_of, succeeds
from loading import output_of, python
from pictures import assert_same, pillow_rgb
from toolchain import ROOT

import rocal_torch as rt
from rocal_torch import compat as R
from rocal_torch import transforms as T

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


@pytest.fixture(scope="module", params=["generated", "real"])
def classes(request, folder, tmp_path_factory):
    if request.param == "generated":
        return folder
    root = tmp_path_factory.mktemp("photographs")
    for i, path in enumerate(sorted(request.getfixturevalue("real_data").glob("imagenet/*"))):
        (root / f"class{i % 5}").mkdir(exist_ok=True)
        shutil.copy(path, root / f"class{i % 5}")
    return root


def natively(root, steps, device):
    dataset = rt.datasets.ImageFolder(root, T.Compose(steps))
    ((images, labels),) = rt.DataLoader(dataset, len(dataset), device=device)
    return images.permute(0, 2, 3, 1).cpu(), labels.cpu()


def copied_batches(context, batch_size):
    height = (
        R.rocalGetAugmentationBranchCount(context) * R.rocalGetOutputHeight(context) * batch_size
    )
    width = R.rocalGetOutputWidth(context)
    while not R.rocalIsEmpty(context):
        succeeds(context, R.rocalRun(context))
        pixels = np.empty((height, width, 3), np.uint8)
        succeeds(context, R.rocalCopyToOutput(context, pixels, pixels.nbytes))
        labels = R.rocalGetImageLabels(context).at(0).buffer()
        images = torch.from_numpy(pixels).view(batch_size, -1, width, 3)
        yield from zip(images, labels.tolist(), names_of(context, batch_size), strict=True)


@pytest.mark.parametrize("labelled_by", ["folder", "list"])
def test_basic(create, classes, device, labelled_by, tmp_path):
    paths, context = files_in(classes), create(12)
    steps = [
        T.DecodeToFit((300, 400), True),
        T.AreaCrop(0.9, 1.1, 0.1, 0.1),
        T.Resize((56, 64), antialias=False),
    ]
    expected, labels = natively(classes, steps, device)
    sizing = (R.ROCAL_USE_USER_GIVEN_SIZE, 400, 300)
    images = R.rocalJpegFileSource(context, classes, RGB, 2, False, False, False, *sizing)
    if labelled_by == "folder":
        R.rocalCreateLabelReader(context, classes)
    else:
        (tmp_path / "list").write_text(
            "".join(f"{p.name} {k}\n" for p, k in zip(paths, labels, strict=True))
        )
        R.rocalCreateTextFileBasedLabelReader(context, tmp_path / "list")
    R.rocalCropResizeFixed(context, images, 64, 56, True, 0.9, 1.1, 0.1, 0.1)
    succeeds(context, R.rocalVerify(context))

    whole = R.rocalGetRemainingImages(context)
    assert whole == -(-len(paths) // 12) * 12
    for count in (whole, 24, whole):
        samples = copied_batches(context, 12)
        for i in np.minimum(range(count), len(paths) - 1):
            image, label, name = next(samples)
            assert_same(image, expected[i], name)
            assert (label, name) == (labels[i], paths[i].name)
        assert R.rocalGetRemainingImages(context) == whole - count
        succeeds(context, R.rocalResetLoaders(context))


def test_a_context_on_each_thread(create, classes, device):
    def run_shard(shard):
        context = create(8)
        images = R.rocalJpegFileSourceSingleShard(context, classes, RGB, shard, 3, False, True)
        R.rocalCreateLabelReader(context, classes)
        R.rocalResize(context, images, 48, 40, True)
        succeeds(context, R.rocalVerify(context))
        samples = list(copied_batches(context, 8))
        return images.shape(), samples[: len(samples) - R.rocalGetLastBatchPaddedSize(context)]

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_shard, range(3)))
    steps = [T.DecodeToFit(results[0][0][::-1], True), T.Resize((40, 48), antialias=False)]
    expected, labels = natively(classes, steps, device)
    index_of = {path.name: i for i, path in enumerate(files_in(classes))}
    for shard, (_, samples) in enumerate(results):
        assert sorted(index_of[name] for *_, name in samples) == list(range(shard, len(labels), 3))
        for image, label, name in samples:
            assert_same(image, expected[index_of[name]], name)
            assert label == labels[index_of[name]]


def test_validation_gives_what_torchvisions_recipe_gives(create, classes, device):
    """Where both round the longer side alike: rocAL to the nearest pixel, torchvision down."""
    steps = [T.Resize(32), T.CenterCrop(28), T.ToDtype(torch.float32), T.Normalize(MEAN, STD)]
    expected, _ = natively(classes, steps, device)
    context, smooth = create(len(expected)), R.ROCAL_TRIANGULAR_INTERPOLATION
    policy = R.ROCAL_USE_MAX_SIZE_RESTRICTED
    images = R.rocalJpegFileSource(context, classes, RGB, 1, False, False, False, policy)
    images = R.rocalResize(
        context, images, 0, 0, False, resize_shorter=32, interpolation_type=smooth
    )
    R.rocalCropMirrorNormalize(
        context, images, 28, 28, 0.5, 0.5, MEAN, STD, True, output_datatype=R.ROCAL_FP32
    )
    R.rocalVerify(context)
    ((batch, _),) = context
    sizes = np.array([pillow_rgb(path).size for path in files_in(classes)])
    alike = torch.from_numpy(32 * sizes.max(1) / sizes.min(1) % 1 < 0.49)
    assert alike.sum() > 10
    assert_same(batch.cpu()[alike], expected[alike])


@pytest.mark.gpu
def test_random_batches_are_the_same_on_the_gpu(classes):
    def batches(mode):
        with R.rocalCreate(16, mode, 0, 0) as context:
            images = R.rocalFusedJpegCrop(
                context, classes, RGB, 1, True, [0.08, 1], [0.75, 1.33], 10, True
            )
            images = R.rocalFlip(context, R.rocalResize(context, images, 64, 64, False), False)
            output = (True, R.rocalCreateIntUniformRand(0, 1), R.ROCAL_NCHW, R.ROCAL_FP16)
            R.rocalCropMirrorNormalize(context, images, 70, 60, 0.5, 0.5, MEAN, STD, *output)
            R.rocalVerify(context)
            return [tensor for _ in range(3) for batch in context for tensor in batch]

    for pair in zip(batches(R.ROCAL_PROCESS_GPU), batches(R.ROCAL_PROCESS_CPU), strict=True):
        assert_same(*pair)


def test_the_example_trains(shapes, device):
    options = [shapes, "--model=resnet18", "--size=32", "--batch-size=8", "--epochs=1"]
    ranks = 1 if device == "cuda" else 2
    process = python(
        ROOT / "examples/train_with_rocal_api.py", *options, ranks=ranks, gpu=device == "cuda"
    )
    count = len(files_in(shapes / "val"))
    assert f"of {count} validation images" in output_of(process)
