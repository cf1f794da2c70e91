"""The manual's code blocks, links and pictures."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from make_records import write_all
from PIL import Image
from torchvision.transforms import v2

from rocal_torch import transforms as T
from rocal_torch.cli import doctor, installation, main
from tests.utils.coco_files import ANNOTATED_ROWS
from tests.utils.docs import PAGES, blocks_in, commands_in, examples_in
from tests.utils.images import encode, picture
from tests.utils.loaders import contents
from tests.utils.toolchain import ROOT
from tests.utils.transform_cases import CLIP_ROWS

pytestmark = pytest.mark.thorough

README, COMMAND, PORTING = ROOT / "README.md", ROOT / "docs/command.md", ROOT / "docs/porting.md"


def test_every_block_that_is_not_python_has_its_test():
    blocks = [(page.name, language) for page in PAGES for language, _ in blocks_in(page)]
    assert [block for block in blocks if block[1] != "python"] == [
        ("README.md", "diff"),
        *[("README.md", "sh")] * 2,  # in packaging/test_installing.py
        *[("architecture.md", "text")] * 2,  # diagrams
        ("benchmark.md", "sh"),
        *[("command.md", "sh")] * 3,
        ("command.md", "text"),
        ("command.md", "sh"),
        ("porting.md", "cpp"),
    ]


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_documented_examples_run(
    page, shapes, scenes_in_coco_layout, media, tmp_path, monkeypatch, capsys
):
    shutil.copytree(shapes, tmp_path / "imagenet")
    shutil.copytree(scenes_in_coco_layout, tmp_path / "coco")
    shutil.copytree(media, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    if "make_records.py" in page.read_text():
        write_all(tmp_path / "imagenet/train", tmp_path / "records")
    exec(compile("\n".join(examples_in(page)), page.name, "exec"), {})
    assert capsys.readouterr().out, "each page's examples show something"


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_one_changed_line_gives_the_same_batches(folder):
    dataset = torchvision.datasets.ImageFolder(folder, v2.Compose([v2.CenterCrop(8), v2.ToImage()]))

    def batches(sign):
        lines = examples_in(README, "diff")[0].splitlines()
        names = {"torch": torch, "dataset": dataset}
        torch.manual_seed(0)
        exec("\n".join(line[1:] for line in lines if line[0] == sign), names)
        return contents(names["loader"])

    assert batches("-") == batches("+") != []


def test_the_documented_commands_run(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "_gpus", list)
    monkeypatch.setattr(installation, "unseen_gpus", list)
    monkeypatch.chdir(tmp_path)
    for line in commands_in(COMMAND):
        program, *arguments = shlex.split(line)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(ROOT / arguments[0], run_name="__main__")
        else:
            assert (program, main(arguments)) == ("rocal-torch", 0), line


def test_the_documented_report_is_what_check_prints(tmp_path, capsys):
    sizes = [(98, 96), (1024, 768), (500, 375)]
    files = [encode(picture(*size)) for size in sizes]
    for name, count in {"cat": 100, "dog": 120}.items():
        (tmp_path / name).mkdir()
        for i in range(count):
            (tmp_path / f"{name}/{i}.jpg").write_bytes(files[min(i, 2)])
    (tmp_path / "cat/17.jpg").write_bytes(files[2][:2000])
    assert main(["check", str(tmp_path), "--format=classes"]) == 1
    printed = capsys.readouterr().out.replace(str(tmp_path), "/data/pets")
    assert [printed] == examples_in(COMMAND, "text")


@pytest.mark.slow
def test_the_documented_benchmark_runs(folder):
    briefly = "OPTIONS=--only rocal_torch --files=8 --batch-size=4 --seconds=0.1 --runs=1"
    for line in commands_in(ROOT / "docs/benchmark.md"):
        command = shlex.split(line.replace("my/photos", str(folder)))
        command += ["--assume-old=build", f"RUN={sys.executable}", briefly]
        table = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
        assert re.search(r"\nrocal_torch +[\d,]+ ", table), table


def test_the_c_program_and_its_python_port_make_the_same_calls():
    """Running it would take rocAL, so this compares the calls, all but the copy to a pointer."""

    def calls(program):
        found = re.findall(r"(rocal[A-Z]\w+)\(([^()]*)", program)
        return [
            (name, re.sub(r"\s", "", given).lower()) for name, given in found if "Copy" not in name
        ]

    (in_c,), in_python = examples_in(PORTING, "cpp"), examples_in(PORTING)[0]
    assert calls(in_c) == calls(in_python) != []


def test_links_between_pages():
    def anchors(page):
        headings = re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to #{anchor}"
    listed = set(re.findall(r"\]\(([^)#]+\.md)", README.read_text()))
    assert listed == {str(page.relative_to(ROOT)) for page in PAGES if page != README}


def test_the_gallery_shows_every_transform_that_changes_a_picture(tmp_path):
    script = runpy.run_path(ROOT / "scripts/make_gallery.py")
    script["main"](tmp_path / "gallery.jpg")
    with (
        Image.open(tmp_path / "gallery.jpg") as made,
        Image.open(ROOT / "docs/gallery.jpg") as kept,
    ):
        assert made.size == kept.size
    transforms = {
        name for name in set(T.__all__) - {"audio"} if issubclass(getattr(T, name), T.Transform)
    }
    assert transforms - {name for name, *_ in script["EXAMPLES"]} == {
        *(
            "RandomApply",
            "RandomChoice",
            "RandomOrder",
            "MultiView",
            "OneHot",
            "ToDtype",
            "Quantize",
        ),
        *("Batched", "Lambda", "TensorTransform", "Transform"),
        *(
            "ImageOnly",
            "KeepVisible",
            "ScaleJitter",
            "RandomShortestSize",
            *ANNOTATED_ROWS,
            *CLIP_ROWS,
        ),
    }


def test_the_chart_shows_the_benchmarks_figures():
    chart = runpy.run_path(ROOT / "scripts/make_chart.py")["chart"]()
    assert chart.count("<rect") > 3 and chart == (ROOT / "docs/speed.svg").read_text()


def test_the_picture_of_detection_can_be_drawn_again(tmp_path):
    runpy.run_path(ROOT / "scripts/make_detection_picture.py")["main"](tmp_path / "made.jpg")
    with Image.open(tmp_path / "made.jpg") as made, Image.open(ROOT / "docs/detection.jpg") as kept:
        assert np.abs(np.subtract(made, kept, dtype=float)).mean() < 1
