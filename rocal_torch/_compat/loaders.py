"""Loaders of image files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .. import transforms as T
from ..datasets._files import ListedFiles
from ..datasets._listing import Path
from ..datasets._tree import Tree
from ..decoding.survey import survey_sizes
from ..transforms._arguments import interval, lengths
from ..values.colour import Colour
from ..values.errors import ArgumentError, warn_once, whole_number
from ..values.fixed_shards import FixedShards
from ..values.machine import core_share
from ..values.order import LastBatch, Shard
from ..values.paths import PathTable
from .blueprint import Source
from .context import RocalContext, engine_of
from .enums import (
    RocalDecoderType,
    RocalImageColor,
    RocalImageSizeEvaluationPolicy,
    RocalLastBatchPolicy,
)
from .failures import Failure, member_of, reported
from .nodes import NodeTensor
from .structs import RocalShardingInfo
from .tensors import NCHW, NHWC, RocalTensor

__all__ = [
    "rocalFusedJpegCrop",
    "rocalFusedJpegCropSingleShard",
    "rocalJpegFileSource",
    "rocalJpegFileSourceSingleShard",
]

_Policy = RocalImageSizeEvaluationPolicy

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
_GIVEN = (_Policy.ROCAL_USE_USER_GIVEN_SIZE, _Policy.ROCAL_USE_USER_GIVEN_SIZE_RESTRICTED)
_RESTRICTED = (_Policy.ROCAL_USE_MAX_SIZE_RESTRICTED, _Policy.ROCAL_USE_USER_GIVEN_SIZE_RESTRICTED)


@reported(builds=True)
def rocalJpegFileSource(
    context: RocalContext | None,
    source_path: Path,
    rocal_color_format: RocalImageColor,
    internal_shard_count: int,
    is_output: bool,
    shuffle: bool = False,
    loop: bool = False,
    decode_size_policy: RocalImageSizeEvaluationPolicy = _Policy.ROCAL_USE_MOST_FREQUENT_SIZE,
    max_width: int = 0,
    max_height: int = 0,
    rocal_decoder_type: RocalDecoderType = RocalDecoderType.ROCAL_DECODER_TJPEG,
    rocal_sharding_info: RocalShardingInfo | None = None,
) -> RocalTensor | None:
    """Decodes a folder's images, each scaled in eighths to fit the canvas of the size policy."""
    return _file_loader(
        context,
        source_path,
        rocal_color_format,
        is_output,
        _order(context, 0, 1, shuffle, loop, rocal_sharding_info),
        (decode_size_policy, max_width, max_height),
        parallelism=whole_number("internal_shard_count", internal_shard_count, least=1),
        decoder=rocal_decoder_type,
    )


@reported(builds=True)
def rocalJpegFileSourceSingleShard(
    context: RocalContext | None,
    source_path: Path,
    rocal_color_format: RocalImageColor,
    shard_id: int,
    shard_count: int,
    is_output: bool,
    shuffle: bool = False,
    loop: bool = False,
    decode_size_policy: RocalImageSizeEvaluationPolicy = _Policy.ROCAL_USE_MOST_FREQUENT_SIZE,
    max_width: int = 0,
    max_height: int = 0,
    rocal_decoder_type: RocalDecoderType = RocalDecoderType.ROCAL_DECODER_TJPEG,
    rocal_sharding_info: RocalShardingInfo | None = None,
) -> RocalTensor | None:
    """Like rocalJpegFileSource, for the samples i with i % shard_count == shard_id."""
    return _file_loader(
        context,
        source_path,
        rocal_color_format,
        is_output,
        _order(context, shard_id, shard_count, shuffle, loop, rocal_sharding_info),
        (decode_size_policy, max_width, max_height),
        decoder=rocal_decoder_type,
    )


@reported(builds=True)
def rocalFusedJpegCrop(
    context: RocalContext | None,
    source_path: Path,
    rocal_color_format: RocalImageColor,
    num_threads: int,
    is_output: bool,
    area_factor: Sequence[float],
    aspect_ratio: Sequence[float],
    num_attempts: int,
    shuffle: bool = False,
    loop: bool = False,
    decode_size_policy: RocalImageSizeEvaluationPolicy = _Policy.ROCAL_USE_MOST_FREQUENT_SIZE,
    max_width: int = 0,
    max_height: int = 0,
    rocal_sharding_info: RocalShardingInfo | None = None,
) -> RocalTensor | None:
    """Decodes a random window of each of a folder's images, with `transforms.RandomAreaCrop`."""
    return _file_loader(
        context,
        source_path,
        rocal_color_format,
        is_output,
        _order(context, 0, 1, shuffle, loop, rocal_sharding_info),
        (decode_size_policy, max_width, max_height),
        parallelism=whole_number("num_threads", num_threads, least=1),
        crop=_crop(area_factor, aspect_ratio, num_attempts),
    )


