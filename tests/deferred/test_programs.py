"""Well-known training programs get torch's batches, and none of their photographs from Pillow."""

import multiprocessing

import pytest
from PIL import JpegImagePlugin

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


def build(program, data):
    """A function for `worker_init_fn` keeps even a stock torchvision dataset off the fast path."""
    return {"worker_init_fn": int, **program.build(data)}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gets_torchs_batches(name, workers, data, decoded, device, monkeypatch):
    program = PROGRAMS[name]
    # These two would take the fast path, which draws its own random numbers.
    if name in ("imagenet-example", "mae") and not workers:
        pytest.skip("the fast path takes it")
    options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
    ours = {"device": "cpu"} if device == "cpu" else {}
    loader, actual, expected = run_both(lambda: build(program, data), 2, ours, **options)
    assert_same(actual, expected, ROUNDING * program.level * program.uses_tensor_ops)
    assert notes_of(loader).opened and not notes_of(loader).forced, loader.explain()

    decoded.value = 0
    batches_of(loader)
    assert decoded.value == 0 or program.has_bad_files
