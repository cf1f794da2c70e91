"""This process's place among the ranks, and its share of the machine."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import torch
import torch.distributed as dist

from .errors import ArgumentError, inform_once, warn_once, whole_number
from .order import Order, Shard

ShardArgument = Literal["auto"] | tuple[int, int] | None


def has_process_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def world() -> Shard:
    if has_process_group():
        return Shard(dist.get_rank(), dist.get_world_size())
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return _pair("RANK and WORLD_SIZE", (_variable("RANK"), _variable("WORLD_SIZE")))
    return Shard(0, 1)


def checked_shard(shard: Any) -> ShardArgument:
    return shard if shard is None or shard == "auto" else _pair("shard", shard)


def resolve_shard(shard: ShardArgument) -> Shard:
    return world() if shard == "auto" else Shard(*(shard or (0, 1)))


def announce(order: Order) -> None:
    """Says, once, that samples are being shared out, and if some come twice unasked."""
    rank, ranks = order.shard
    if ranks > 1:
        inform_once(f"this process loads shard {rank} of {ranks} of {order.size} samples.")
    if order.last_batch == "partial" and order.repeats:
        warn_once(
            f"{order.repeats} of {order.size} samples are repeated, so that all {ranks} ranks take "
            'the same number of steps. The field "padding" of rocal_torch.DataLoader marks them.'
        )


def default_device() -> torch.device:
    """The GPU that the program has chosen, else the one of its local rank, else the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index = torch.cuda.current_device()
    if index == 0 and "LOCAL_RANK" in os.environ:
        index = _variable("LOCAL_RANK") % torch.cuda.device_count()
    return torch.device("cuda", index)


def core_share() -> int:
    """The cores that this rank may use without taking them from the machine's other ranks."""
    own = len(os.sched_getaffinity(0))
    shared = own
    # A launcher may have bound each rank to a part of its own cores already.
    with suppress(OSError):
        shared = max(own, len(os.sched_getaffinity(os.getppid())))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        shared = min(shared, math.ceil(int(quota) / int(period)))
    local_ranks = _variable("LOCAL_WORLD_SIZE") if "LOCAL_WORLD_SIZE" in os.environ else 1
    return max(1, min(own, shared // max(local_ranks, 1)))


def _variable(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise ArgumentError(f"{name} must be a whole number, not {os.environ[name]!r}.") from None


def _pair(name: str, pair: Any) -> Shard:
    if isinstance(pair, tuple | list) and len(pair) == 2:
        shard = Shard(*(whole_number(name, value) for value in pair))
        if 0 <= shard.rank < shard.ranks:
            return shard
    raise ArgumentError(f"{name} must be (index, count) with 0 <= index < count, not {pair!r}.")
