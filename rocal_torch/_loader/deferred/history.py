"""What a loader has learned from its deferred batches so far."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch

from ..._deferred import self_check
from ..._deferred.recorder import Notes
from ..._deferred.structure import Path, map_tensors
from ..._log import warn_once


class History:
    """Counts what was deferred, and keeps each tensor of the batch on one device.

    Attributes:
        batches: how many have been delivered.
        deferred_batches: how many of those were replayed.
        decoders: how many images each decoder has replayed.
    """

    def __init__(self) -> None:
        self.notes = Notes()
        self.batches = self.deferred_batches = 0
        self.decoders: Counter[str] = Counter()
        self._devices: dict[Hashable, torch.device] = {}
        self._has_left_the_cpu = False

    def add(self, notes: Notes) -> None:
        self.notes.add(notes)
        for kind, agrees in notes.verdicts.items():
            self_check.verdicts[kind] = agrees and self_check.verdicts.get(kind, True)
            if not agrees:
                warn_once(
                    f"{kind} gives other pixels in the installed library than in rocal_torch, so "
                    "it runs in the library, which is slower. Try upgrading rocal_torch."
                )

    def placed(self, batch: Any, was_replayed: bool) -> Any:
        """Moves each tensor to the device on which its kind first arrived.

        Tensors are of one kind if they have the same keys, dtype, dimensions and channels. Without
        this, an image would change its device whenever the real library had to compute it.
        """
        self.batches += 1
        self.deferred_batches += was_replayed
        if not (was_replayed or self._has_left_the_cpu or self.batches == 1):
            return batch
        arrivals: dict[Hashable, torch.device] = {}

        def place(path: Path, tensor: torch.Tensor) -> torch.Tensor:
            kind = (path, tensor.dtype, tensor.ndim, tensor.shape[-3:-2])
            if (device := self._devices.get(kind)) is None:
                if kind not in arrivals or not tensor.is_cpu:
                    arrivals[kind] = tensor.device
            elif tensor.device != device:
                return tensor.to(device)
            return tensor

        batch = map_tensors(batch, place)
        if arrivals:  # A new kind goes to the device if any of its tensors is there.
            self._devices |= arrivals
            self._has_left_the_cpu = any(device.type != "cpu" for device in self._devices.values())
            batch = map_tensors(batch, place)
        return batch
