"""Runs first in each process of a torchrun job: collecting is a third of its imports."""

import gc

gc.set_threshold(1_000_000)
