"""What the loaders share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from .. import datasets
from .. import transforms as T
from ..datasets._clips import ClipDataset
from ..datasets._records import RecordDataset
from ..decoding.chain import chain_of
from ..loader._fed import FedSamples
from ..loader._graph import Chained
from ..transforms._arguments import interval, lengths
from ..values.colour import Colour
from ..values.errors import ArgumentError, warn_once, whole_number
from ..values.fixed_shards import FixedShards
from ..values.machine import core_share
from ..values.order import LastBatch, Shard
from .augmenting import keeping_visible
from .context import RocalContext, engine_of
from .enums import (
    RocalDecoderType,
    RocalImageColor,
    RocalImageSizeEvaluationPolicy,
    RocalLastBatchPolicy,
)
from .failures import Failure, member_of
from .nodes import Form, NodeTensor
from .sources import Source, names_of
from .structs import RocalShardingInfo
from .tensors import NCHW, NHWC

_Policy = RocalImageSizeEvaluationPolicy
MOST_FREQUENT, MAX_SIZE = _Policy.ROCAL_USE_MOST_FREQUENT_SIZE, _Policy.ROCAL_USE_MAX_SIZE
TJPEG = RocalDecoderType.ROCAL_DECODER_TJPEG
GIVEN = (_Policy.ROCAL_USE_USER_GIVEN_SIZE, _Policy.ROCAL_USE_USER_GIVEN_SIZE_RESTRICTED)

_RESTRICTED = (_Policy.ROCAL_USE_MAX_SIZE_RESTRICTED, _Policy.ROCAL_USE_USER_GIVEN_SIZE_RESTRICTED)
_MOST_THREADS = 256
_COLOURS = {
    RocalImageColor.ROCAL_COLOR_RGB24: (Colour.RGB, NHWC),
    RocalImageColor.ROCAL_COLOR_BGR24: (Colour.BGR, NHWC),
    RocalImageColor.ROCAL_COLOR_U8: (Colour.LUMA, NCHW),
    RocalImageColor.ROCAL_COLOR_RGB_PLANAR: (Colour.RGB, NCHW),
}
_LAST_BATCHES: dict[RocalLastBatchPolicy, LastBatch] = {
    RocalLastBatchPolicy.ROCAL_LAST_BATCH_FILL: "fill",
    RocalLastBatchPolicy.ROCAL_LAST_BATCH_DROP: "drop",
    RocalLastBatchPolicy.ROCAL_LAST_BATCH_PARTIAL: "partial",
}


class Reading(NamedTuple):
    """The arguments that every loader has."""

    context: RocalContext
    is_output: bool
    order: FixedShards
    threads: int


def whole_set(
    context: Any, is_output: bool, shuffle: bool, loop: bool, info: Any, **parallelism: int
) -> Reading:
    """`parallelism` is at most one number, under the caller's name for it."""
    reading = one_shard(context, is_output, shuffle, loop, info, 0, 1)
    factor = math.prod(whole_number(name, value, least=1) for name, value in parallelism.items())
    threads = min(engine_of(context).blueprint.threads * factor, _MOST_THREADS)
    return reading._replace(threads=threads or reading.threads)


def one_shard(
    context: Any,
    is_output: bool,
    shuffle: bool,
    loop: bool,
    info: Any,
    shard_id: int,
    shard_count: int,
) -> Reading:
    blueprint = engine_of(context).unverified
    shard = Shard(
        whole_number("shard_id", shard_id, 0), whole_number("shard_count", shard_count, 1)
    )
    if shard.rank >= shard.ranks:
        raise ArgumentError(
            f"shard_id must be less than shard_count={shard_count}, not {shard_id}."
        )
    order = FixedShards(0, blueprint.batch_size, shard, bool(shuffle), 0, loops=bool(loop))
    order = order if info is None else _as_told_by(info, order)
    return Reading(context, is_output, order, min(blueprint.threads, _MOST_THREADS) or core_share())


def colour_of(colour_format: RocalImageColor) -> Colour:
    return _COLOURS[member_of(RocalImageColor, "The color format", colour_format)][0]


def unscaled_on(width: int, height: int) -> tuple[_Policy, int, int]:
    return _Policy.ROCAL_USE_USER_GIVEN_SIZE_RESTRICTED, width, height


def area_crop(area_factor: Any, aspect_ratio: Any, attempts: int) -> T.RandomAreaCrop:
    ranges = interval("area_factor", area_factor), interval("aspect_ratio", aspect_ratio)
    return T.RandomAreaCrop(*ranges, whole_number("num_attempts", attempts, least=0))


