"""Well-known training programs get torch's batches, and none of their photographs from Pillow."""

import multiprocessing

import pytest
from PIL import JpegImagePlugin

from rocal_torch._torchvision.dataset_plan import DatasetPlan
from rocal_torch.transforms._torchvision.sample_type import Unsupported
from tests.deferred.comparing import assert_same, batches_of, notes_of, run_both
from tests.deferred.programs import PROGRAMS, write_data

pytestmark = pytest.mark.thorough
ROUNDING = 1.001  # of a level, in the output's floats


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def decoded(monkeypatch):
    """Counts the photographs that Pillow decodes, in forked workers too."""
    count, load = multiprocessing.Value("i", 0), JpegImagePlugin.JpegImageFile.load

    def counting_load(image):
        # The self-check decodes a few tiny files of its own.
        count.value += bool(image.tile) and min(image.size) > 40
        return load(image)

    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", counting_load)
    return count


def refuse(dataset):
    raise Unsupported("the test is about deferred execution")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gets_torchs_batches(name, workers, data, decoded, device, monkeypatch):
    program = PROGRAMS[name]
    if name in ("imagenet-example", "mae"):  # The fast path would draw its own random numbers.
        monkeypatch.setattr(DatasetPlan, "of", refuse)
    program.build(data)  # importing a package may use the RNGs
    options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
    ours = {"device": "cpu"} if device == "cpu" else {}
    loader, actual, expected = run_both(lambda: program.build(data), 2, ours, **options)
    assert_same(actual, expected, ROUNDING * program.level * program.uses_tensor_ops)
    assert notes_of(loader).opened and not notes_of(loader).forced, loader.explain()

    decoded.value = 0
    batches_of(loader)
    assert decoded.value == 0 or program.has_bad_files
