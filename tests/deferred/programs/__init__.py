"""The data set-ups of well-known training programs, rewritten at a small scale.

Each keeps the idioms of its original and knows nothing of rocal_torch. Build a program anew for
every run, after seeding torch, `random` and NumPy, because some datasets and samplers count epochs.
"""

from tests.deferred.programs import (
    classification,
    detection,
    generation,
    hugging_face,
    image_text,
    segmentation,
    self_supervised,
    timm_recipes,
)
from tests.deferred.programs.common import Program
from tests.deferred.programs.data import Data, write_data

__all__ = ["PROGRAMS", "Data", "Program", "write_data"]

PROGRAMS: dict[str, Program] = {
    **classification.PROGRAMS,
    **detection.PROGRAMS,
    **segmentation.PROGRAMS,
    **timm_recipes.PROGRAMS,
    **self_supervised.PROGRAMS,
    **generation.PROGRAMS,
    **image_text.PROGRAMS,
    **hugging_face.PROGRAMS,
}
