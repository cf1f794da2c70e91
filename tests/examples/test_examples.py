"""The training examples and the benchmarks."""

import re
import runpy

import pytest
import torch
import torchvision

import rocal_torch as rt
from tests.utils.docs import examples_in
from tests.utils.loaders import output_of, python
from tests.utils.toolchain import ROOT

pytestmark = pytest.mark.thorough

DETECTORS = {
    "ssd300_vgg16": ("ssd", {"bbox_regression", "classification"}),
    "retinanet_resnet50_fpn": ("multiscale", {"bbox_regression", "classification"}),
    "maskrcnn_resnet50_fpn": ("masked", {"loss_box_reg", "loss_mask"}),
    "keypointrcnn_resnet50_fpn": ("posed", {"loss_box_reg", "loss_keypoint"}),
}


@pytest.mark.parametrize("name", DETECTORS)
def test_torchvisions_detectors_step_on_the_documented_recipes(
    name, device, scenes_in_coco_layout, tmp_path, monkeypatch
):
    (tmp_path / "coco").symlink_to(scenes_in_coco_layout)
    monkeypatch.chdir(tmp_path)
    (recipe, names), page = DETECTORS[name], {}
    exec("\n".join(examples_in(ROOT / "docs/detection.md")[:2]), page)
    small = (
        {"min_size": 96, "max_size": 160, "box_batch_size_per_image": 8} if "fpn" in name else {}
    )
    model = torchvision.models.get_model(name, weights_backbone=None, **small).to(device)
    before = [parameter.detach().clone() for parameter in model.parameters()]
    images, targets = next(iter(rt.DataLoader(page[recipe], 2, device=device)))
    losses = model(images, targets)
    sum(losses.values()).backward()
    torch.optim.SGD(model.parameters(), lr=1e-4).step()
    assert all(0 < losses[loss] < torch.inf for loss in names), losses
    assert not all(map(torch.equal, before, model.parameters()))


def test_the_detection_example_trains_and_scores(scenes_in_coco_layout, device):
    options = ["--model=fasterrcnn_mobilenet_v3_large_320_fpn", "--size=64", "--epochs=1"]
    example = [ROOT / "examples/train_detection.py", scenes_in_coco_layout, "--from-scratch"]
    on_gpu = device == "cuda"
    output = output_of(python(*example, *options, ranks=1 if on_gpu else 2, gpu=on_gpu))
    assert re.search(r"Average Precision.*epoch 1/1: bbox AP [\d.]+%", output, re.DOTALL), output


def test_the_detection_example_scores_the_ground_truth_as_perfect(scenes_in_coco_layout):
    example = runpy.run_path(ROOT / "examples/train_detection.py")
    path = scenes_in_coco_layout / "annotations/person_keypoints_train2017.json"
    dataset, results = rt.datasets.Coco(scenes_in_coco_layout / "train2017", path, True, True), []
    for _, target in dataset:
        found = {key: target[key] for key in ("boxes", "labels", "keypoints")}
        found |= {"masks": target["masks"][:, None], "scores": torch.ones(len(found["boxes"]))}
        results += example["results_of"](found, target["image_id"], dataset.category_ids)
    for kind in ("bbox", "segm", "keypoints"):
        assert example["average_precision"](example["COCO"](path), results, kind) == pytest.approx(
            1
        )


@pytest.mark.parametrize("command", ["video videos", "video frames --frames", "audio sounds"])
def test_the_examples_of_video_and_audio_train(command, media, device):
    kind, folder, *options = command.split()
    example = [ROOT / f"examples/train_{kind}.py", media / folder, "--epochs=2", *options]
    assert "epoch 2: training accuracy" in output_of(python(*example, gpu=device == "cuda"))


TRAIN = [ROOT / "examples/train_resnet.py", "--model=resnet18", "--size=32", "--batch-size=8"]


def test_the_example_trains_and_resumes(shapes, tmp_path, device):
    def train(epochs, ranks):
        options = [shapes, f"--epochs={epochs}", "--checkpoint", tmp_path / "checkpoint"]
        return output_of(python(*TRAIN, *options, ranks=ranks, gpu=device == "cuda"))

    assert "epoch 1/1: validation accuracy" in train(1, ranks=1 if device == "cuda" else 2)
    saved = torch.load(tmp_path / "checkpoint", weights_only=True, map_location="cpu")
    assert (saved["loader"]["epoch"], saved["loader"]["position"]) == (1, 0)
    saved["loader"]["position"] = 32
    torch.save(saved, tmp_path / "checkpoint")
    output = train(2, ranks=0)
    assert "resuming in epoch 2, after 32 samples" in output and "epoch 1/2" not in output
    after = torch.load(tmp_path / "checkpoint", weights_only=True, map_location="cpu")["model"]
    assert after["bn1.num_batches_tracked"] - saved["model"]["bn1.num_batches_tracked"] == 4


@pytest.mark.slow
def test_the_benchmark_prints_its_table():
    options = [
        "--only",
        "rocal_torch",
        "rocal_torch-compat",
        "torch-tuned",
        "caffe-lmdb",
        "cifar10",
        "rocal_torch-dino",
        "torch-randaugment",
        "rocal_torch-ssd300",
        "torch-maskrcnn",
        "rocal_torch-video",
        "torch-video",
        "rocal_torch-flac",
        "torch-flac",
        "tfrecord-compat",
        "rocal_torch-ssd300-compat",
        "rocal_torch-ssd300-twin",
        "rocal_torch-torchvision-collate",
        "--files=64",
        "--batch-size=4",
        "--cores=1",
    ]
    table = output_of(python(ROOT / "benchmarks/run.py", *options, "--seconds=0.1", "--runs=1"))
    assert re.search(
        r"\nrocal_torch +[\d,]+ .*\n.*-compat +[\d,]+ .*\ntorch-tuned +[\d,]+ ", table
    ), table
    assert re.search(r"\ncaffe-lmdb +[\d,]+ .*\ncifar10 +[\d,]+ ", table), table
    assert re.search(r"-dino +[\d,]+ .*\ntorch-randaugment +[\d,]+ ", table), table
    assert re.search(r"-ssd300 +[\d,]+ .*\ntorch-maskrcnn +[\d,]+ ", table), table
    assert len(re.findall(r"-(compat|twin) +[\d,]+ ", table)) == 4, table
    assert re.search(r"-collate +[\d,]+ ", table), table
    assert len(re.findall(r"torch-(video|flac) +[\d,]+ ", table)) == 4, table


@pytest.mark.slow
def test_the_benchmark_of_deferred_execution_prints_its_table(folder):
    options = ["--only", "own-v1", "webdataset", "--batch-size=4", "--workers=1", "--seconds=0.1"]
    table = output_of(python(ROOT / "benchmarks/deferred.py", folder, *options))
    assert len(re.findall(r"\n(own-v1|webdataset) +4 +[\d,]+ +[\d,]+ +[\d.]+ ", table)) == 2, table


@pytest.mark.slow
def test_the_benchmark_of_conditions_prints_its_table():
    options = ["--only", "start", "slow-storage", "--files=128", "--seconds=0.1"]
    table = output_of(python(ROOT / "benchmarks/conditions.py", *options))
    assert re.search(r"\nstart +first batch .*\nslow-storage +[\d,]+ +[\d,]+ ", table), table
