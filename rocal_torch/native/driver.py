"""The few calls to HIP's runtime or CUDA's driver that torch does not offer."""

import ctypes
import functools
import threading
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from ..values.errors import GpuError
from .compiler import Compiler, kernel_source
from .libraries import load_library

# Each of our names for CUDA and for HIP. The arguments are the same.
_FUNCTIONS = {
    "load_module": ("cuModuleLoadData", "hipModuleLoadData"),
    "get_function": ("cuModuleGetFunction", "hipModuleGetFunction"),
    "launch": ("cuLaunchKernel", "hipModuleLaunchKernel"),
    "upload": ("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"),
    "download": ("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"),
    "pin": ("cuMemHostRegister_v2", "hipHostRegister"),
    "unpin": ("cuMemHostUnregister", "hipHostUnregister"),
    "set_capture_mode": ("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode"),
}
_PIN_PORTABLE = 1
_CAPTURE_RELAXED = 2

_thread = threading.local()


@functools.cache
def _library() -> ctypes.CDLL:
    return load_library("amdhip64") if torch.version.hip else load_library("cuda")


@functools.cache
def _function(name: str) -> Any:
    # These take microseconds: less than handing the GIL over and getting it back.
    quick = name in ("launch", "upload", "download")
    library = ctypes.PyDLL(_library()._name) if quick else _library()
    return getattr(library, _FUNCTIONS[name][bool(torch.version.hip)])


def _call(name: str, *arguments: Any) -> None:
    if status := _function(name)(*arguments):
        raise GpuError(f"{_function(name).__name__} failed with status {status}")


def attach_thread(device: torch.device) -> None:
    """Gives the calling thread the device's context, which CUDA's driver calls need."""
    if torch.version.hip or getattr(_thread, "attached", False):
        return
    cuda, context = _library(), ctypes.c_void_p()
    cuda.cuCtxGetCurrent(ctypes.byref(context))
    if not context.value:
        cuda.cuCtxSetCurrent(_primary_context(device.index))
    _thread.attached = True


@functools.cache
def _primary_context(index: int) -> ctypes.c_void_p:
    handle, context = ctypes.c_int(), ctypes.c_void_p()
    _library().cuDeviceGet(ctypes.byref(handle), index)
    _library().cuDevicePrimaryCtxRetain(ctypes.byref(context), handle)
    return context


def prepare_thread(device: torch.device) -> None:
    """Lets one of our threads use the GPU, also while another thread records a CUDA graph."""
    attach_thread(device)
    with suppress(GpuError):
        _call("set_capture_mode", ctypes.byref(ctypes.c_int(_CAPTURE_RELAXED)))


def pin(address: int, size: int) -> None:
    _call("pin", ctypes.c_void_p(address), ctypes.c_size_t(size), _PIN_PORTABLE)


def unpin(address: int) -> None:
    _call("unpin", ctypes.c_void_p(address))


class Copy(NamedTuple):
    to: int
    origin: int
    size: int

    def arguments(self) -> tuple[Any, ...]:
        return ctypes.c_void_p(self.to), ctypes.c_void_p(self.origin), ctypes.c_size_t(self.size)


class Submission(NamedTuple):
    uploads: list[Copy]
    launches: list[tuple[str, int, int]]  # kernel, blocks, threads
    argument: bytes  # the same for each kernel
    downloads: list[Copy]


class Kernels:
    """Our kernels, loaded on one GPU."""

    def __init__(self, device: torch.device) -> None:
        properties = torch.cuda.get_device_properties(device)
        amd = torch.version.hip
        target = properties.gcnArchName if amd else f"sm_{properties.major}{properties.minor}"
        # Kept, because HIP may read a module's image only when a kernel is first used.
        self._code = Compiler.of_torch().cached(kernel_source(), target)
        self._device = device
        self._module = ctypes.c_void_p()
        self._functions: dict[str, ctypes.c_void_p] = {}
        with torch.cuda.device(device):
            attach_thread(device)
            _call("load_module", ctypes.byref(self._module), self._code)

    def submit(self, submission: Submission) -> None:
        """Queues the work on torch's current stream."""
        with torch.cuda.device(self._device):
            attach_thread(self._device)
            stream = ctypes.c_void_p(torch.cuda.current_stream(self._device).cuda_stream)
            for copy in submission.uploads:
                _call("upload", *copy.arguments(), stream)
            arguments = (ctypes.c_char_p * 1)(submission.argument)
            for name, blocks, threads in submission.launches:
                kernel = self._functions.get(name) or self._find(name)
                _call("launch", kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, None)
            for copy in submission.downloads:
                _call("download", *copy.arguments(), stream)

    def _find(self, name: str) -> ctypes.c_void_p:
        kernel = ctypes.c_void_p()
        _call("get_function", ctypes.byref(kernel), self._module, name.encode())
        self._functions[name] = kernel
        return kernel
