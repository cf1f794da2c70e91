"""Runs a program under both loaders, and compares their batches."""

import random
from collections import deque
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image

import rocal_torch as rt


def seed_everything(seed=0):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def batches_of(loader, epochs=1):
    return [batch for _ in range(epochs) for batch in loader]


def run_both(build, epochs=1, ours=None, **options):
    """Returns our loader, its batches and torch's. `build` returns the loader's arguments."""
    seed_everything()
    expected = batches_of(torch.utils.data.DataLoader(**build(), **options), epochs)
    after = random.random(), np.random.rand(), torch.rand(1)
    seed_everything()
    loader = rt.DataLoader(**build(), **options, **(ours or {}))
    actual = batches_of(loader, epochs)
    assert (random.random(), np.random.rand(), torch.rand(1)) == after
    return loader, actual, expected


def assert_same(actual, expected, atol=0.0, where="batch"):
    """Compares structure, types and values. Only tensors of images get the tolerance."""
    assert type(actual) is type(expected), where
    if isinstance(expected, torch.Tensor):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), where
        is_image = expected.ndim > 2 and expected.shape[-3] in (1, 3)
        torch.testing.assert_close(
            actual.cpu().double(),
            expected.double(),
            rtol=0,
            atol=atol * is_image,
            equal_nan=True,
            msg=lambda text: f"{where}: {text}",
        )
        assert_same(vars(actual), vars(expected), atol, where)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, where, strict=True)
    elif isinstance(expected, Image.Image):
        assert actual == expected, where
    elif isinstance(expected, Mapping):
        assert list(actual) == list(expected), where
        for key in expected:
            assert_same(actual[key], expected[key], atol, f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple | deque):
        assert len(actual) == len(expected), where
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, atol, f"{where}[{i}]")
    elif type(expected).__eq__ is object.__eq__ and getattr(expected, "__dict__", None):
        assert actual is expected or assert_same(vars(actual), vars(expected), atol, where) is None
    else:
        assert actual == expected, where


def notes_of(loader):
    return loader._engine.history.notes
