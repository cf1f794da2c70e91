"""Behavior that all record formats share."""

import hashlib
import json
import pickle

import numpy as np
import pytest
import torch

import rocal_torch as rt
from rocal_torch import datasets as D
from rocal_torch import transforms as T
from rocal_torch._core.images.lazy import Images
from tests.utils.images import as_tensor, assert_same, encode, picture, pillow_rgb
from tests.utils.loaders import AUGMENT, contents, labels_of
from tests.utils.record_files import ALL_FORMATS, FORMATS, load, samples_for


@pytest.fixture(params=ALL_FORMATS)
def format(request):
    return ALL_FORMATS[request.param]


def as_files(folder, samples, **options):
    folder.mkdir(exist_ok=True)
    for name, image, _ in samples:
        (folder / name).write_bytes(image)
    return D.ImageFiles(folder, [label for *_, label in samples], **options)


def in_mode(image, mode):
    return as_tensor(image).flip(0) if mode == "BGR" else as_tensor(image.convert(mode))


@pytest.mark.parametrize("mode", ["RGB", "BGR", "L"])
def test_records_are_pillows_images_with_their_labels(format, tmp_path, device, mode):
    samples = samples_for(format)
    dataset = format.open(tmp_path / "data.rec", samples, mode=mode)
    loaded = load(dataset, ("images", "labels", "sizes"), device)
    for (name, file, label), (image, actual_label, size) in zip(samples, loaded, strict=True):
        assert_same(image, in_mode(pillow_rgb(file), mode), name)
        assert (actual_label, size) == (label, list(image.shape[1:]))
    assert dataset.targets.tolist() == [label for *_, label in samples]
    assert_same(pickle.loads(pickle.dumps(dataset))[-1][0], loaded[-1][0])


def test_every_format_gives_the_batches_of_plain_files(format, tmp_path, device):
    samples = samples_for(format)
    transform = T.Compose([T.RandomCrop(30, 4), AUGMENT, T.ToDtype(torch.float16, scale=True)])
    datasets = format.open(tmp_path / "data.rec", samples), as_files(tmp_path / "files", samples)
    records, files = (
        rt.DataLoader(d, 4, True, seed=3, transform=transform, device=device) for d in datasets
    )
    for _ in range(2):
        assert contents(records) == contents(files)


def test_pixels_and_jpegs_in_one_batch(workspace, tmp_path):
    samples = samples_for(FORMATS["Caffe"], 6)
    raw, encoded = (FORMATS[n].open(tmp_path / n, samples) for n in ("Caffe raw", "Caffe"))
    indices = np.array([0, 7, 1, 10, 11, 5, 0])
    images = Images.of((raw + encoded).read(indices, workspace)).crop(2, 3, 20, 21).tensor()
    for index, image in zip(indices, images, strict=True):
        assert_same(image, pillow_rgb(samples[index % 6][1]).crop((2, 3, 22, 24)))
    jpegs = "gpu" if workspace.gpu else "libjpeg"
    assert +workspace.report.decoders == {"raw": 4, jpegs: 2, "png": 1}


