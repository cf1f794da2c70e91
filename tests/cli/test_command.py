"""The `rocal-torch` command."""

import ctypes
import gzip
import json
import os
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import make_records
import numpy as np
import pytest
import torch
from PIL import Image

import rocal_torch as rt
from rocal_torch import _C
from rocal_torch._core.workspace import Workspace
from rocal_torch._runtime.compiler import kernel_names, kernel_source
from rocal_torch._runtime.driver import address_of
from rocal_torch._runtime.gpu_queue import GpuQueue
from rocal_torch._self_check import CHECKS
from rocal_torch.cli import check, doctor, drawing, installation, main, reading
from rocal_torch.cli.formats import FORMATS
from tests.utils.images import HALF_GRAY, encode, picture
from tests.utils.loaders import eventually, our_threads, output_of, python
from tests.utils.toolchain import ROOT, EmulatedKernels
from tests.utils.videos import write_video

CPU = torch.device("cpu")
KERNELS = kernel_names(kernel_source())
JPEG = encode(picture(40, 30))
INSTANCES = "coco/annotations/instances_train2017.json"


@pytest.fixture(scope="module")
def data(tmp_path_factory, shapes, scenes_in_coco_layout, media):
    """The datasets that the example scripts generate, plus a few list files and a gzipped shard."""
    top = tmp_path_factory.mktemp("command")
    shutil.copytree(shapes, top / "imagenet")
    shutil.copytree(scenes_in_coco_layout, top / "coco")
    shutil.copytree(media, top, dirs_exist_ok=True)
    make_records.write_all(top / "imagenet/train", top / "records")
    shard = (top / "records/tfrecord/train-00000-of-00002").read_bytes()
    (top / "packed").write_bytes(gzip.compress(shard))
    (top / "clips.txt").write_text("videos/up/0.mp4 0 3 9\nvideos/left/1.mp4 1\n")
    (top / "notes.csv").write_text("path,label\nsounds/rising/0.flac,up\n")
    return top


@pytest.fixture
def run(data, tmp_path, monkeypatch, capsys):
    """Runs a command line in a new folder with links to the data: (status, stdout, stderr)."""
    for entry in data.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def rows(output, heading):
    return re.findall(rf"^ *{heading}  *(.*)", output, re.MULTILINE)


def write(files):
    for name, contents in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(contents)


DATASETS = [
    ("imagenet/train", "classes", "60 images", "5: circle (12), flower (12)"),
    ("imagenet/train/star", "images", "12 images", "none"),
    ("'imagenet/train/s*/*.jpg'", "images", "24 images", "none"),
    ("imagenet/train/star/0003.jpg", "images", "1 image", "none"),
    ("imagenet --format images", "images", "80 images", "none"),
    ("records/train.csv root=imagenet/train", "list", "60 images", "star (12)"),
    ("records/train.csv --format list root=imagenet/train", "list", "60 images", "star (12)"),
    ("records/tfrecord", "tfrecord", "60 records", "label 4 (12)"),
    ("records/tfrecord label_key=None", "tfrecord", "60 records", "none"),
    ("packed", "tfrecord", "30 records", "label 4 (6)"),
    ("records/caffe_lmdb", "caffe", "60 records", "label 4 (12)"),
    ("records/caffe2_lmdb/data.mdb", "caffe2", "60 records", "label 4 (12)"),
    ("records/train.rec", "recordio", "60 records", "label 4 (12)"),
    ("records/shards members=[\\'txt\\']", "webdataset", "60 records", "label 4 (12)"),
    ("records/cifar", "cifar10", "60 records", "label 4 (12)"),
    ("records/cifar prefix=test", "cifar10", "30 records", "label 4 (6)"),
    ("records/arrays", "numpy", "60 arrays", "none"),
    (INSTANCES, "coco", "12 images", "person ("),
    ("videos", "videos", "8 videos", "4: down (2), left (2)"),
    ("clips.txt", "videos", "2 videos", "label 1 (1)"),
    ("frames", "frames", "320 frames", "4: down (2), left (2)"),
    ("frames/up/0", "frames", "40 frames", "none"),
    ("sounds", "sounds", "6 audio files", "3: falling (2)"),
    ("notes.csv", "sounds", "1 audio file", "up (1)"),
]


