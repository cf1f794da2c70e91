"""Records a function on this thread, and replays its result with a given workspace."""

import io

import numpy as np
import torch
from PIL import Image

from rocal_torch._deferred.recording import LocalRecording
from rocal_torch._deferred.transport import LocalParcel, unpack


def jpeg(width, height, seed=0, mode="RGB", **options):
    """Noise on a gradient, so that neither a shift by one pixel nor a changed histogram hides."""
    noise = np.random.RandomState(seed).randint(0, 120, (height, width, 3))
    ramp = np.linspace(20, 110, width)[None, :, None]
    image = Image.fromarray((noise + ramp).astype(np.uint8)).convert(mode)
    image.save(file := io.BytesIO(), "JPEG", **{"quality": 92, **options})
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def replayed(function, workspace):
    """Returns the function's result, and the notes about it."""
    recording = LocalRecording()
    with recording.active():
        result = function()
        recording.recorder.is_packing = True
        parcel = LocalParcel(result)
    result = unpack([parcel], None, False, workspace)[0].batch if parcel else parcel.batch
    workspace.finish()
    return result, recording.recorder.finish_batch()


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, dict | list | tuple)
    return [tensor for item in items for tensor in tensors_in(item)] if is_container else []