def test_pixels_are_scaled_as_lossless_files_are(tmp_path, device):
    samples = [(f"{i}.png", encode(picture(20 + 30 * i, 40), "PNG"), i) for i in range(4)]
    options = {"transform": T.DecodeToFit((40, 50), enlarge=True)}
    raw = FORMATS["Caffe2 raw"].open(tmp_path / "raw", samples, **options)
    files = as_files(tmp_path / "files", samples, **options)
    for (actual, _), (expected, _) in zip(load(raw, device=device), load(files), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("name", ["TFRecord", "Caffe", "RecordIO", "WebDataset", "CIFAR-10"])
def test_one_file_serves_eight_ranks_in_one_global_shuffle(name, tmp_path):
    format = FORMATS[name]
    path = format.write(tmp_path / "data.rec", samples_for(format, 45))
    loaders = [
        rt.DataLoader(
            format.dataset(path, transform=AUGMENT, shard=(rank, 8)),
            2,
            True,
            fields=["indices"],
            num_workers=1,
        )
        for rank in range(8)
    ]
    steps = [[indices.tolist() for (indices,) in loader] for loader in loaders]
    assert {len(batches) for batches in steps} == {3}
    assert sorted(i for batches in steps for batch in batches for i in batch) == list(range(45))
    assert max(i for batches in steps for i in batches[0]) > 32


def test_torchs_loader_with_workers(tmp_path):
    format = FORMATS["Caffe"]
    dataset = format.open(tmp_path / "data", samples_for(format), transform=AUGMENT, seed=1)
    torch_loader = torch.utils.data.DataLoader(dataset, 1, num_workers=2)
    assert contents(torch_loader) == contents(rt.DataLoader(dataset, 1, device="cpu"))


def test_a_state_loads_for_the_same_records_at_another_path(tmp_path):
    def loader(name, samples):
        dataset = ALL_FORMATS[name].open(tmp_path / name, samples, transform=AUGMENT)
        return rt.DataLoader(dataset, 2, True, seed=1)

    samples = [(f"{i}.ppm", b"P6 %d 1 255 " % (i + 1) + bytes(3 * i + 3), i) for i in range(7)]
    first = loader("TFRecord", samples)
    batches = iter(first)
    next(batches)
    state = first.state_dict()
    assert state["data"] == "7ecf9a66d2ebee95-77ae292b", (
        "checkpoints hold this, so it must never change"
    )
    (second := loader("TFRecord GZIP", samples)).load_state_dict(state)
    assert labels_of(second) == labels_of(batches)
    with pytest.raises(rt.StateError, match="another dataset"):
        loader("TFRecord ZLIB", [("other.ppm", *samples[0][1:]), *samples[1:]]).load_state_dict(
            state
        )


def test_any_two_datasets_join(tmp_path):
    samples = samples_for(FORMATS["Caffe"], 3)
    parts = [as_files(tmp_path / "files", samples)]
    parts += [
        ALL_FORMATS[n].open(tmp_path / n, samples)
        for n in ("WebDataset gzip", "Caffe2 raw", "RecordIO")
    ]
    joined = parts[0] + parts[1] + parts[2] + parts[3] + parts[0]
    fields = ("images", "labels", "names")
    expected = [sample for part in [*parts, parts[0]] for sample in load(part, fields)]
    for actual, wanted in zip(load(joined, fields), expected, strict=True):
        assert_same(actual[0], wanted[0])
        assert actual[1:] == wanted[1:]
    for other, cause in [({"mode": "L"}, "same mode"), ({"members": ["txt"]}, "same fields")]:
        with pytest.raises(rt.ArgumentError, match=cause):
            parts[1] + D.WebDataset(tmp_path / "WebDataset gzip", **other)


KINDS = {
    "tfrecord": D.TFRecord,
    "caffe_lmdb": D.CaffeLMDB,
    "caffe2_lmdb": D.Caffe2LMDB,
    "mxnet": D.MXNetRecord,
    "cifar10": D.CIFAR10,
    "webdataset": lambda path: D.WebDataset(path, missing="empty"),
}
FLOATS = {"image_key": "image_floats", "label_key": "image_class", "shape": (28, 28)}
# Converts a delivered [C, H, W] RGB image back to the stored layout.
AS_STORED = {
    "raw_hwc_rgb": lambda image: image.permute(1, 2, 0),
    "raw_hwc_bgr": lambda image: image.flip(0).permute(1, 2, 0),
    "raw_chw_rgb": lambda image: image,
    "raw_chw_bgr": lambda image: image.flip(0),
    "raw_chw": lambda image: image[:1],
}


def manifest(real_data, *kinds):
    entries = json.loads((real_data / "formats/manifest.json").read_text())
    found = [(real_data / "formats" / e["path"], e["kind"], e["expected"]) for e in entries]
    return [(path, kind, expected) for path, kind, expected in found if kind in kinds]


def test_real_files_give_what_other_readers_found(real_data, device):
    files = [file for file in manifest(real_data, *KINDS) if file[2]["count"]]
    assert len(files) >= 25
    for path, kind, expected in files:
        first = expected["first_image"]
        dataset = KINDS[kind](path, **FLOATS if first["encoding"] == "float_list" else {})
        fields = ("images", "labels", "sizes", "names")
        images, labels, sizes, names = zip(*load(dataset, fields, device), strict=True)
        assert len(dataset) == expected["count"], path
        assert list(labels) == [(wanted or [-1])[0] for wanted in expected["labels"]], path
        assert list(sizes) == [list(image.shape[1:]) for image in images] == expected["sizes"], path
        assert list(names) == (expected["keys"] or list(names)), path
        mean = images[0].double().mean((1, 2))[: len(first["mean"])]
        assert mean.tolist() == pytest.approx(first["mean"], abs=0.001), path
        if "label_arrays" in dataset.fields:
            arrays = [[k for k in row if k == k] for (row,) in load(dataset, ["label_arrays"])]
            assert arrays == expected["labels"], path
        if first["encoding"] in AS_STORED:
            stored = AS_STORED[first["encoding"]](images[0].cpu()).numpy().tobytes()
        elif first["encoding"] != "float_list":
            entries, pool = dataset.source.index.entries, rt._C.ThreadPool(0)
            encoded = dataset.source.fetch(pool, entries, np.zeros(len(entries), np.uint8))
            for image, file in zip(images, encoded, strict=True):
                assert_same(image, pillow_rgb(file), path)
            stored = encoded[0]
        else:
            continue
        assert hashlib.sha256(stored).hexdigest() == first["payload_sha256"], path


def test_real_arrays(real_data, device):
    files = manifest(real_data, "npy")
    assert len(files) >= 6
    for path, _, expected in files:
        ((batch, _),) = rt.DataLoader(D.NumpyFiles(path), device=device)
        array = batch[0].cpu().numpy()
        assert (array.dtype.str, list(array.shape)) == (expected["dtype"], expected["shape"])
        assert hashlib.sha256(array.tobytes()).hexdigest() == expected["c_order_sha256"], path
