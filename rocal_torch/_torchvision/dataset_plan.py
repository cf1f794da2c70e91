"""Plans how the fast path loads a torchvision dataset, from the dataset's current state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Ints
from .._core.batch import Batch
from .._core.operations.base import Chain, Operation
from .._core.operations.run import run_inner_chain
from .._core.rng import BatchRng
from ..transforms._torchvision.operations import Translated
from ..transforms._torchvision.sample_type import ImageType, SampleType, Unsupported
from ..transforms._torchvision.translate import translated
from ..transforms._transform import Container
from .joined_datasets import JoinedDatasets, copy_target
from .leaf_datasets import LeafDataset, leaf_datasets_of


@dataclass(frozen=True, eq=False)
class DatasetPlan:
    """The leaf datasets behind a PyTorch dataset, and their translated transforms."""

    parts: list[LeafDataset]
    chains: list[Chain]  # one for each leaf dataset
    sample_type: SampleType  # the type of the transformed samples

    @staticmethod
    def of(dataset: Any) -> "DatasetPlan":
        """Plans a dataset, or raises `Unsupported`. It is quick, because it lists no samples."""
        parts = leaf_datasets_of(dataset)
        chains, sample_types = zip(
            *(translated(part.transform, _initial_sample_type(part)) for part in parts), strict=True
        )
        if any(sample_type.image_type is ImageType.PIL for sample_type in sample_types):
            raise Unsupported(
                "its samples are PIL images. End its transforms with ToTensor or ToImage"
            )
        results = {
            (sample_type.image_type, sample_type.tv_tensor_keys, part.keys)
            for sample_type, part in zip(sample_types, parts, strict=True)
        }
        if len(results) > 1 or (parts[0].keys and any(chain != chains[0] for chain in chains)):
            raise Unsupported(
                "the parts of a ConcatDataset give samples of different kinds. Give all of them "
                "the same transforms"
            )
        return DatasetPlan(parts, list(chains), sample_types[0])

    def holds_for(self, dataset: Any) -> bool:
        """Whether the dataset's transforms are still those that were planned."""
        try:
            now = DatasetPlan.of(dataset)
        except Unsupported:
            return False
        return now.chains == self.chains and all(
            new.target_transform is old.target_transform
            for new, old in zip(now.parts, self.parts, strict=True)
        )

    @property
    def keys(self) -> frozenset[str] | None:
        return self.parts[0].keys

    def chain(self, joined: JoinedDatasets) -> Chain:
        """Returns one chain that transforms the samples of all leaf datasets."""
        distinct: list[Chain] = []
        for chain in self.chains:
            distinct += [] if chain in distinct else [chain]
        if len(distinct) == 1:
            return distinct[0] if self.keys else tuple(filter(_has_steps, distinct[0]))
        branches = np.array(list(map(distinct.index, self.chains)))
        return (ByPart(tuple(distinct), lambda records: branches[joined.part_numbers(records)]),)

    def has_plain_labels(self, joined: JoinedDatasets) -> bool:
        """Whether every target is an integer that needs no further processing."""
        return joined.has_plain_labels and all(
            part.target_transform is None and part.kind != "CocoDetection" for part in self.parts
        )

    def stored_targets(self, joined: JoinedDatasets, records: Ints) -> list[Any]:
        """Returns the dataset's labels or lists of annotations, without copying them."""
        labels = [joined.labels[record] for record in records.tolist()]
        return [
            _annotations_of(part.dataset.coco, label) if part.kind == "CocoDetection" else label
            for part, label in zip(self._parts_of(joined, records), labels, strict=True)
        ]

    def finished_targets(
        self, joined: JoinedDatasets, records: Ints, transformed: list[Any] | None
    ) -> list[Any]:
        """Applies `target_transform` to the `transformed` targets, or to copies of stored ones."""
        if not transformed and self.has_plain_labels(joined):
            labels: list[int] = joined.targets[records].tolist()
            return labels
        targets = transformed or copy_target(self.stored_targets(joined, records))
        return [
            target if part.target_transform is None else part.target_transform(target)
            for part, target in zip(self._parts_of(joined, records), targets, strict=True)
        ]

    def _parts_of(self, joined: JoinedDatasets, records: Ints) -> list[LeafDataset]:
        return [self.parts[number] for number in joined.part_numbers(records).tolist()]


@dataclass
class ByPart(Container):
    """Gives each sample of a ConcatDataset the transforms of the dataset that it came from.

    It must be first in its chain, because it reads the record indices from the undecoded batch.
    """

    branches: tuple[Chain, ...]
    branches_of: Callable[[Ints], Ints]  # maps record indices to indices into `branches`
    is_builtin = True

    def _make_chains(self) -> tuple[Chain, ...]:
        return self.branches

    def run(self, batch: Batch, rng: BatchRng) -> Batch:
        branches = self.branches_of(batch.images.source.indices)  # type: ignore[attr-defined]
        return batch.in_groups(
            branches,
            lambda group, samples: run_inner_chain(
                self.chains[branches[samples[0]]], group, rng.select(samples)
            ),
        )


def _annotations_of(coco: Any, id: Any) -> Any:
    """Passes the id in a list, because pycocotools would treat a string as a sequence of ids."""
    return coco.loadAnns(coco.getAnnIds([id]))


def _has_steps(step: Operation) -> bool:
    return not isinstance(step, Translated) or bool(step.steps)


def _initial_sample_type(part: LeafDataset) -> SampleType:
    moves = part.paired and part.keys and part.keys & {"boxes", "masks"}
    return SampleType(
        ImageType.PIL,
        paired=part.paired,
        tv_tensor_keys=frozenset(part.keys or () if moves else ()),
    )
