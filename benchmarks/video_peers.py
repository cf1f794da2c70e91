"""Benchmark configurations that load random video clips with other libraries.

Each one reads a clip from a different file for every sample, resizes it and normalizes it.
"""

import collections
import ctypes
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from configurations import MEAN, STD, torch_batches

FRAMES, FRAME_RATE, CLIP_LENGTH, CLIP_SIZE = 300, 30, 16, (224, 224)
DECODING_THREADS, BATCHES_IN_FLIGHT = 28, 3


def paths_in(root):
    return sorted(map(str, Path(root).iterdir()))


def random_start():
    return random.randrange(FRAMES - CLIP_LENGTH + 1)


def normalized(batches, settings):
    """Converts and normalizes [B, T, C, H, W] batches of values from 0 to 255, in one kernel."""
    mean, std = torch.tensor([MEAN, STD], device=settings.device)[..., None, None]
    scale, bias = (1 / (255 * std)).to(settings.dtype), (-mean / std).to(settings.dtype)
    return (torch.addcmul(bias, clips, scale) for clips in batches)


class Clips(torch.utils.data.Dataset):
    def __init__(self, root, read_clip):
        self.paths, self.read_clip = paths_in(root), read_clip

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.read_clip(self.paths[index]), 0


def pyav_clips(root, settings, tuned=False):
    """Seeks to the preceding keyframe in torch's workers. If `tuned`, FFmpeg also resizes."""
    import av
    from torchvision.transforms.v2.functional import resize

    size = {"height": CLIP_SIZE[0], "width": CLIP_SIZE[1]} if tuned else {}

    def read_clip(path):
        frames = []
        with av.open(path) as file:
            stream = file.streams.video[0]
            stream.thread_count = 1
            start = int(random_start() / (FRAME_RATE * stream.time_base))
            file.seek(start, stream=stream)
            for frame in file.decode(stream):
                if frame.pts >= start:
                    frames.append(frame.to_ndarray(format="rgb24", threads=1, **size))
                if len(frames) == CLIP_LENGTH:
                    break
        return resize(torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2), CLIP_SIZE)

    return normalized(torch_batches(Clips(root, read_clip), settings), settings)


def torchcodec_clips(root, settings, resize_in_decoder=False):
    """Decodes on the CPU in torch's workers. The decoder's resize is faster for large frames."""
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize
    from torchvision.transforms.v2.functional import resize

    transforms = [Resize(CLIP_SIZE)] if resize_in_decoder else None

    def read_clip(path):
        decoder = VideoDecoder(
            path, num_ffmpeg_threads=1, seek_mode="approximate", transforms=transforms
        )
        start = random_start()
        # The clip keeps its channels last in memory, so collating it is a plain copy.
        return resize(decoder[start : start + CLIP_LENGTH], CLIP_SIZE).permute(0, 2, 3, 1)

    batches = torch_batches(Clips(root, read_clip), settings)
    return normalized((clips.permute(0, 1, 4, 2, 3) for clips in batches), settings)


def threaded_batches(root, settings, decode, threads):
    """Yields batches of resized clips from a pool of threads, each with its own CUDA stream.

    `decode` takes a path and returns a [T, C, H, W] clip on the device.
    """
    paths, on_gpu = paths_in(root), settings.device == "cuda"

    def start_thread():
        if on_gpu:
            torch.cuda.set_stream(torch.cuda.Stream())
            torch.cuda.synchronize()  # makes the primary context current on this thread

    def finish(tensor):
        if on_gpu:
            torch.cuda.current_stream().synchronize()
        return tensor

    def load(path):
        clip = decode(path).to(settings.dtype, memory_format=torch.contiguous_format)
        return finish(
            torch.nn.functional.interpolate(clip, CLIP_SIZE, mode="bilinear", antialias=True)
        )

    with ThreadPoolExecutor(threads, initializer=start_thread) as pool:
        in_flight = collections.deque()
        while True:
            while len(in_flight) <= BATCHES_IN_FLIGHT:
                batch = random.sample(paths, settings.batch_size)
                in_flight.append([pool.submit(load, path) for path in batch])
            clips = [future.result() for future in in_flight.popleft()]
            # The copy has to end before the clips' memory returns to the threads' streams.
            yield finish(torch.stack(clips))


def torchcodec_hardware_clips(root, settings, threads=DECODING_THREADS):
    """Decodes with torchcodec's default CUDA backend, which calls NVDEC directly."""
    from torchcodec.decoders import VideoDecoder, set_nvdec_cache_capacity

    if settings.device == "cuda":
        # A cached decoder fits only one frame size, so mixed sizes overflow the default of 20.
        set_nvdec_cache_capacity(256)

    def decode(path):
        decoder = VideoDecoder(path, device=settings.device, seek_mode="approximate")
        if decoder.cpu_fallback:
            raise RuntimeError(f"NVDEC did not decode {path}: {decoder.cpu_fallback}")
        start = random_start()
        return decoder[start : start + CLIP_LENGTH]

    return normalized(threaded_batches(root, settings, decode, threads), settings)


def current_cuda_context():
    context = ctypes.c_void_p()
    error = ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    if error or not context.value:
        raise RuntimeError(f"This thread has no CUDA context: cuCtxGetCurrent returned {error}.")
    return context.value


def pynvvideocodec_clips(root, settings, longest_side=1280, threads=DECODING_THREADS):
    """Keeps one decoder on each thread and reconfigures it for each file."""
    import PyNvVideoCodec as nvc

    limit = -(-longest_side // 64) * 64  # codecs pad a frame to whole blocks
    local = threading.local()

    def decode(path):
        if hasattr(local, "decoder"):
            local.decoder.reconfigure_decoder(path)
        else:
            local.stream = torch.cuda.current_stream().cuda_stream
            local.decoder = nvc.SimpleDecoder(
                path,
                cuda_context=current_cuda_context(),
                cuda_stream=local.stream,
                max_width=limit,
                max_height=limit,
                output_color_type=nvc.OutputColorType.RGB,
            )
        start = random_start()
        frames = local.decoder.get_batch_frames_by_index(range(start, start + CLIP_LENGTH))
        # Passing capsules spares torch a stream lookup for each frame, which would hold the GIL.
        frames = [torch.from_dlpack(frame.__dlpack__(local.stream)) for frame in frames]
        return torch.stack(frames).permute(0, 3, 1, 2)

    return normalized(threaded_batches(root, settings, decode, threads), settings)
