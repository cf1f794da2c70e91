"""Makes a virtual environment that holds this project, on the torch that suits the machine.

A torch that the running Python already has is reused, and never replaced.
TORCH_INDEX=<url> chooses where torch and torchvision come from; TORCH_INDEX=pip is pip's default.
"""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
PYTORCH_WHEELS = "https://download.pytorch.org/whl/"
TORCHAUDIO = "torchaudio==2.11.0"  # as in pyproject.toml
ROCM_BUILD = "rocm7.1"


def installed_version(package):
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def torch_indexes(torch_version, has_amd_gpu, has_nvidia_gpu):
    """Where to look for torch and torchvision, in order. None is pip's default."""
    if chosen := os.environ.get("TORCH_INDEX"):
        return [None if chosen == "pip" else chosen]
    if torch_version:
        # torchvision has to come from the same build as torch.
        build = re.search(r"\+(cpu|cu\d+|rocm\d+\.\d+)", torch_version)
        return [PYTORCH_WHEELS + build[1] if build else None]
    if has_amd_gpu:
        return [PYTORCH_WHEELS + ROCM_BUILD]
    # The default build is CUDA's. It runs without a GPU too, but is several gigabytes larger.
    return [None] if has_nvidia_gpu else [PYTORCH_WHEELS + "cpu", None]


def main(folder):
    venv.create(folder, with_pip=True, symlinks=True)
    pip = [Path(folder, "bin", "python"), "-m", "pip", "install", "--disable-pip-version-check"]
    torch_version = installed_version("torch")
    torch = f"torch=={torch_version}" if torch_version else "torch"
    if torch_version:
        # Unlike --system-site-packages, this also reaches into another virtual environment.
        home = str(importlib.metadata.distribution("torch").locate_file(""))
        packages = sysconfig.get_path("purelib", "posix_prefix", {"base": folder})
        folders = dict.fromkeys([home, sysconfig.get_path("purelib")])
        Path(packages, "reused_torch.pth").write_text("".join(f"{f}\n" for f in folders))

    gpus = os.path.exists("/dev/kfd"), shutil.which("nvidia-smi") is not None
    if not (torch_version and installed_version("torchvision")):
        for index in torch_indexes(torch_version, *gpus):
            source = ["--index-url", index] if index else []
            if subprocess.call([*pip, *source, torch, "torchvision"]) == 0:
                break
        else:
            sys.exit(
                f"Could not install {torch} with a torchvision that fits it. Install both yourself "
                "(https://pytorch.org/get-started/locally/), then run this again."
            )
    if index := torch_indexes(torch_version, *gpus)[0]:  # or else the test extra brings CUDA's
        subprocess.call([*pip, "--index-url", index, "--no-deps", TORCHAUDIO])
    sys.exit(subprocess.call([*pip, torch, "--editable", f"{PROJECT}[examples,test]"]))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
