"""A context's life: it is built, verified, run and released."""

from collections.abc import Iterator
from typing import Any

import torch

from ..loader._graph import GraphBatch
from ..loader._runner import Runner
from ..values.errors import warn_once, whole_number
from .blueprint import Blueprint
from .failures import Failure, InvalidContext, Journal, Journalled
from .tensors import NCHW, NHWC, RocalTensor, laid_out
from .timing import Timing

__all__ = ["RocalContext"]


class Engine:
    """All that a context holds until it is released."""

    def __init__(self, blueprint: Blueprint, journal: Journal) -> None:
        self.blueprint, self.journal = blueprint, journal
        self.timing = Timing()
        self.started: Runner | None = None
        self._batch: GraphBatch | None = None

    @property
    def unverified(self) -> Blueprint:
        self.check_unverified()
        return self.blueprint

    def check_unverified(self) -> None:
        if self.started:
            raise Failure("It comes too late: the graph cannot change after rocalVerify.")

    @property
    def runner(self) -> Runner:
        if self.started is None:
            raise Failure("It comes too early: call rocalVerify first, and check its status.")
        return self.started

    @property
    def batch(self) -> GraphBatch:
        if self._batch is None:
            raise Failure(
                "There is no current batch. It takes rocalVerify and a rocalRun that returns "
                "ROCAL_OK, and lasts until the next rocalRun or rocalResetLoaders."
            )
        return self._batch

    def verify(self) -> None:
        if self.started is None:
            self.started = self.blueprint.start()

    def run(self) -> bool:
        """False at the end of the data."""
        self._batch = None
        if self.runner.remaining:
            self._batch = batch = self.runner.take()
            for parameter in self.blueprint.parameters:
                parameter.latest = batch.draws.latest.get(parameter, parameter.latest)
        return self._batch is not None

    def start_epoch(self, epoch: int) -> None:
        self._batch = None
        self.runner.start_epoch(epoch)

    def output(self, number: int) -> RocalTensor:
        pixels, sizes = self.batch.canvases[number]
        layout = NHWC if self.blueprint.outputs[number].channels_last else NCHW
        return RocalTensor(self.journal, laid_out(pixels, layout), layout, sizes)

    def outputs(self) -> list[RocalTensor]:
        return [self.output(number) for number in range(len(self.batch.canvases))]


class RocalContext(Journalled):
    """What `rocalCreate` returns. Once verified, it is also an iterable of torch batches.

    A batch is a tuple of each output, in its own layout and type, and then int64 labels. Each loop
    is an epoch, and failures raise `rocal_torch.Error`. `with` releases the context at its end.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._journal = Journal()
        self._engine: Engine | None = Engine(blueprint, self._journal)
        self._loops_begun = 0

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The batches in an epoch."""
        return len(engine_of(self).runner.order)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, ...]]:
        with self._journal.lock():
            engine = engine_of(self)
            if self._journal.missing:
                raise Failure(f"The context was not built whole. {self._journal.missing}")
            if engine.runner.taken:
                engine.start_epoch(engine.runner.epoch + 1)
            self._loops_begun += 1
            return self._batches(self._loops_begun)

    def set_epoch(self, epoch: int) -> None:
        """Starts that epoch, with its order and its draws, as when training resumes."""
        with self._journal.lock():
            engine_of(self).start_epoch(whole_number("epoch", epoch, least=0))

    def __enter__(self) -> "RocalContext":
        return self

    def __exit__(self, *_: object) -> None:
        release(self)

    def _batches(self, loop: int) -> Iterator[tuple[torch.Tensor, ...]]:
        while (batch := self._next_batch(loop)) is not None:
            yield batch

    def _next_batch(self, loop: int) -> tuple[torch.Tensor, ...] | None:
        with self._journal.lock():
            engine = engine_of(self)
            if loop != self._loops_begun:
                raise Failure("A later loop over this context has begun. It serves one at a time.")
            try:
                if not engine.run():
                    return None
            except Exception as error:
                self._journal.record(f"a loop over the context: {error}")
                raise
            batch = engine.batch
            tensors = (*(output._data for output in engine.outputs()), batch.labels)
        if engine.runner.order.last_batch != "partial":
            return tensors
        if not (real := int((~batch.step.padding).sum())):
            warn_once("a shard repeats one sample, so that all shards have as many batches.")
        return tuple(tensor[: real or 1] for tensor in tensors)


def engine_of(context: Any) -> Engine:
    if not isinstance(context, RocalContext):
        found = "None, as after a failed rocalCreate" if context is None else f"{context!r:.60}"
        raise InvalidContext(f"A context from rocalCreate is needed, but this is {found}.")
    if context._engine is None:
        raise InvalidContext("The context has been released. Create a new one.")
    return context._engine


def release(context: RocalContext) -> None:
    with context._journal.lock():
        engine, context._engine = context._engine, None
        if engine and engine.started:
            engine.started.stop()