@pytest.mark.thorough
@pytest.mark.parametrize("path, format, count, classes", DATASETS, ids=[d[0] for d in DATASETS])
def test_each_format_is_recognized_checked_and_drawn(run, path, format, count, classes):
    status, output, errors = run(f"check {path}")
    assert (status, errors, rows(output, "result")) == (0, "", [f"{count}, none bad"])
    assert rows(output, "format")[0].startswith(f"{format}: ")
    assert classes in rows(output, "classes")[0]
    assert run(f"preview {path} -n 2")[0] == 0
    with Image.open("preview.png") as page:
        assert np.asarray(page)[8:100, 8:100].std() > 5


def test_every_dataset_has_a_format_with_a_test_and_a_row_in_the_documentation():
    classes = {format.dataset.__name__ for format in FORMATS.values()}
    assert classes == set(rt.datasets.__all__) - {"BytesDataset", "Dataset", "ExternalSource"}
    assert set(FORMATS) == {format for _, format, *_ in DATASETS}
    assert all(f"`{name}`" in (ROOT / "docs/command.md").read_text() for name in FORMATS)


def test_check_reports_correct_statistics(run):
    sizes = [(10, 70), (20, 50), (20, 60), (1500, 40), (90, 30)]
    write({f"d/{'aabbb'[i]}/{i}.png": encode(picture(*s), "PNG") for i, s in enumerate(sizes)})
    assert run("check d")[1].splitlines()[1:] == [
        "classes       2: b (3), a (2)",
        "widths        10 to 1,500, median 20",
        "heights       30 to 70, median 50",
        "result        5 images, none bad",
    ]
    assert run("check clips.txt")[1].splitlines()[2:5] == [
        "widths        96",
        "heights       72",
        "frames        6 to 40, median 6; 46 in 2 videos",
    ]
    assert rows(run("check sounds")[1], "rates") == ["1: 22,050 Hz with 1 channel (6)"]
    objects = len(json.loads(Path(INSTANCES).read_text())["annotations"])
    assert f" {objects} with boxes, masks, keypoints;" in run(f"check {INSTANCES}")[1]


@pytest.mark.parametrize(
    "files, line, cause",
    [
        ({}, "check absent", "absent does not exist"),
        ({}, "check ''", "path is empty"),
        ({}, "check 'absent/*.jpg'", "Cannot find files"),
        ({}, "check imagenet", "several splits. Give one: imagenet/train, imagenet/val"),
        ({}, "check records", r"several kinds of data: recordio \(.*train.rec\), numpy"),
        ({}, "check coco", "contains 4 COCO annotation files. Give the path of one: coco/"),
        ({"d/a.doc": b"text"}, "check d", r"only files such as .*a\.doc. Choose with --format"),
        ({"d/.hidden": b""}, "check d", "contains no files"),
        ({"a.doc": b"text"}, "check a.doc", "from its file extension or its first bytes"),
        ({"d/x/a.rec": b"", "d/y/a.rec": b""}, "check d", "only in its subfolders"),
        ({}, "check records/train.csv", "as root="),
        ({}, "check videos sounds", "put a pattern in quotes"),
        ({}, "check videos colour=1", "no keyword colour. Its keywords are: classes, end_column"),
        ({}, "check imagenet/train classes=3", "wrong type"),
        ({}, "check videos --format sounds root=2017", "for a list file"),
        ({}, "preview videos -n 0", "--samples must be"),
        ({}, "preview videos -o a.txt", "must end in"),
        ({}, "preview videos -o absent/a.png", "cannot be written"),
        ({}, "preview videos --transform 'Absent()'", "'Absent' is not defined"),
        ({}, "preview sounds --transform ''", "must produce a spectrogram"),
        ({}, "preview . --format images", "would become a sample"),
    ],
)
def test_a_usage_error_names_its_cause(run, files, line, cause):
    write(files)
    status, _, errors = run(line)
    assert status == 2 and re.search(cause, errors), errors
    assert not list(Path().glob("*.png"))


def test_the_coco_image_folder_is_found_or_requested(run):
    write({"far/away/a.json": Path(INSTANCES).read_bytes()})
    assert "Add root=FOLDER" in run("check far/away")[2]
    assert run("check far/away root=coco/train2017")[0] == 0
    shutil.copytree("coco/train2017", "far/images")
    assert run("check far/away")[0] == 0


