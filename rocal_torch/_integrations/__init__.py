"""Every change that we make to Lightning and Accelerate. Neither is ever imported from here."""

from . import accelerate, lightning
from .patching import after_import


def install() -> None:
    after_import(
        {"accelerate": accelerate.patch, **dict.fromkeys(lightning.PACKAGES, lightning.patch)}
    )
