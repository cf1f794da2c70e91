"""How one step becomes several outputs, through transforms that branch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch

from ..datasets._files import FileDataset
from ..decoding.batch import Batch
from ..decoding.chain import Chain, run_chain
from ..decoding.encoded import EncodedImages
from ..decoding.workspace import Workspace
from ..native.draws import Draws
from ..values.arrays import Ints
from ..values.errors import BadRecordError
from ..values.order import Step
from ..values.seeds import key_of
from ._recipe import Made

Sizes = tuple[Ints, Ints]  # widths and heights


class Node(NamedTuple):
    input: int | None  # an earlier node; None for the dataset's images
    chain: Chain


class Output(NamedTuple):
    """A node's images, each at the top left of a canvas. Larger ones are shrunk to fit."""

    node: int
    width: int
    height: int
    channels_last: bool


class Canvas(NamedTuple):
    pixels: torch.Tensor  # [B, C, H, W]
    sizes: Sizes  # of the images on it


class GraphBatch(NamedTuple):
    step: Step
    draws: Draws
    canvases: list[Canvas]
    labels: torch.Tensor
    stored_sizes: Sizes


@dataclass(frozen=True)
class Graph:
    """Only the outputs are ever laid out on a canvas. Between them, work stays pending."""

    dataset: FileDataset
    nodes: Sequence[Node]
    outputs: Sequence[Output]
    seed: int

    @cached_property
    def _users(self) -> Counter[int | None]:
        users: Counter[int | None] = Counter(output.node for output in self.outputs)
        for number in reversed(range(len(self.nodes))):
            if users[number]:
                users[self.nodes[number].input] += 1
        return users

    def make(self, step: Step, workspace: Workspace) -> Made:
        source = self.dataset.read(step.indices, workspace)
        assert isinstance(source, EncodedImages)
        draws = Draws(key_of("draws", self.seed, step.epoch), step.places)
        try:
            source.raise_problems()
            with workspace.report.during("copy"):
                labels = workspace.upload_arrays({"labels": self.dataset.targets[step.indices]})
            canvases = self._canvases(source, draws)
        except BadRecordError:
            problem = source.describe_problem(min(source.problems))
            raise BadRecordError(f"{problem}. Replace or remove the file.") from None
        batch = GraphBatch(step, draws, canvases, labels["labels"], (source.widths, source.heights))
        return Made(batch, [batch.labels, *(c.pixels for c in canvases)], len(step.indices), {})

    def _canvases(self, source: EncodedImages, draws: Draws) -> list[Canvas]:
        report, canvases = source.workspace.report, []
        results: dict[int | None, Batch] = {None: source.as_batch()}
        with report.during("transform"):
            for number, node in enumerate(self.nodes):
                if not self._users[number]:
                    continue
                batch = run_chain(node.chain, results[node.input], draws.for_operation(number))
                if self._users[number] > 1 and isinstance(batch.images.source, EncodedImages):
                    batch = replace(batch, images=batch.images.in_memory())
                results[number] = batch
            for number, width, height, channels_last in self.outputs:
                images = results[number].images.shrunk_to_fit(width, height)
                pixels = images.canvas(width, height, channels_last)
                canvases.append(Canvas(pixels, (images.widths, images.heights)))
        return canvases
