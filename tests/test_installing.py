"""The README's commands in a fresh clone, and each kind of package in a new environment.

These take what is committed, and install torch anew; so only `make test-install` runs them.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual import commands_in
from toolchain import ROOT

ENVIRONMENT_SCRIPT = runpy.run_path(ROOT / "scripts/make_environment.py")

MAIN_JOB = """
import json, sys, time
import torch
start = time.perf_counter()
import rocal_torch as rt
seconds, touched_gpu = time.perf_counter() - start, torch.cuda.is_initialized()
import numpy as np
from PIL import Image

dataset = rt.datasets.ImageFolder(sys.argv[1], rt.transforms.Resize((9, 9)))
images, _ = next(iter(rt.DataLoader(dataset, 37)))
for image, path in zip(images, dataset.paths, strict=True):
    whole = Image.open(path).convert("RGB")
    narrow = whole.resize((9, whole.height), Image.BILINEAR)  # Pillow 13 may start with the height
    expected = np.array(narrow.resize((9, 9), Image.BILINEAR))
    assert image.permute(1, 2, 0).tolist() == expected.tolist()
print(json.dumps([rt.__file__, touched_gpu, seconds]))
"""


def shell(line, environment, folder):
    """Runs a line in a virtual environment, with no hipcc, nvcc or PYTHONPATH."""
    gpu_compilers = {Path(path).parent for path in map(shutil.which, ["hipcc", "nvcc"]) if path}
    tools = Path(shutil.which("g++")).parent
    if tools in gpu_compilers:
        pytest.skip("hipcc or nvcc lies beside g++")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables["PATH"] = f"{environment}/bin:{tools}"
    done = subprocess.run(
        line, shell=True, cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def new_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return next(folder.glob("lib/*/site-packages"))


@pytest.fixture(scope="module")
def only_torch(tmp_path_factory):
    packages = new_environment(folder := tmp_path_factory.mktemp("torch"))
    version = ENVIRONMENT_SCRIPT["installed_version"]("torch")
    (index,) = ENVIRONMENT_SCRIPT["torch_indexes"](version, False, False)
    shell(f"pip install torch=={version} {f'--index-url {index}' if index else ''}", folder, folder)
    yield packages
    shutil.rmtree(folder)  # it is gigabytes


@pytest.fixture
def environment(only_torch, tmp_path):
    """A user's own, with their torch."""
    (new_environment(tmp_path / "env") / "torch.pth").write_text(f"{only_torch}\n")
    return tmp_path / "env"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    subprocess.run(
        ["git", "clone", "-q", ROOT, folder := tmp_path_factory.mktemp("clone")], check=True
    )
    return folder


@pytest.fixture(scope="module")
def dist(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, clone], check=True)
    return folder


def assert_it_works(environment, images):
    (job := environment.parent / "job.py").write_text(MAIN_JOB)
    home, touched_gpu, seconds = json.loads(
        shell(f"python {job} {images}", environment, job.parent)
    )
    print(f"importing took {seconds:.2f} s")
    package = Path(home).parent
    assert package.is_relative_to(environment) and not touched_gpu
    assert not (package.parent / "torch").exists(), "pip has replaced the user's torch"
    needed = ["py.typed", "native/*.pyi", "csrc/kernels/*", "csrc/shared/*"]
    for pattern in needed:
        assert len([*package.glob(pattern)]) == len([*ROOT.glob(f"rocal_torch/{pattern}")]) > 0
    assert "37 images, none bad" in shell(f"rocal-torch check {images}", environment, job.parent)


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_a_package_installs_and_runs(kind, clone, dist, environment, folder):
    sources = {"wheel": f"{dist}/*.whl", "sdist": f"{dist}/*.tar.gz", "git": f"git+file://{clone}"}
    shell(f"pip install --no-cache-dir {sources[kind]}", environment, environment)
    assert_it_works(environment, folder)


def test_the_readmes_commands(clone, environment, folder):
    commands = commands_in(ROOT / "README.md")
    # The tests are running already, and ROCm's torch would be several gigabytes more.
    commands.remove("make test")
    index = ENVIRONMENT_SCRIPT["PYTORCH_WHEELS"] + ENVIRONMENT_SCRIPT["ROCM_BUILD"]
    commands.remove(f"pip install torch torchvision --index-url {index}")
    printed = {line: shell(line, environment, clone) for line in dict.fromkeys(commands)}
    assert "epoch 6/6: validation accuracy" in printed["make demo"]
    assert_it_works(environment, folder)
