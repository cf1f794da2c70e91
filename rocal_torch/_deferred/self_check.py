"""Compares the first use of each kind of operation with the real library, on generated pixels.

A kind that differs, as it might after a library's new release, is no longer recorded.
"""

import copy
import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from .. import _C
from .._arrays import Bytes
from .._core.workspace import Workspace
from .graph import FlatGraph, Node
from .recorder import Unrecorded, suspended, thread
from .render import render
from .sources import ArraySource, JpegSource, contents_of
from .tensors.tables import identity

# Whether each kind of operation agreed. Workers report theirs, so later epochs check nothing again.
verdicts: dict[str, bool] = {}


def checked(kind: str, node: Node, tolerance: int = 0) -> Node:
    """Returns the node if its kind of operation agrees with the library, and else raises."""
    if not verdicts.get(kind):
        _require(kind, lambda: _agrees_on_noise(node, tolerance))
    return node


def check_decoder(kind: str, decode: Callable[[bytes], Bytes]) -> None:
    """Raises `Unrecorded` unless `decode`, which returns [H, W, C], gives our decoder's pixels."""
    if not verdicts.get(kind):
        _require(kind, lambda: all(_decodes_alike(file, decode) for file in _sample_files()))


def check_png_decoder() -> None:
    """Raises `Unrecorded` unless Pillow gives our decoder's pixels."""
    if not verdicts.get(kind := "Decoding PNG"):
        _require(kind, _decodes_png_alike)


def _require(kind: str, agrees: Callable[[], bool]) -> None:
    if kind not in verdicts:
        with suspended():
            verdicts[kind] = bool(agrees())
        if thread.recorder is not None:
            thread.recorder.notes.verdicts[kind] = verdicts[kind]
    if not verdicts[kind]:
        raise Unrecorded


def _agrees_on_noise(node: Node, tolerance: int) -> bool:
    trial = copy.copy(node)
    trial.input = node.input and _noise_like(node.input, seed=0)
    trial.other = node.other and _noise_like(node.other, seed=1)
    try:
        expected = np.atleast_3d(np.asarray(trial.own_real()))
    except RuntimeError:  # The arguments are wrong, which says nothing about the operation.
        raise Unrecorded from None
    actual = _computed(trial)
    return actual.shape == expected.shape and np.abs(actual - expected).max() <= tolerance


def _noise(shape: tuple[int, int, int], seed: int) -> Bytes:
    # Repeating a prime number of values is quicker than drawing them all for a large image.
    return np.resize(np.random.RandomState(seed).randint(9, 222, 10007, np.uint8), shape)


def _noise_like(node: Node, seed: int) -> Node:
    return Node.of(ArraySource(_noise((node.height, node.width, node.channels), seed)))


def _sample_files() -> list[bytes]:
    files = []
    for subsampling, is_progressive in (("4:2:0", False), ("4:2:2", False), ("4:4:4", True)):
        image = Image.fromarray(_noise((27, 35, 3), seed=0))
        image.save(
            file := io.BytesIO(), "JPEG", subsampling=subsampling, progressive=is_progressive
        )
        files.append(file.getvalue())
    return files


def _decodes_alike(file: bytes, decode: Callable[[bytes], Bytes]) -> bool:
    return np.array_equal(_computed(Node.of(JpegSource(file))), decode(file))


def _decodes_png_alike() -> bool:
    Image.fromarray(_noise((27, 35, 4), seed=0)).save(file := io.BytesIO(), "PNG")
    ours = _C.decode_png(file.getvalue(), 35, 27)
    expected = np.asarray(Image.open(file).convert("RGB"))
    return ours is not None and np.array_equal(ours, expected)


def _computed(node: Node) -> np.ndarray:
    """Returns the pixels that native code computes on the CPU, as int16 [H, W, C]."""
    graph, cpu = FlatGraph(), torch.device("cpu")
    graph.add_output(node, node.channels, 1, identity(3).data)
    pixels = np.empty((node.channels, node.height, node.width), np.uint8)
    items = contents_of(graph.sources)
    places = np.array([[0, 0, pixels.size]])
    render(
        _C.Replay([graph.flattened()]), items, [torch.from_numpy(pixels)], places, Workspace(cpu)
    )
    return pixels.transpose(1, 2, 0).astype(np.int16)
