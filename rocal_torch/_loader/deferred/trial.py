"""Loads one batch for `explain()`, without advancing the loader or any RNG."""

import random

import numpy as np
import torch

from ..engine import LoaderBase
from .history import History
from .iterators import DeferringLoader


def trial_history(loader: LoaderBase) -> History:
    """Loads the first samples in a worker if the loader has any, as they may leave files open."""
    indices = list(range(min(loader.batch_size or 2, len(loader.dataset))))  # type: ignore[arg-type]
    sampling = {"batch_sampler": [indices]} if loader._auto_collation else {"sampler": indices[:1]}
    trial = DeferringLoader.like(
        loader, **sampling, num_workers=min(loader.num_workers, 1), generator=torch.Generator()
    )
    trial._replayer.history = history = History()
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        if indices:
            next(batches := trial._get_iterator())
            getattr(batches, "_shutdown_workers", lambda: None)()
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
    return history