def add_source(reading: Reading, source: Source) -> int:
    """Returns the node that stands for its samples."""
    sources = engine_of(reading.context).unverified.sources
    for other in sources[:1]:
        arrays = [
            one.samples for one in (other, source) if isinstance(one.samples, datasets.NumpyFiles)
        ]
        if len(arrays) < 2:
            raise Failure(
                "The context has a loader already, and only NumPy sources can share one. "
                "Create a context for each."
            )
        if other.order != source.order or len(arrays[0]) != len(arrays[1]):
            raise Failure(
                "A context's loaders give their samples side by side, so they need as many files "
                f"(here {len(arrays[0])} and {len(arrays[1])}), and the same shard, shuffle, loop, "
                "seed and sharding info."
            )
    sources.append(source)
    return ~(len(sources) - 1)


def add_images(
    reading: Reading,
    samples: datasets.Dataset | FedSamples,
    colour_format: RocalImageColor,
    sizing: tuple[_Policy, int, int],
    decoder: RocalDecoderType = TJPEG,
    crop: T.RandomAreaCrop | None = None,
    reopen: Callable[..., RecordDataset] | None = None,
) -> NodeTensor:
    """`sizing` is the size policy, and the width and height that may go with it."""
    blueprint = engine_of(reading.context).unverified
    colour_format = member_of(RocalImageColor, "The color format", colour_format)
    policy = member_of(_Policy, "decode_size_policy", sizing[0])
    chosen_decoder = _decoder_of(decoder, blueprint.device)
    width, height = _canvas_of(samples, policy, *sizing[1:])
    frames = samples.sequence_length if isinstance(samples, ClipDataset) else None
    if crop:
        fit: T.Transform | None = T.ShrinkToFit((height, width))
    else:
        fit = None if frames else T.DecodeToFit((height, width), policy not in _RESTRICTED)

    colour, layout = _COLOURS[colour_format]
    window = len(blueprint.nodes) if crop else None
    source = Source(
        samples, colour_format, reading.order, reading.threads, chosen_decoder, reopen, window
    )
    with blueprint.adding_loader():
        node = add_source(reading, source)
        for step in [keeping_visible(crop), fit] if crop else [fit]:
            node = blueprint.add_node((node,), Chained(chain_of([step])))
        form = Form.of_images((width, height), colour.channels, layout, frames)
        return NodeTensor(reading.context, node, form, reading.is_output)


def add_records(
    reading: Reading,
    open: Callable[..., RecordDataset],
    colour_format: RocalImageColor,
    *decoding: Any,
    **options: Any,
) -> NodeTensor:
    """Like `add_images`. `open` makes the dataset, and takes further arguments of it."""
    reopen = partial(open, **{"mode": colour_of(colour_format).name, "shard": None} | options)
    if (dataset := reopen()).holds_arrays:
        raise ArgumentError(
            f"{dataset.location()} holds floats, and rocAL's loaders take images. "
            "Read it with rocal_torch.datasets.TFRecord."
        )
    return add_images(reading, dataset, colour_format, *decoding, reopen=reopen)  # type: ignore[misc]


def _as_told_by(info: Any, order: FixedShards) -> FixedShards:
    if not isinstance(info, RocalShardingInfo):
        raise ArgumentError(f"rocal_sharding_info must be a RocalShardingInfo, not {info!r}.")
    if not -1 <= whole_number("shard_size", info.shard_size) < 2**31 or info.shard_size == 0:
        raise ArgumentError(f"shard_size must be -1, or from 1 to 2**31, not {info.shard_size}.")
    policy = member_of(RocalLastBatchPolicy, "last_batch_policy", info.last_batch_policy)
    return replace(
        order,
        last_batch=_LAST_BATCHES[policy],
        repeats_last=bool(info.pad_last_batch_repeated),
        sticks=bool(info.stick_to_shard),
        length=None if info.shard_size < 0 else int(info.shard_size),
    )


def _decoder_of(given: RocalDecoderType, device: torch.device) -> str:
    kind = member_of(RocalDecoderType, "rocal_decoder_type", given)
    wants_gpu = kind in (
        RocalDecoderType.ROCAL_DECODER_HW_JPEG,
        RocalDecoderType.ROCAL_DECODER_ROCJPEG,
    )
    if wants_gpu and device.type != "cuda":
        warn_once(f"{kind.name} needs ROCAL_PROCESS_GPU, so this context decodes on the CPU.")
    return "cpu" if kind is RocalDecoderType.ROCAL_DECODER_OPENCV else "auto"


def _canvas_of(samples: Any, policy: _Policy, width: int, height: int) -> Sequence[int]:
    if policy in GIVEN:
        return lengths(f"With {policy.name}, max_width and max_height", (width, height), (2,))
    sides = samples.stored_sizes(core_share())
    if not len(sides[0]):
        first = names_of(samples, np.zeros(1, np.int64))[0]
        raise ArgumentError(
            f"No sample in {samples.location()}, such as {first}, is an image that can be read."
        )
    if policy is not MOST_FREQUENT:
        return [int(side.max()) for side in sides]
    # Of equally common lengths, the largest loses least.
    counted = (np.unique(side, return_counts=True) for side in sides)
    return [int(values[counts == counts.max()].max()) for values, counts in counted]
