"""What `DataLoader.explain()` says."""

import functools
import itertools
from dataclasses import replace
from typing import TYPE_CHECKING

from .._torchvision.forms import Unsupported
from ..datasets import Dataset
from ..decoding.chain import Chain
from ..decoding.report import Report
from ..values.order import Order, Shard
from ._borrowed import describe_slow_path
from ._crew import Crew, Job
from ._pipeline import wait_for
from ._progress import Cursor
from ._recipe import Recipe

if TYPE_CHECKING:
    from ._loader import DataLoader


def explanation_of(loader: "DataLoader") -> list[str]:
    if schedule := loader._schedule:
        order = schedule.order(Cursor(0))
        manner = _manner_of(order) if schedule.sampling is None else "in your sampler's order"
        return [
            f"{order.size} samples, {manner}, seed {order.seed}",
            *_means(loader, schedule.records.dataset.gpu_work),
            *_trial(loader, loader._recipe(schedule, 0), order),
        ]
    if loader._borrowed is None:
        return ["samples as the source gives them; no trial batch takes any", *_means(loader)]
    if isinstance(recipe := loader._borrowed.recipe(loader), Unsupported):
        return [describe_slow_path(loader, recipe)]
    size = loader._borrowed.catalogue.size
    return [
        f"{size} samples of torchvision's, on the fast path, in torch's order",
        *_means(loader),
        *_trial(
            loader, recipe, Order(size, loader.batch_size or 1, Shard(0, 1), "partial", False, 0, 0)
        ),
    ]


def _manner_of(order: Order) -> str:
    manner = "shuffled" if order.shuffle else "in order"
    manner += ", grouped by aspect ratio" * bool(order.grouping)
    manner += ", by duration" * bool(order.packing)
    return f"{manner}, shard {order.shard.rank} of {order.shard.ranks}"


def _means(loader: "DataLoader", work: str = Dataset.gpu_work) -> list[str]:
    equipment = loader._equip()
    return [
        f"reading on {loader._threads()} threads, up to {loader._depth()} batches ahead",
        f"{work} {equipment.where}; batches are delivered on {equipment.device}",
    ]


def _trial(loader: "DataLoader", recipe: Recipe, order: Order) -> list[str]:
    equipment, lines = loader._equip(), []
    crew = Crew(equipment, loader._threads())
    try:
        for step in itertools.islice(replace(order, last_batch="partial"), 1):
            crew.submit(job := Job(functools.partial(recipe.make, step)), lanes=1)
            wait_for([job], loader.timeout)
            job.take_result()
            lines += _describe_work(recipe.chain, job.report, equipment.gpu_decodes)
    finally:
        crew.stop()
    return lines


def _describe_work(chain: Chain, report: Report, gpu_decodes: bool) -> list[str]:
    lines = []
    for number, fused in enumerate(report.passes):
        names = ["decode"] * (number == 0) + [chain[i].title for i in fused]
        lines.append(f"pass {number + 1}{', fused' * (len(names) > 1)}: {' > '.join(names)}")
    counts = ", ".join(f"{count} by {name}" for name, count in (+report.decoders).items())
    lines.append(f"decoded in one trial batch: {counts}")
    if report.decoders["pillow"] or (report.decoders["libjpeg"] and gpu_decodes):
        lines.append(
            "  libjpeg takes progressive and unusual JPEGs, and Pillow takes damaged and CMYK ones "
            "and other formats; both run on the CPU"
        )
    return lines