def truncate(contents):
    return contents[: len(contents) // 2]


def flip_a_bit(contents):
    return contents[:500] + bytes([contents[500] ^ 1]) + contents[501:]


@pytest.mark.parametrize(
    "original, path, pattern, damage, message",
    [
        ("imagenet/train", "d", "star/0003.jpg", truncate, "star/0003.jpg is truncated"),
        ("records/tfrecord", "d", "train-00001*", flip_a_bit, "00002, record 0 .* at byte 0 .*CRC"),
        ("records/shards", "d", "*0.tar", lambda c: c[:-15000], r"000.tar, record \d+.*truncated"),
        ("records/arrays", "d", "000007.npy", truncate, "000007.npy declares"),
        ("coco", f"d/{INSTANCES[5:]}", "train2017/*", lambda _: JPEG, "is 40 x 30, but its annot"),
        ("videos", "d", "up/1.mp4", truncate, "up/1.mp4 "),
        ("frames", "d", "up/1/39.jpg", truncate, "up/1/39.jpg is truncated"),
        ("frames", "d", "up/1/39.jpg", lambda _: JPEG, "39.jpg is 40 x 30, but .* 96 x 72"),
        ("sounds", "d", "rising/0.flac", lambda _: b"", "rising/0.flac is empty"),
    ],
)
def test_a_bad_record_is_listed(run, original, path, pattern, damage, message):
    shutil.copytree(original, "d")
    damaged_file = min(Path("d").glob(pattern))
    damaged_file.write_bytes(damage(damaged_file.read_bytes()))
    status, output, _ = run(f"check {path}")
    (bad,) = rows(output, "bad")
    assert status == 1 and re.search(message, bad) and output.endswith(", 1 bad\n"), output


def test_all_the_faulty_lines_of_a_list_are_listed(run):
    lines = ["a.jpg 1", "b 2", "a.jpg", "a.jpg NA", "a.jpg 0", "a.jpg a.png", "a.jpg NA"]
    write({"a.jpg": JPEG, "a.txt": "\n".join(lines).encode()})
    status, output, _ = run("check a.txt")
    found = sorted(int(re.search(r"line (\d+)", bad)[1]) for bad in rows(output, "bad"))
    assert (status, found) == (1, [2, 3, 4, 6, 7])
    with pytest.raises(rt.ArgumentError, match=r"line 2: .* has 5 faults"):
        rt.datasets.FileList("a.txt")
    write({"a.txt": b"a.jpg 1\n" + b"b 2\n" * 2000})
    with pytest.raises(rt.ArgumentError, match="has 1,000 or more faults"):
        rt.datasets.FileList("a.txt")


@pytest.mark.thorough
@pytest.mark.parametrize(
    "key, fault",
    [("annotations", {"bbox": [1]}), ("images", {"width": 0.5}), ("annotations", {"image_id": -1})],
)
def test_all_the_faulty_entries_of_a_coco_file_are_listed(run, key, fault):
    document = json.loads(Path(INSTANCES).read_text())
    for number in (1, 2, 4, 9):
        document[key][number] |= fault
    write({"a.json": json.dumps(document).encode()})
    status, output, _ = run("check a.json root=coco/train2017")
    heading = "left out" if "image_id" in fault else "bad"
    found = re.findall(rf'entry (\d+) of "{key}"', " ".join(rows(output, heading)))
    assert (status, found) == (heading == "bad", ["1", "2", "4", "9"])
    assert rows(output, "result")[0].startswith("12 images")
    assert run("preview a.json root=coco/train2017")[0] == 0


def test_images_that_look_alike_keep_their_classes(run):
    write({f"d/{kind}/{i:03}.jpg": JPEG for kind in ("good", "bent") for i in range(5)})
    _, output, errors = run("check d")
    assert rows(output, "classes") == ["2: bent (5), good (5)"] and "--format frames" in errors
    write({f"e/{i}.jpg": encode(picture(40, 30).resize((40 + i, 30))) for i in range(5)})
    assert rows(run("check e")[1], "result") == ["5 images, none bad"]


@pytest.mark.parametrize("frames", [1, 32, 33, 75])
def test_every_frame_of_a_video_is_decoded(run, frames, monkeypatch):
    write_video(Path("one.mp4"), frames)
    asked, clips = set(), _C.Clips
    monkeypatch.setattr(_C, "Clips", lambda *a: asked.update(a[2].ravel().tolist()) or clips(*a))
    assert run("check one.mp4")[0] == 0 and asked == set(range(frames))


@pytest.mark.parametrize("good", [0, 1])
def test_check_and_preview_handle_a_dataset_of_bad_files(run, good):
    write({f"d/{i:03}.jpg": JPEG if good and i == 301 else truncate(JPEG) for i in range(600)})
    status, output, _ = run("check d")
    assert (status, len(set(rows(output, "bad")))) == (1, 600 - good)
    status, output, errors = run("preview d")
    assert (status, "with 1 sample" in output) == (1 - good, good)
    assert len(errors.splitlines()) < 12


def test_large_images_come_in_small_batches(run, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 1 << 20)
    small, flat = picture(40, 30), Image.new("RGB", (500, 500))
    files = [encode(small)] * 3 + [encode(flat, "PNG"), encode(flat), JPEG + bytes(2 << 20)]
    samples = [(f"{i}.jpg", file, 0) for i, file in enumerate([*files, JPEG, b""])]
    write({f"d/{name}": file for name, file, _ in samples})
    records = rt.datasets.TFRecord(make_records.write_tfrecord(Path("r"), samples))
    for dataset in (rt.datasets.ImageFiles("d"), records):
        assert list(map(list, reading.batches_of(dataset))) == [[0, 1, 2], [3], [4], [5], [6, 7]]


def test_control_characters_in_names_are_escaped(run):
    odd = "\x1b[2J\n\x9b\u202e\udcff"
    write({f"d/{odd}/{odd}.jpg": b"", f"d/{odd}/{odd}b.jpg": JPEG, "d/猫/a.jpg": JPEG})
    write({f"e{odd}/a/a.jpg": JPEG, f"e{odd}/loose.jpg": JPEG, f"e{odd}/a/b.jpg": JPEG})
    for line in ("check d", "preview d", f"check 'e{odd}'", f"check 'absent{odd}'"):
        printed = "".join(run(line)[1:])
        assert r"\x1b[2J\n\x9b\u202e\udcff" in printed and printed.replace("\n", "").isprintable()
    assert "猫 (1)" in run("check d")[1]


def test_ctrl_c_exits_without_a_traceback(run, monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # may be SIG_IGN
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    before = our_threads()
    monkeypatch.setattr(check._Check, "add_sample", lambda *_: signal.raise_signal(signal.SIGINT))
    assert run("check imagenet/train")[::2] == (130, "interrupted\n")
    assert eventually(lambda: our_threads() <= before)


@pytest.mark.thorough
def test_the_cli_is_imported_lazily_and_exits_quietly_on_a_closed_pipe(data):
    program = (
        "import runpy, sys, rocal_torch; assert 'rocal_torch.cli' not in sys.modules\n"
        "runpy.run_module('rocal_torch', run_name='__main__')"
    )
    process = python("-c", program, "check", data / "imagenet/train")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_preview_overwrites_only_an_explicit_output_file(run):
    write({"preview.png": b"mine"})
    Path("preview-2.png").symlink_to("nowhere")
    assert rows(run("preview sounds -n 1")[1], "picture") == ["preview-3.png, with 1 sample"]
    assert Path("preview.png").read_bytes() == b"mine" and not Path("nowhere").exists()
    run("preview sounds -n 1 -o preview.png")
    run("preview sounds -n 1 -o other.png --seed 1")
    same, other = (Path(name).read_bytes() for name in ("preview.png", "other.png"))
    assert other != same == Path("preview-3.png").read_bytes()


@pytest.mark.parametrize("more", ["", "ConvertBoundingBoxFormat('CXCYWH')"])
def test_a_preview_draws_objects_where_they_are(run, more):
    person = {"id": 1, "name": "person", "keypoints": ["left_eye", "right_eye"]}
    annotation = {"image_id": 1, "category_id": 1, "bbox": [20, 30, 80, 60]}
    annotation |= {
        "keypoints": [30, 80, 2, 90, 80, 2],
        "segmentation": [[40, 40, 80, 40, 80, 70, 40, 70]],
    }
    images = [{"id": 1, "file_name": "a.png", "width": 224, "height": 112}]
    document = {"images": images, "categories": [person], "annotations": [annotation]}
    write({"d/a.png": encode(Image.new("RGB", (224, 112)), "PNG")})
    write({"d/a.json": json.dumps(document).encode()})
    assert run(f'preview d --transform "RandomHorizontalFlip(1), {more}"')[0] == 0
    with Image.open("preview.png") as page:
        colors = [
            page.getpixel((8 + 2 * (224 - x), 8 + 2 * y))
            for x, y in [(20, 60), (60, 90), (60, 55), (30, 80), (90, 80), (150, 60)]
        ]
    tint, black = (102, 0, 0), (0, 0, 0)
    assert colors == [drawing.BOX, drawing.BOX, tint, drawing.RIGHT, drawing.LEFT, black]


@pytest.mark.parametrize(
    "shape, dtype, size",
    [
        ((), "u1", (1, 1)),
        ((0, 5), "f4", (1, 1)),
        ((7,), "i8", (7, 1)),
        ((6, 7), "?", (7, 6)),
        ((6, 7, 3), "f2", (7, 6)),
        ((3, 6, 7), "c8", (7, 6)),
        ((2, 9, 6, 7), "u2", (7, 6)),
    ],
)
def test_an_array_of_any_shape_and_dtype_can_be_drawn(shape, dtype, size):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    image = drawing.picture_of(torch.from_numpy(array))
    assert image.size == size and (array.size < 2 or np.ptp(image) == 255)


@pytest.mark.thorough
def test_each_self_check_launches_the_kernels_that_it_lists():
    kernels, launched = EmulatedKernels(64), set()
    library, pointer = kernels._library, ctypes.c_void_p
    signature = ctypes.CFUNCTYPE(ctypes.c_int, pointer, *[ctypes.c_uint] * 7, *[pointer] * 3)
    handles = {name: address_of(library[name]) for name in KERNELS}
    launch, copy = signature(library.launcher(True)), address_of(library.copy)

    @signature
    def recording_launch(kernel, blocks, *more):
        launched.update(name for name in KERNELS if handles[name] == kernel and blocks)
        return launch(kernel, blocks, *more)

    kernels._driver = _C.Driver(address_of(recording_launch), copy, copy, handles)
    covered = []
    for self_check in CHECKS:
        self_check.run(Workspace(CPU, GpuQueue(kernels, CPU)))
        covered += self_check.kernels
        assert launched == set(covered), self_check.subject
    assert sorted(covered) == sorted(KERNELS)


@pytest.fixture
def with_kernels(monkeypatch):
    """Makes the doctor treat the CPU as a GPU that runs the given emulated kernels."""
    monkeypatch.setattr(doctor, "_gpus", lambda: [CPU])
    monkeypatch.setattr(doctor, "_describe", lambda device: "emulated")
    return lambda make: monkeypatch.setattr(doctor, "Kernels", lambda device: make())


@pytest.mark.thorough
def test_the_doctor_names_wrong_kernels_and_continues(run, with_kernels):
    with_kernels(lambda: EmulatedKernels(32, paint_masks="nothing"))
    status, output, _ = run("doctor")
    assert status == 1 and rows(output, "result") == ["FAILED"] and rows(output, "fix")
    assert re.match(r"FAILED: .* differ .* in \d+ of \d+ values", rows(output, "targets")[0])
    assert rows(output, "video") == ["ok: convert_frames"]


def test_the_doctor_bypasses_the_cache_and_passes_correct_kernels(run, with_kernels):
    caches, usual = [], os.environ["ROCAL_TORCH_CACHE"]
    with_kernels(lambda: caches.append(os.environ["ROCAL_TORCH_CACHE"]) or EmulatedKernels(64))
    status, output, _ = run("doctor")
    assert status == 0 and all(name in output for name in KERNELS)
    assert caches[0] != usual == os.environ["ROCAL_TORCH_CACHE"]
    for heading in (
        "Python",
        "torch",
        "torchvision",
        "libjpeg-turbo",
        "Pillow",
        "PyAV",
        "soundfile",
    ):
        assert re.match(r"\d+\.\d+", rows(output, heading)[0])


@pytest.fixture
def without_gpus(monkeypatch):
    monkeypatch.setattr(doctor, "_gpus", list)
    monkeypatch.setattr(installation, "unseen_gpus", list)


NO_OPERATOR = "raise RuntimeError('operator torchvision::nms does not exist')"


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(NO_OPERATOR, id="import-fails"),
        pytest.param(f"class ops:\n  def nms(*_): {NO_OPERATOR}", id="operator-fails"),
    ],
)
def test_the_doctor_fails_a_broken_torchvision(run, without_gpus, source, monkeypatch):
    write({"packages/torchvision.py": source.encode()})
    monkeypatch.syspath_prepend(Path("packages").absolute())
    monkeypatch.setitem(sys.modules, "torchvision", None)  # so that the fake is removed afterwards
    del sys.modules["torchvision"]
    status, output, _ = run("doctor")
    assert status == 1 and rows(output, "result") == ["FAILED"]
    assert rows(output, "torchvision") == [
        "FAILED: RuntimeError: operator torchvision::nms does not exist"
    ]
    (fix,) = rows(output, "fix")
    assert torch.__version__ in fix and "pip uninstall torchvision" in fix
    assert rows(output, "CPU")[0].startswith("ok")


