"""Catches ranks that would shard different orders, and so repeat some samples and lose others.

It goes through the process group's store, and waits for no other rank.
"""

from collections import defaultdict

import torch.distributed as dist

from ..values.errors import ArgumentError
from ..values.machine import has_process_group
from ..values.order import Order
from ._records import Records

_versions: defaultdict[str, list[str]] = defaultdict(list)


def check_agreement(records: Records, order: Order) -> None:
    if order.shard.ranks == 1 or records.dataset.shard != "auto" or not has_process_group():
        return
    part = "all" if records.chosen is None else records.size
    kind = f"{records.dataset.location()!a}/{part}/{order.batch_size}/{order.shuffle}"
    seed = order.seed if order.shuffle else "unused"
    own = f"seed {seed} and {records.size} samples with fingerprint {records.fingerprint}"
    own += ", grouped by aspect ratio" * bool(order.grouping)
    own += f", packed by {order.packing.budget}, {order.packing.digest}" if order.packing else ""
    # Loaders of one kind, such as the folds of a cross-validation, pair up in order of first use.
    if own not in _versions[kind]:
        _versions[kind].append(own)
    key = f"rocal_torch/{kind}/{_versions[kind].index(own)}"
    first = dist.distributed_c10d._get_default_store().compare_set(key, "", own).decode()
    if first != own:
        raise ArgumentError(
            f"Rank {order.shard.rank} has {own}, but another rank has {first}, so their shards "
            "would overlap. Give all ranks the same files and one seed (they draw differently "
            "anyway), and give random_split a generator with a fixed seed. If each rank is meant "
            "to have data of its own, build the dataset with shard=None."
        )
