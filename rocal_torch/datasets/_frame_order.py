"""Puts the files of a folder of frames in order, by the numbers in their names."""

import itertools
import os
import re
from typing import Any

from ..values.errors import ArgumentError

_WHOLE, _DECIMAL = re.compile(rb"(\d+)"), re.compile(rb"(\d+(?:\.\d+)?)")
_FRACTION = re.compile(rb"\d\.(\d+)")


def natural_key(name: bytes, has_decimals: bool = False) -> list[Any]:
    """Text and numbers by turns."""
    parts: list[Any] = (_DECIMAL if has_decimals else _WHOLE).split(name.lower())
    parts[1::2] = map(float if has_decimals else int, parts[1::2])
    return parts


def frames_in_order(folder: bytes, names: list[bytes]) -> tuple[list[bytes], list[int]]:
    """With the places of those that do not follow on from the frame before."""
    # Times as Python prints them, such as 0.08 and 0.2, never end in 10, as scene.frame would.
    fractions = set(_FRACTION.findall(b"/".join(names)))
    has_decimals = len(set(map(len, fractions))) > 1
    has_decimals &= not any(len(digits) > 1 and digits.endswith(b"0") for digits in fractions)
    keyed = sorted((natural_key(name, has_decimals), name) for name in names)
    numbered = sorted((key[1::2], name) for key, name in keyed if len(key) > 1)
    for (number, name), (next_number, twin) in itertools.pairwise(numbered):
        if number == next_number:
            raise ArgumentError(
                f"{os.fsdecode(folder)} holds two frames with one number, {os.fsdecode(name)} and "
                f"{os.fsdecode(twin)}. Choose one kind with pattern=, such as 'img_*.jpg'."
            )
    if numbered and len(numbered) < len(names):
        odd = next(name for key, name in keyed if len(key) == 1)
        raise ArgumentError(
            f"{os.fsdecode(folder)} holds numbered frames, and {os.fsdecode(odd)} which has no "
            "place among them. Remove it, or choose the frames with pattern=, such as '*[0-9].jpg'."
        )
    gaps = [] if has_decimals else _gaps_in([key[1::2] for key, _ in keyed if len(key) > 1])
    return [name for _, name in keyed], gaps


def _gaps_in(numbers: list[list[int]]) -> list[int]:
    pairs = enumerate(itertools.pairwise(numbers), 1)
    gaps = [place for place, (before, own) in pairs if own != [*before[:-1], before[-1] + 1]]
    return gaps if 2 * len(gaps) < len(numbers) else []  # or else the numbers do not count frames
