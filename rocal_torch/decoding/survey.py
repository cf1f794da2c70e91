"""The sizes of many image files, from their headers alone."""

from contextlib import suppress

import numpy as np

from ..native import _host
from ..values.arrays import Ints
from ..values.paths import PathTable
from . import pillow

_FILES_A_CALL = 2048  # Ctrl-C is seen between calls


def survey_sizes(paths: PathTable, threads: int) -> tuple[Ints, Ints]:
    """The widths and heights of those that can be read; loading reports the others."""
    sizes = np.zeros((2, len(paths)), np.int64)
    pool = _host.ThreadPool(threads)
    try:
        for first in range(0, len(paths), _FILES_A_CALL):
            part = sizes[:, first : first + _FILES_A_CALL]
            busy = np.zeros(part.shape[1], np.uint8)
            records = _host.read_headers(pool, *paths.native, first, busy)
            routes = records.routes()
            part[:] = np.where(routes < _host.PILLOW, (records.widths, records.heights), 0)
            for row in np.flatnonzero(routes == _host.PILLOW).tolist():
                with suppress(pillow.Undecodable):
                    part[:, row] = pillow.size_of(paths[first + row])
    finally:
        pool.join()
    areas = sizes[0] * sizes[1]
    widths, heights = sizes[:, (areas > 0) & (areas <= _host.MAX_PIXELS)]
    return widths, heights
