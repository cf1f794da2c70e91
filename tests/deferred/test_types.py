"""Code that looks up the type of a value treats a lazy one as it does the real one."""

import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from PIL import Image, JpegImagePlugin
from torchvision import tv_tensors
from torchvision.transforms import v2

from tests.deferred.replaying import jpeg, opened, replayed

FILE = jpeg(90, 70)
VALUES = {
    JpegImagePlugin.JpegImageFile: lambda: opened(FILE),
    Image.Image: lambda: opened(FILE).convert("RGB"),
    torch.Tensor: lambda: v2.functional.pil_to_tensor(opened(FILE)),
    tv_tensors.Image: lambda: v2.functional.to_image(opened(FILE)),
}
BY_TYPE = {
    "dtype": lambda key: v2.ToDtype({key: torch.float32, "others": None}, scale=True),
    "pad": lambda key: v2.Pad(3, fill={key: (123, 117, 104), "others": 0}),
    "zoom out": lambda key: v2.RandomZoomOut({key: (123, 117, 104), "others": 0}, p=1),
    "crop": lambda key: v2.RandomCrop(99, pad_if_needed=True, fill={key: 50, "others": 9}),
    "rotation": lambda key: v2.RandomRotation(30, fill={key: 50, "others": 9}),
}


@pytest.mark.filterwarnings("ignore:scale was set")
@pytest.mark.parametrize("name", BY_TYPE)
@pytest.mark.parametrize("kind", VALUES)
def test_torchvisions_arguments_for_each_type(cpu, kind, name):
    def load():
        torch.manual_seed(0)
        return [v2.ToImage()(BY_TYPE[name](key)(VALUES[kind]())) for key in VALUES]

    for actual, expected in zip(replayed(load, cpu)[0], load(), strict=True):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_types_compare_as_the_real_ones_do(cpu):
    def compare():
        types = [type(make()) for make in VALUES.values()]
        return [(a == b, b == a, a != b, a in {b}) for a in types for b in (*VALUES, *types)]

    actual, notes = replayed(compare, cpu)
    assert actual == compare() and notes.opened == len(VALUES) and not notes.forced


@pytest.mark.parametrize("kind", [torch.Tensor, tv_tensors.Image])
def test_a_lazy_tensor_can_be_sent_to_another_process(cpu, kind):
    def send():
        whole = VALUES[kind]()
        received = pickle.loads(ForkingPickler.dumps([whole, whole[1:, 5:]]))
        return [(type(tensor).__module__, tensor.tolist()) for tensor in received]

    assert replayed(send, cpu)[0] == send()