def test_the_doctor_passes_without_torchvision(run, without_gpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    status, output, _ = run("doctor")
    assert status == 0 and rows(output, "torchvision")[0].startswith("not installed")


def test_the_doctor_looks_for_no_video_engine_without_pyav():
    program = (
        "import sys, torch; sys.modules['av'] = None\n"
        "from rocal_torch.cli import doctor\n"
        "print(doctor._video_engine(torch.device('cuda', 0)))"
    )
    assert output_of(python("-c", program, gpu=True)).startswith("no hardware video decoder")


def test_the_doctors_report_does_not_name_the_user(run, with_kernels, monkeypatch):
    def fail():
        raise rt.GpuError("/home/amd/lib.so: no amd\n/scratch/amd/x and '/tmp/of-amd/amdhip'")

    monkeypatch.setenv("HOME", "/home/amd")
    monkeypatch.setenv("LOGNAME", "amd")
    monkeypatch.setenv("ROCAL_TORCH_CACHE", "/dev/null/amd")
    with_kernels(fail)
    status, output, _ = run("doctor")
    assert status == 1 and rows(output, "compiling") == ["FAILED: ~/lib.so: no amd"]
    assert "/scratch/USER/x and '/tmp/of-USER/amdhip'" in output
    assert rows(output, "cache")[0].startswith("/dev/null/USER cannot be written")


@pytest.mark.parametrize(
    "driver, hip, cuda, obstacle, fix",
    [
        ("AMD", None, "13.0", None, "AMD GPU is present .* built for CUDA 13.0.* the ROCm build"),
        ("AMD", None, None, None, "built for the CPU only.* the ROCm build"),
        ("AMD", "7.1", None, None, "rocminfo"),
        ("AMD", "7.1", None, "access", "usermod -aG render"),
        ("AMD", "7.1", None, "hidden", "Unset HIP_VISIBLE_DEVICES"),
        ("NVIDIA", "7.1", None, None, "NVIDIA GPU is present .* ROCm .* the CUDA build"),
        ("NVIDIA", None, "13.0", None, "nvidia-smi"),
        (None, "7.1", None, None, "^none, .* --device=/dev/kfd"),
    ],
)
def test_the_doctor_explains_a_gpu_that_torch_cannot_see(
    run, driver, hip, cuda, obstacle, fix, monkeypatch
):
    for vendor in ("AMD", "NVIDIA"):
        monkeypatch.setattr(installation, f"{vendor}_DEVICE", Path(vendor))
    write({driver: b""} if driver else {})
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(os, "access", lambda *_: obstacle != "access")
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    if obstacle == "hidden":
        monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")
    status, output, _ = run("doctor")
    assert status == bool(driver) and re.search(fix, rows(output, "GPU")[0])


@pytest.mark.gpu
def test_the_doctor_passes_this_gpu(capsys):
    status, output = main(["doctor"]), capsys.readouterr().out
    assert status == 0 and all(name in output for name in KERNELS), output
    assert set(rows(output, "loader")) == {"ok: the gpu decoder matches Pillow"}


@pytest.mark.gpu
def test_the_doctor_fails_wrong_kernels_on_this_gpu(capsys, monkeypatch):
    wrong = kernel_source().replace("91881", "91000")
    monkeypatch.setattr("rocal_torch._runtime.driver.kernel_modules", lambda: [wrong])
    status, output = main(["doctor"]), capsys.readouterr().out
    assert status == 1 and "differ" in rows(output, "JPEG")[0], output


def test_real_images_are_bad_where_pillow_refuses_them(run, real_data):
    manifest = json.loads((real_data / "formats/manifest.json").read_text())
    images = [entry for entry in manifest if entry["kind"] == "image"]
    refused = {
        Path(entry["path"]).name for entry in images if not entry["expected"]["pillow_decodes"]
    }
    output = run(f"check {real_data}/formats/images")[1]
    assert {Path(line.split(" is ")[0]).name for line in rows(output, "bad")} == {
        *refused,
        HALF_GRAY,
    }
