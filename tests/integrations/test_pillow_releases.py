"""The loader gives Pillow's pixels even if a new release of Pillow changes them."""

import pytest
from PIL import Image, ImageEnhance
from torchvision import datasets
from torchvision import transforms as v1

from rocal_torch._core.specs.pillow_rounding import knows_installed_pillow
from rocal_torch._deferred import self_check
from tests.deferred.comparing import assert_same, run_both
from tests.deferred.replaying import jpeg


@pytest.fixture(autouse=True)
def forget_what_was_detected():
    knows_installed_pillow.cache_clear()
    self_check.verdicts.clear()
    yield
    knows_installed_pillow.cache_clear()
    self_check.verdicts.clear()


def test_the_installed_pillow_is_known():
    assert knows_installed_pillow()


def test_a_stock_dataset_follows_an_unknown_release(tmp_path, monkeypatch):
    def enhance(self, factor):
        return Image.blend(self.degenerate, self.image, factor * 1.01)

    monkeypatch.setattr(ImageEnhance.Brightness, "enhance", enhance)
    (tmp_path / "cat").mkdir()
    for seed in range(4):
        (tmp_path / f"cat/{seed}.jpg").write_bytes(jpeg(40, 30, seed))
    transform = v1.Compose([v1.ColorJitter(brightness=(0.7, 0.7)), v1.PILToTensor()])
    dataset = datasets.ImageFolder(tmp_path, transform)
    _, actual, expected = run_both(lambda: {"dataset": dataset, "batch_size": 2})
    assert_same(actual, expected)
