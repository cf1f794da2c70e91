"""How one step of the order becomes one batch."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from ..decoding.chain import Batch, Chain, run_chain
from ..decoding.encoded import EncodedImages
from ..decoding.images import Images
from ..decoding.workspace import Workspace
from ..native.draws import Draws
from ..values.arrays import Bools, Ints
from ..values.errors import BadRecordError
from ..values.order import Step
from ._records import Records

FIELDS = ("images", "labels", "sizes", "names", "indices", "padding")
_STAND_IN_ATTEMPTS = 64


class Made(NamedTuple):
    value: Any  # what the loader yields
    tensors: list[torch.Tensor]
    samples: int
    skipped: dict[int, str]  # by index


@dataclass(frozen=True)
class Recipe:
    """Equal recipes make equal batches from equal steps."""

    records: Records
    chain: Chain
    fields: tuple[str, ...]
    key: int  # of the epoch's draws
    channels_last: bool
    skips: bool
    pins: bool
    collate: Callable[[Any], Any] | None
    batched: bool

    @property
    def pure(self) -> bool:
        return self.collate is None and all(operation.pure for operation in self.chain)

    def make(self, step: Step, workspace: Workspace) -> Made:
        skipped: dict[int, str] = {}
        source = self._read(step.indices, workspace)
        places, padding = step.places, step.padding
        stand_ins = self._stand_ins(step)
        while True:
            try:
                source.raise_problems()
                return Made(*self._finish(source, places, padding), len(places), skipped)
            except BadRecordError:
                # Without problems of its own, the error comes from the user's code.
                if not (self.skips and source.problems):
                    raise
            # Draws go by place, so the other samples stay just as they would have been.
            for sample in source.problems:
                if not padding[sample]:
                    skipped[int(source.indices[sample])] = source.describe_problem(sample)
            good = np.setdiff1d(np.arange(len(places)), list(source.problems))
            if len(good):
                source, places, padding = source.select(good), places[good], padding[good]
            elif (index := next(stand_ins, None)) is not None:
                source = self._read(np.array([index]), workspace)
                places, padding = places[:1], np.ones(1, np.bool_)
            else:
                raise BadRecordError(
                    f"A whole batch is bad, and so is every sample tried in its place, such as "
                    f"{source.describe_problem(0)}. Check that the data is there."
                )

    def _read(self, indices: Ints, workspace: Workspace) -> EncodedImages:
        return self.records.dataset.read(self.records.to_dataset(indices), workspace)

    def _stand_ins(self, step: Step) -> Iterator[int]:
        """Spread over the dataset, since bad files often lie together."""
        size = self.records.size
        count = min(size, _STAND_IN_ATTEMPTS)
        return ((int(step.indices[0]) + 1 + i * size // count) % size for i in range(count))

    def _finish(
        self, source: EncodedImages, places: Ints, padding: Bools
    ) -> tuple[Any, list[torch.Tensor]]:
        workspace = source.workspace
        plain: dict[str, Callable[[], Any]] = {
            "labels": lambda: self.records.labels[source.indices],
            "sizes": lambda: np.stack([source.heights, source.widths], axis=1),
            "names": lambda: [source.name_of(sample) for sample in range(len(places))],
            "indices": source.indices.copy,
            "padding": padding.copy,
        }
        values = {name: plain[name]() for name in self.fields if name != "images"}
        batch = Batch(Images.of(source), source.name_of)
        batch = run_chain(self.chain, batch, Draws(self.key, places))
        if self.collate is None and self.batched:
            return self._stacked(batch, values)

        columns = {name: np.asarray(value).tolist() for name, value in values.items()}
        columns["images"] = batch.images.samples(self.channels_last)
        samples = list(zip(*(columns[name] for name in self.fields), strict=True))
        with workspace.users_code():
            value = samples if self.batched else samples[0]
            value = self.collate(value) if self.collate else value
        if self.pins:
            value = pin_memory(value)
        return value, [columns["images"][0], *_tensors_in(value)]

    def _stacked(self, batch: Batch, values: dict[str, Any]) -> tuple[Any, list[torch.Tensor]]:
        workspace = batch.images.source.workspace
        with workspace.report.during("copy"):
            values = workspace.upload_arrays(values)
        with workspace.report.during("transform"):
            values["images"] = batch.tensor(self.channels_last)
        value = tuple(values[name] for name in self.fields)
        if self.pins:
            value = tuple(pin_memory(value))
        return value, list(_tensors_in(value))


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from _tensors_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)
    elif isinstance(attributes := getattr(value, "__dict__", None), dict):
        yield from (item for item in attributes.values() if isinstance(item, torch.Tensor))
