"""The running totals behind `DataLoader.stats()`, and warnings about slow paths."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .._core.operations.base import Chain, walk
from .._core.operations.user_code import EachSample
from .._log import warn, warn_once
from .._runtime.report import BatchReport
from .fetch import FetchResult

# Even a finished batch takes time to deliver, so a little waiting does not mean a bottleneck.
_BOTTLENECK_FRACTION = 0.1
_CPU_IMAGE_DECODERS = ("libjpeg", "png", "libwebp", "pillow")


@dataclass
class Stats:
    """Totals over all the batches that a loader has delivered."""

    batches: int = 0
    samples: int = 0
    skipped: int = 0
    startup_seconds: float = 0.0  # waiting for the very first batch
    waiting_seconds: float = 0.0  # waiting for all later batches
    working_seconds: float = 0.0  # in the user's loop
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    decoders: Counter[str] = field(default_factory=Counter)
    skipped_records: dict[int, str] = field(default_factory=dict)

    def add(self, result: FetchResult, report: BatchReport | None, gpu_decodes: bool) -> None:
        """Counts one batch. Coalesced batches share a report, which comes with the first one."""
        self.batches += result.samples > 0
        self.samples += result.samples
        if report is None:
            return
        for stage, seconds in report.seconds.items():
            self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds
        self.decoders.update(report.decoders)
        self.skipped += len(result.skipped)
        for index, sample in result.skipped.items():
            self.skipped_records[index] = str(sample)
            warn(f"skipped: {sample}.")
        if gpu_decodes and any(report.decoders[name] for name in _CPU_IMAGE_DECODERS):
            warn_once(
                "some images are not ordinary JPEGs, and are decoded on the CPU, which is "
                "slower. DataLoader.stats() counts them."
            )

    def summary(self, prefetched: int) -> dict[str, Any]:
        total = self.waiting_seconds + self.working_seconds
        fraction = self.waiting_seconds / total if total else 0.0
        return {
            "bottleneck": ("loader" if fraction > _BOTTLENECK_FRACTION else "model")
            if total
            else None,
            "waiting_share": fraction,
            "waiting_seconds": self.waiting_seconds,
            "startup_seconds": self.startup_seconds,
            "batches": self.batches,
            "samples": self.samples,
            "prefetched": prefetched,
            "stage_seconds": {k: v for k, v in self.seconds.items() if k != "queue"},
            "decoders": dict(+self.decoders),
            "skipped": self.skipped,
            "skipped_files": list(self.skipped_records.values()),
        }


def warn_about_slow_transforms(chain: Chain) -> None:
    """Warns about user callables that run one sample at a time."""
    for operation in walk(chain):
        if isinstance(operation, EachSample):
            warn_once(
                f"{operation} is slower than built-in transforms. "
                "If it can take a whole batch, wrap it in transforms.Batched."
            )
