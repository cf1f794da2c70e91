import gc
import os
from pathlib import Path

import pytest
import torch

from rocal_torch import _C
from rocal_torch import compat as R
from rocal_torch._core.workspace import Workspace
from rocal_torch._log import inform_once, warn_once
from rocal_torch._runtime.gpu_queue import GpuQueue
from rocal_torch._self_check import trusted_kernels
from tests.utils.images import write_folder
from tests.utils.loaders import output_of, python
from tests.utils.toolchain import ROOT, EmulatedKernels

GPU = pytest.param("cuda", marks=pytest.mark.gpu)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no GPU")


def pytest_configure(config):
    if config.getoption("--require-gpu") and not torch.cuda.is_available():
        pytest.exit("torch sees no GPU, and these tests need one", returncode=1)


def pytest_itemcollected(item):
    if "real_data" in item.fixturenames or "emulated" in item.name:
        item.add_marker(pytest.mark.thorough)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk torch and thousands of tests


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True, scope="session")
def private_kernel_cache(tmp_path_factory):
    os.environ["ROCAL_TORCH_CACHE"] = str(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(autouse=True)
def fresh_process_state():
    torch.manual_seed(0)
    warn_once.cache_clear()
    inform_once.cache_clear()


@pytest.fixture(params=["cpu", GPU])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", "emulated32", "emulated64", GPU])
def workspace(request):
    """Each way to decode: libjpeg, the kernels in the emulator, and the kernels on a GPU."""
    device = torch.device("cuda:0" if request.param == "cuda" else "cpu")
    kernels = trusted_kernels(device)
    assert kernels or request.param != "cuda", "the kernels failed their self-check"
    if request.param.startswith("emulated"):
        kernels = EmulatedKernels(int(request.param[-2:]))
    return Workspace(device, kernels and GpuQueue(kernels, device), _C.ThreadPool(4))


@pytest.fixture
def cpu():
    """A workspace for what runs on the CPU whatever the device."""
    return Workspace(torch.device("cpu"))


@pytest.fixture(scope="session")
def real_data():
    if "ROCAL_TORCH_TEST_DATA" not in os.environ:
        pytest.skip("needs ROCAL_TORCH_TEST_DATA, a folder of real images")
    return Path(os.environ["ROCAL_TORCH_TEST_DATA"])


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """37 JPEGs of different sizes in three classes. Tests that change files make their own."""
    return write_folder(tmp_path_factory.mktemp("folder"), 37)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    output_of(python(ROOT / "examples/make_shapes.py", folder, "--per-class", 12))
    return folder


@pytest.fixture(scope="session")
def scenes_in_coco_layout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    output_of(python(ROOT / "examples/make_scenes.py", folder, "--images", 12))
    return folder


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    output_of(python(ROOT / "examples/make_media.py", folder, "--per-class", 2))
    return folder


@pytest.fixture
def create(device):
    """Makes rocAL contexts on the device, and releases them afterwards."""
    mode = R.ROCAL_PROCESS_GPU if device == "cuda" else R.ROCAL_PROCESS_CPU
    contexts = []

    def make(batch_size, **options):
        contexts.append(R.rocalCreate(batch_size, mode, **{"cpu_thread_count": 2} | options))
        return contexts[-1]

    R.rocalSetSeed(0)
    yield make
    for context in contexts:
        R.rocalRelease(context)
