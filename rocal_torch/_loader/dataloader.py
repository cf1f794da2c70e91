"""The public `DataLoader`. It holds the arguments and delegates to a `BatchSource`."""

import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import torch

from .._checks import checked_integer
from .._sampling.order import LastBatch
from .engine import Engine, LoaderBase
from .sources.base import BatchSource
from .sources.factory import build_source


class DataLoader(LoaderBase):
    """A drop-in `torch.utils.data.DataLoader` that reads on threads and decodes on the GPU.

    How a dataset is loaded depends on its kind. Those in `rocal_torch.datasets` are read by native
    threads and, except for `ExternalSource`, shard themselves under torchrun (see docs/loader.md).
    Supported torchvision datasets take the same fast path, but keep torch's sample order and batch
    format (see docs/from-torch.md). Any other dataset runs unchanged in torch's worker processes,
    on lazy images that are then computed on the GPU (see docs/deferred.md). `explain()` says which
    applies.

    Example:
        >>> dataset = rt.datasets.ImageFolder("train", rt.transforms.RandomResizedCrop(224))
        >>> for images, labels in rt.DataLoader(dataset, batch_size=256, shuffle=True):
        ...     train_step(images, labels)  # uint8 [256, 3, 224, 224], on the GPU if there is one

    It accepts all of torch's arguments. Those that are new, or that mean something else on the fast
    path, are listed here.

    Args:
        num_workers: the number of native threads. 0 means one for each CPU core available to this
            rank.
        prefetch_factor: the number of batches in flight, in total rather than per worker. The
            default is 6 when the GPU decodes, and 3 otherwise. For a torchvision dataset, a value
            below the default is ignored.
        device: where batches are delivered. The default is this rank's GPU, or the CPU if there is
            none, and is chosen when the first batch is requested.
        transform: a transform to apply after the dataset's own.
        fields: what each batch tuple holds, in order. Choose from "images", "labels", "sizes",
            "unpadded_sizes", "names", "indices", "padding" and any that the dataset adds. The
            default is the dataset's `fields`. Only for `rocal_torch.datasets`.
        last_batch: what to do with an incomplete last batch: "partial" keeps it, "drop" drops it
            (like `drop_last=True`), and "fill" pads it with repeated samples. Only for
            `rocal_torch.datasets`.
        seed: determines the order and the transforms' random parameters. The default is the
            dataset's seed, or else one from torch's RNG. Sharded ranks then all use rank 0's.
        decoder: where images are decoded: "auto", "gpu" or "cpu". The pixels are the same.
        on_error: what to do with a sample that cannot be read: "raise", or "skip" to log it and
            leave it out of its batch.
        skip_limit: the fraction of an epoch that may be skipped before the loader raises. The
            default is 10%, or 16 samples if that is more.
        memory_format: `torch.contiguous_format` or `torch.channels_last`, for the images.
        aspect_ratio_grouping: whether to put wide and tall images in separate batches, which
            reduces padding. It needs annotations that give the image sizes, as COCO's do.
        batch_seconds: for `datasets.Audio`. Each batch holds clips of similar duration, up to this
            many seconds in total, padding included. A `batch_size` above 1 also limits the number
            of clips.
    """

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[Any],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: torch.device | str | int | None = None,
        transform: Callable[..., Any] | None = None,
        fields: Sequence[str] | None = None,
        last_batch: LastBatch = "partial",
        seed: int | None = None,
        decoder: Literal["auto", "gpu", "cpu"] = "auto",
        on_error: Literal["raise", "skip"] = "raise",
        skip_limit: float | None = None,
        memory_format: torch.memory_format = torch.contiguous_format,
        aspect_ratio_grouping: bool = False,
        batch_seconds: float | None = None,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        self._engine = Engine()
        self._source = build_source(self, arguments, super().__init__)

    def __class_getitem__(cls, batch: Any) -> types.GenericAlias:
        """Allows annotations such as `DataLoader[Batch]`, as torch's loader does."""
        return types.GenericAlias(cls, batch)

    def __len__(self) -> int:
        """Returns the number of batches in a full epoch, even when resuming in mid-epoch."""
        return self._updated_source().length(self)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self.persistent_workers:
            return self._updated_source().iterate(self, keeps_workers=True)
        batches: Iterator[Any] = self._get_iterator()
        return batches

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next iteration, which determines its order and augmentation.

        Without this call, each iteration is the next epoch. If a state from the middle of this
        epoch has just been loaded, the iteration still resumes at the saved position.
        """
        self._updated_source().set_epoch(checked_integer("epoch", epoch, minimum=0))

    def state_dict(self) -> dict[str, Any]:
        """Returns the loader's position for a checkpoint, as values that JSON can store.

        It describes the iteration in progress (the outermost, if they are nested), or else the next
        one. Only delivered batches count, not prefetched ones.
        """
        return self._updated_source().state().saved()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Ends any iteration in progress, and makes the next one resume from `state_dict`.

        Raises:
            StateError: if the state is damaged, or does not fit this dataset or these arguments.
        """
        self._engine.stop()
        self._updated_source().restore(state_dict)

    def close(self) -> None:
        """Ends any iteration and frees all threads and buffers. The loader can be used again."""
        self._engine.close()

    def stats(self) -> dict[str, Any]:
        """Returns totals since the loader was built: waiting time, time per stage and skips.

        The key "bottleneck" says whether the loader or the model limits throughput. docs/loader.md
        lists all the keys.
        """
        return self._updated_source().stats(self)

    def explain(self) -> str:
        """Describes what runs on which device, which transforms are fused, and any fallback.

        It loads one trial batch to find out, which does not advance the loader. With deferred
        execution, it describes the batches so far, and names the code that needed real pixels.
        """
        return "\n".join(self._updated_source().explain(self))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": Engine(self._engine.stats), "_iterator": None}

    def _get_iterator(self) -> Any:
        """Starts an iteration with new workers. Subclasses of torch's loader call this name."""
        return self._updated_source().iterate(self, keeps_workers=False)

    def _updated_source(self) -> BatchSource:
        self._source.update(self)
        return self._source
