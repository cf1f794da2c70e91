"""Builds the lines of `DataLoader.explain()`."""

import functools
import itertools
from dataclasses import replace

from .._core.operations.base import Chain
from .._runtime.report import BatchReport
from .._sampling.order import Order
from ..datasets import Dataset
from .engine import LoaderBase, threads_of
from .fetch import BatchFetcher
from .prefetch import wait_for
from .workers import Job, WorkerPool


def describe_order(order: Order) -> str:
    manner = "shuffled" if order.shuffle else "in order"
    manner += ", grouped by aspect ratio" * bool(order.grouping)
    manner += ", by duration" * bool(order.packing)
    return f"{manner}, shard {order.shard.rank} of {order.shard.ranks}"


def describe_resources(loader: LoaderBase, depth: int, work: str = Dataset.gpu_work) -> list[str]:
    resources = loader._engine.get_resources(loader)
    return [
        f"reading on {threads_of(loader)} threads, up to {depth} batches ahead",
        f"{work} {resources.where}; batches are delivered on {resources.device}",
    ]


def describe_trial(loader: LoaderBase, fetcher: BatchFetcher, order: Order) -> list[str]:
    """Makes one batch, and describes its passes over the pixels and its decoders."""
    resources, lines = loader._engine.get_resources(loader), []
    worker_pool = WorkerPool(resources, threads_of(loader))
    try:
        for step in itertools.islice(replace(order, last_batch="partial"), 1):
            worker_pool.submit(job := Job(functools.partial(fetcher.make, step)), depth=1)
            wait_for([job], loader.timeout)
            job.take_result()
            lines += _describe_work(fetcher.chain, job.report, resources.gpu_decodes)
    finally:
        worker_pool.stop()
    return lines


def _describe_work(chain: Chain, report: BatchReport, gpu_decodes: bool) -> list[str]:
    lines = []
    for number, fused in enumerate(report.fused_groups):
        names = ["decode"] * (number == 0) + [chain[i].display_name for i in fused]
        lines.append(f"pass {number + 1}{', fused' * (len(names) > 1)}: {' > '.join(names)}")
    counts = ", ".join(f"{count} by {name}" for name, count in (+report.decoders).items())
    lines.append(f"decoded in one trial batch: {counts}")
    if report.decoders["pillow"] or (report.decoders["libjpeg"] and gpu_decodes):
        lines.append(
            "  libjpeg takes unusual JPEGs, and Pillow takes CMYK ones, damaged files and formats "
            "other than PNG and WebP; both run on the CPU"
        )
    return lines
