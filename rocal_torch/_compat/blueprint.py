"""What a context is told before `rocalVerify`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ..datasets._files import ListedFiles
from ..datasets._labelling import Labelling
from ..decoding.chain import chain_of
from ..loader._crew import Equipment
from ..loader._graph import Graph, Node, Output
from ..loader._runner import Runner
from ..native import _host
from ..transforms import Rescale, ShrinkToFit
from ..transforms._distributions import Watched
from ..values.errors import ArgumentError, warn_once
from ..values.fixed_shards import FixedShards
from .enums import RocalImageColor

_MOST_OUTPUT_BYTES = 16 << 30


@dataclass(frozen=True)
class Source:
    """A loader's arguments. The order's size and seed are settled by `rocalVerify`."""

    files: ListedFiles
    colour_format: RocalImageColor
    order: FixedShards
    threads: int
    decoder: str


@dataclass
class Blueprint:
    batch_size: int
    device: torch.device
    threads: int  # 0: this process's share of the cores
    depth: int
    seed: int = 0
    source: Source | None = None
    labelling: Labelling | None = None
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    output_bytes: int = 0
    parameters: list[Watched] = field(default_factory=list)

    def add_node(self, input: int | None, transforms: Sequence[Callable[..., Any]]) -> int:
        chain = chain_of(transforms)
        # Such a resize would undo the shrinking before it, and does not need its sizes either.
        if input is not None and isinstance(chain[0], Rescale) and chain[0].is_fixed:
            before = self.nodes[input]
            input = before.input if list(map(type, before.chain)) == [ShrinkToFit] else input
        self.nodes.append(Node(input, chain))
        return len(self.nodes) - 1

    def add_output(self, output: Output, size: int) -> None:
        area, total = output.width * output.height, self.output_bytes + size
        if area > _host.MAX_PIXELS or total > _MOST_OUTPUT_BYTES:
            raise ArgumentError(
                f"An output with a canvas of {output.width} x {output.height} makes a batch of "
                f"{total / 2**30:.1f} GiB. The limits are {_host.MAX_PIXELS} pixels and "
                f"{_MOST_OUTPUT_BYTES >> 30} GiB: resize first, or give a smaller canvas."
            )
        self.outputs.append(output)
        self.output_bytes = total

    def check_has_output(self) -> None:
        if not self.outputs:
            raise ArgumentError(
                "Nothing is an output. Pass is_output=True, or call rocalSetOutputs."
            )

    def number_of(self, parameter: Watched) -> int:
        """By first use in this context, so that other contexts cannot change its draws."""
        if parameter not in self.parameters:
            self.parameters.append(parameter)
        return self.parameters.index(parameter)

    def start(self) -> Runner:
        if (source := self.source) is None:
            raise ArgumentError("The context has no loader. Call rocalJpegFileSource, say, first.")
        self.check_has_output()
        files = self.labelling.label(source.files) if self.labelling else source.files
        order = replace(source.order, size=len(files), seed=self.seed)
        if order.size < order.shard.ranks:
            raise ArgumentError(f"{order.size} samples are too few for {order.shard.ranks} shards.")
        if not len(order):
            problem = "ROCAL_LAST_BATCH_DROP leaves nothing: a shard has less than one batch."
            if order.loops:
                raise ArgumentError(problem)
            warn_once(problem)
        parameters = self.parameters
        return Runner(
            Graph(files, self.nodes, self.outputs, self.seed),
            order,
            Equipment(self.device, source.decoder),
            source.threads,
            self.depth,
            changes=lambda: sum(parameter.changes for parameter in parameters),
        )
