"""Names for the NumPy arrays that hold one value for each sample."""

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def starts_of(lengths: Ints) -> Ints:
    """Where each of some runs starts when they lie back to back, and then where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:])
    return starts
