"""The code for AMD GPUs, on the real hiprtc and on a stand-in for HIP's runtime."""

import contextlib
import ctypes
import functools
import importlib.util
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import rocal_torch as rt
from rocal_torch import _C, _self_check
from rocal_torch._core.specs.resampling import Filter
from rocal_torch._core.workspace import Workspace
from rocal_torch._runtime import compiler, driver, gpu_queue, libraries, media_libraries
from rocal_torch._runtime.buffers import Buffer, pinned_memory
from tests.utils.images import assert_same, encode, picture, pillow_resize, pillow_rgb, read
from tests.utils.toolchain import NATIVE, build, emulator_library, generated, missing, tool

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(bool(torch.version.hip), reason="the real runtime is loaded"),
]

TARGETS = ["gfx1100", "gfx942:sramecc+:xnack-"]  # the stand-in's GPUs
CPU, SECOND_GPU = torch.device("cpu"), torch.device("cuda:1")
FILES = [encode(picture(90 + 70 * i, 200 - 30 * i), subsampling=i) for i in range(3)]
NOTHING = 'extern "C" __global__ void nothing() {}'


def copy_to(path, original):
    path.parent.mkdir(parents=True)
    return shutil.copy(original, path)


@pytest.fixture(scope="module")
def torch_folder(tmp_path_factory):
    """With the stand-in where a ROCm build of torch has the runtime."""
    triton = importlib.util.find_spec("triton") or missing("HIP's headers, which triton carries")
    headers = Path(triton.origin).parent / "backends/amd/include"
    flags = ["-fPIC", "-fno-gnu-unique", "-D__HIP_PLATFORM_AMD__", f"-isystem{headers}"]
    library = build([NATIVE / "hip_stand_in.cpp"], flags, ["-shared", "-ldl"])
    folder = tmp_path_factory.mktemp("packages") / "torch"
    copy_to(folder / "lib/libamdhip64.so", library)
    return folder


@pytest.fixture
def hip(torch_folder, monkeypatch):
    """The stand-in, under a torch that passes for a ROCm build. Tensors stay on the CPU."""
    hiprtc, check = tool("hiprtc/lib/libhiprtc.so"), _self_check.check
    hip = ctypes.CDLL(str(torch_folder / "lib/libamdhip64.so"))

    @contextlib.contextmanager
    def on(device):
        hip.hipGetDevice(ctypes.byref(before := ctypes.c_int()))
        assert hip.hipSetDevice(device.index) == 0
        try:
            yield
        finally:
            hip.hipSetDevice(before)

    @functools.cache
    def stream_of(device):
        with on(device):
            hip.hipStreamCreate(ctypes.byref(stream := ctypes.c_void_p()))
        return SimpleNamespace(cuda_stream=stream.value)

    def forget_the_vendor():
        for cached in (driver._library, driver._function, media_libraries._open_engine):
            cached.cache_clear()

    for index, wave_size in enumerate([32, 64]):
        hip.use_emulator(index, bytes(emulator_library(wave_size)))
    properties = [SimpleNamespace(gcnArchName=target) for target in TARGETS]
    monkeypatch.setitem(sys.modules, "rocm_sdk", SimpleNamespace(find_libraries=lambda _: [hiprtc]))
    monkeypatch.setattr(torch, "__file__", str(torch_folder / "__init__.py"))
    monkeypatch.setattr(torch.version, "hip", "6.3.42134")
    monkeypatch.setattr(torch.cuda, "device", on)
    monkeypatch.setattr(torch.cuda, "current_stream", stream_of)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: properties[gpu.index])
    monkeypatch.setattr(_self_check, "_kernels", {})
    monkeypatch.setattr(_self_check, "check", lambda kernels, _: check(kernels, CPU))
    forget_the_vendor()
    yield hip
    hip.make_fail(b"")
    forget_the_vendor()


def resized_by_a_lane(kernels, device):
    """On a new thread, whose current GPU is the first, and from pinned memory."""

    def lane():
        driver.prepare_thread(device)
        workspace = Workspace(CPU, gpu_queue.GpuQueue(kernels, CPU))
        workspace.arena, workspace.tables = (
            Buffer(functools.partial(pinned_memory, device)) for _ in range(2)
        )
        images = read(FILES, workspace).resize(40, 33, Filter.BICUBIC).tensor()
        assert +workspace.report.decoders == {"gpu": len(FILES)}
        return images

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lane).result()


def assert_pillows(images):
    for file, image in zip(FILES, images, strict=True):
        assert_same(image, pillow_resize(pillow_rgb(file), 40, 33, Filter.BICUBIC))


@pytest.mark.parametrize("index", range(len(TARGETS)), ids=TARGETS)
def test_from_finding_the_libraries_to_pillows_pixels(hip, index, caplog, capfd):
    device = torch.device("cuda", index)
    kernels = _self_check.trusted_kernels(device)
    assert kernels, caplog.text
    counted = [b"pinned copies", b"pageable copies", b"relaxed threads", b"hipHostUnregister"]
    before = [hip.count_of(what) for what in counted]
    assert_pillows(resized_by_a_lane(kernels, device))
    assert [hip.count_of(what) - n for what, n in zip(counted, before, strict=True)] == [3, 0, 1, 2]
    assert (hip.pinned_blocks(), caplog.text, capfd.readouterr().err) == (0, "", "")


