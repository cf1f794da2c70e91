"""The loader owns every thread, pinned buffer, stream and event."""

from ._loader import DataLoader

__all__ = ["DataLoader"]