@reported(builds=True)
def rocalFusedJpegCropSingleShard(
    context: RocalContext | None,
    source_path: Path,
    color_format: RocalImageColor,
    shard_id: int,
    shard_count: int,
    is_output: bool,
    area_factor: Sequence[float],
    aspect_ratio: Sequence[float],
    num_attempts: int,
    shuffle: bool = False,
    loop: bool = False,
    decode_size_policy: RocalImageSizeEvaluationPolicy = _Policy.ROCAL_USE_MOST_FREQUENT_SIZE,
    max_width: int = 0,
    max_height: int = 0,
    rocal_sharding_info: RocalShardingInfo | None = None,
) -> RocalTensor | None:
    """Like rocalFusedJpegCrop, for the samples i with i % shard_count == shard_id."""
    return _file_loader(
        context,
        source_path,
        color_format,
        is_output,
        _order(context, shard_id, shard_count, shuffle, loop, rocal_sharding_info),
        (decode_size_policy, max_width, max_height),
        crop=_crop(area_factor, aspect_ratio, num_attempts),
    )


def _file_loader(
    context: Any,
    folder: Path,
    colour_format: RocalImageColor,
    is_output: bool,
    order: FixedShards,
    sizing: tuple[_Policy, int, int],
    parallelism: int = 1,
    decoder: RocalDecoderType = RocalDecoderType.ROCAL_DECODER_TJPEG,
    crop: T.RandomAreaCrop | None = None,
) -> RocalTensor:
    blueprint = engine_of(context).unverified
    if blueprint.source is not None:
        raise Failure("The context has a loader already. Create a context for each.")
    colour_format = member_of(RocalImageColor, "The color format", colour_format)
    policy = member_of(_Policy, "decode_size_policy", sizing[0])
    chosen_decoder = _decoder_of(decoder, blueprint.device)
    paths = Tree.read(folder).paths
    width, height = _canvas_of(paths, policy, *sizing[1:])

    if crop:
        window, fit = blueprint.add_node(None, [crop]), T.ShrinkToFit((height, width))
    else:
        window, fit = None, T.DecodeToFit((height, width), enlarge=policy not in _RESTRICTED)
    colour, layout = _COLOURS[colour_format]
    tensor = NodeTensor(
        context, window, [fit], (width, height), colour.channels, torch.uint8, layout, is_output
    )
    files = ListedFiles(paths, np.full(len(paths), -1), colour)
    threads = min(blueprint.threads * parallelism, _MOST_THREADS) or core_share()
    blueprint.source = Source(files, colour_format, order, threads, chosen_decoder)
    return tensor


def _order(
    context: Any, shard_id: int, shard_count: int, shuffle: bool, loop: bool, info: Any
) -> FixedShards:
    batch_size = engine_of(context).unverified.batch_size
    shard = Shard(
        whole_number("shard_id", shard_id, 0), whole_number("shard_count", shard_count, 1)
    )
    if shard.rank >= shard.ranks:
        raise ArgumentError(
            f"shard_id must be less than shard_count={shard_count}, not {shard_id}."
        )
    order = FixedShards(0, batch_size, shard, bool(shuffle), 0, loops=bool(loop))
    if info is None:
        return order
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


def _crop(area_factor: Any, aspect_ratio: Any, attempts: int) -> T.RandomAreaCrop:
    ranges = interval("area_factor", area_factor), interval("aspect_ratio", aspect_ratio)
    return T.RandomAreaCrop(*ranges, whole_number("num_attempts", attempts, least=0))


def _decoder_of(given: RocalDecoderType, device: torch.device) -> str:
    kind = member_of(RocalDecoderType, "rocal_decoder_type", given)
    wants_gpu = kind in (
        RocalDecoderType.ROCAL_DECODER_HW_JPEG,
        RocalDecoderType.ROCAL_DECODER_ROCJPEG,
    )
    if wants_gpu and device.type != "cuda":
        warn_once(f"{kind.name} needs ROCAL_PROCESS_GPU, so this context decodes on the CPU.")
    return "cpu" if kind is RocalDecoderType.ROCAL_DECODER_OPENCV else "auto"


def _canvas_of(paths: PathTable, policy: _Policy, width: int, height: int) -> Sequence[int]:
    if policy in _GIVEN:
        return lengths(f"With {policy.name}, max_width and max_height", (width, height), (2,))
    sides = survey_sizes(paths, core_share())
    if not len(sides[0]):
        raise ArgumentError(
            f"None of the {len(paths)} files, such as {paths[0]}, is an image that can be read."
        )
    if policy is not _Policy.ROCAL_USE_MOST_FREQUENT_SIZE:
        return [int(side.max()) for side in sides]
    # Of equally common lengths, the largest loses least.
    counted = (np.unique(side, return_counts=True) for side in sides)
    return [int(values[counts == counts.max()].max()) for values, counts in counted]