@pytest.mark.parametrize(
    "function",
    [
        "hipModuleLoadData",
        "hipModuleGetFunction",
        "hipMemcpyHtoDAsync",
        "hipModuleLaunchKernel",
        "hipMemcpyDtoHAsync",
    ],
)
def test_a_failure_is_named_and_not_left_for_torch_to_find(hip, function, caplog):
    hip.make_fail(function.encode())
    assert _self_check.trusted_kernels(SECOND_GPU) is None
    assert "decoded on the CPU" in caplog.text and "hipErrorOutOfMemory" in caplog.text
    assert hip.hipGetLastError() == 0


def test_code_for_another_gpu_is_refused(hip, monkeypatch, caplog):
    wrong = SimpleNamespace(gcnArchName=TARGETS[0])
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: wrong)
    assert _self_check.trusted_kernels(SECOND_GPU) is None
    assert "hipErrorNoBinaryForGpu" in caplog.text


def test_memory_that_cannot_be_pinned_still_serves(hip, caplog):
    hip.make_fail(b"hipHostRegister")
    assert_pillows(resized_by_a_lane(driver.Kernels(SECOND_GPU), SECOND_GPU))
    assert caplog.text.count("cannot be pinned") == 1


def test_a_crash_of_the_compiler_is_survived(hip):
    with pytest.raises(rt.GpuError, match=r"(?s)gfx950.*status -"):  # which is newer than hiprtc
        compiler.Compiler.of_torch().compile(NOTHING, "gfx950")
    with pytest.raises(rt.GpuError, match="unknown type name 'nonsense'"):
        compiler.Compiler.of_torch().compile("nonsense", TARGETS[0])


def test_hiprtc_gets_the_comgr_that_torch_has_loaded(hip, tmp_path, monkeypatch):
    # torch's wheel has this library only under a name without a version.
    for path in tool("hiprtc/lib").glob("*.so*"):
        if not path.name.startswith("libamd_comgr.so."):
            (tmp_path / path.name).symlink_to(path)
    wheels = compiler.Compiler(ctypes.CDLL(str(tmp_path / "libhiprtc.so")), amd=True)
    with pytest.raises(rt.GpuError):
        wheels.compile(NOTHING, TARGETS[0])
    monkeypatch.setattr(compiler, "loaded_copy", lambda name: str(tmp_path / name))
    assert b"nothing.kd" in wheels.compile(NOTHING, TARGETS[0])


def test_of_several_loaded_runtimes_torchs_is_taken(tmp_path, monkeypatch):
    library = build([generated("empty.cpp", "int main() {}")], ["-fPIC"], ["-shared"])
    places = ["system/lib", "packages/torch/lib", "opt/rocm/lib"]
    copies = [str(copy_to(tmp_path / place / "libruntime.so", library)) for place in places]
    assert len({ctypes.CDLL(copy)._handle for copy in copies}) == 3
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "packages/torch/__init__.py"))
    assert libraries.load_library("runtime")._name == copies[1]


@pytest.mark.parametrize("error", [ModuleNotFoundError, FileNotFoundError])
def test_a_library_that_rocm_sdk_lacks_raises_a_gpu_error(hip, error):
    sys.modules["rocm_sdk"].find_libraries = mock.Mock(side_effect=error)
    with pytest.raises(rt.GpuError, match=r"libabsent\.so"):
        libraries.load_library("absent")


def test_a_prefetch_threads_event_has_no_flag_but_the_blocking_one(hip, monkeypatch):
    monkeypatch.setattr(torch.cuda, "Event", dict)
    assert Workspace(SECOND_GPU)._event == {"blocking": True, "enable_timing": True}


@pytest.mark.parametrize("listed, node", [("c1", "/dev/dri/renderD136"), ("c7", "")])
def test_videos_go_to_the_engine_of_the_loaders_gpu(hip, listed, node, tmp_path, monkeypatch):
    for name in ["c0:00.0/drm/renderD128", f"{listed}:00.0/drm/renderD136", "c1:00.0/drm/card2"]:
        (tmp_path / f"0000:{name}").mkdir(parents=True)
    monkeypatch.setattr(media_libraries, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(_C.VideoEngine, "open_ffmpeg", opened := mock.Mock(return_value=None))
    assert media_libraries.video_engine(SECOND_GPU)
    opened.assert_called_once_with("vaapi", node, 0)


def test_ffmpeg_is_told_the_node(tmp_path):
    media_libraries.load_ffmpeg()
    # PyAV's wheel lacks VAAPI, but DRM opens a node in the same way.
    assert (
        "No such file" in _C.VideoEngine().open_ffmpeg("drm", str(tmp_path / "renderD128"), 0).text
    )
