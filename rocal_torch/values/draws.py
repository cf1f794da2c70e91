"""Random numbers that are a function of a key, so that no thread or device can change them."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from .arrays import Floats, Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key_of(*parts: int | str) -> int:
    """64 bits that depend on all the parts."""
    digest = hashlib.blake2b(":".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def torch_seed(generator: torch.Generator | None = None) -> int:
    """The next number of torch's generator, so that `torch.manual_seed` has its usual effect."""
    device = generator.device if generator else "cpu"
    return int(torch.randint(2**53, (), generator=generator, device=device))


def _scramble(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@dataclass
class Draws:
    """A stream of random numbers for each sample of a batch.

    Args:
        key: what the samples share, such as the seed, the epoch and the operation.
        places: each sample's place in the epoch's order.
    """

    key: int
    places: Ints
    _calls: int = 0

    def for_operation(self, number: int) -> "Draws":
        return Draws(key_of(self.key, "operation", number), self.places)

    def table(self, count: int) -> Floats:
        """[count, B] numbers from [0, 1)."""
        self._calls += 1
        counters = self.places * count + np.arange(count, dtype=np.int64)[:, None]
        states = counters.view(np.uint64) * _GOLDEN + np.uint64(key_of(self.key, self._calls))
        return np.asarray((_scramble(states) >> np.uint64(11)).view(np.int64) * 2.0**-53)

    def uniform(self) -> Floats:
        """One number from [0, 1) for each sample."""
        return self.table(1).ravel()

    def integers(self, highest: Ints) -> Ints:
        """One integer for each sample, from 0 to its `highest`, both included."""
        return (self.uniform() * (highest + 1)).astype(np.int64)
