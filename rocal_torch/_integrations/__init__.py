"""Patches of other packages: `install` for torch's loader, and those for Lightning and Accelerate.

A framework is patched when the program imports it. Neither framework is imported here.

May import `_loader`, `_redirect`, `_sampling` and `datasets`.
"""

from . import accelerate, lightning
from .adoption import install
from .patching import after_import

__all__ = ["install", "patch_frameworks"]


def patch_frameworks() -> None:
    """Patches Lightning and Accelerate now if they are imported, and otherwise when they are."""
    after_import(
        {"accelerate": accelerate.patch, **dict.fromkeys(lightning.PACKAGES, lightning.patch)}
    )
