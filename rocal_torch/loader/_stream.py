"""Passes over an ExternalSource, whose samples are drawn on one thread, just ahead of their use."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..datasets._external import ExternalSource, Given, GivenBatch, stream_key
from ..decoding.workspace import Workspace
from ..values.colour import Appearance
from ..values.errors import Error
from ..values.order import LastBatch, Step
from ._pipeline import Feed
from ._progress import Progress, Tracker
from ._recipe import Made, Reader, Recipe


class EndOfStream(Exception):
    pass


class Intake:
    """One run of the source, and those of its samples that have not been handed over."""

    def __init__(self, source: ExternalSource, batch_size: int, earlier: "Intake | None") -> None:
        self.first = 0  # the number of `_samples[0]`
        self.spent = False  # whether a pass has met the source's end or its exception
        self._given, self._batch_size = source.given(), batch_size
        self._lasts = source.runs_once
        self._repeats_a_run = self._lasts and earlier is not None
        # An object that rewinds itself must not be in use then.
        shared = earlier and isinstance(source.source, Iterator)
        self._thread: threading.Thread | None = earlier._thread if earlier and shared else None
        self._samples: list[Given] = []
        self._wanted = 0
        self._ending: BaseException | None = None
        self._changed = threading.Condition()
        self._drawing = False

    def want(self, end: int) -> None:
        """Lets the source run up to there. With 0, the thread ends after the sample in hand."""
        with self._changed:
            self._wanted = end
            self._changed.notify_all()
            if end and not self._drawing and not self._ending:
                self._drawing = True
                self._thread = threading.Thread(
                    target=self._draw, args=(self._thread,), name="rocal_torch", daemon=True
                )
                self._thread.start()

    def take(self, start: int, end: int, workspace: Workspace) -> list[Given]:
        """Fewer at the source's end. Its exception comes in place of the batch that it spoils."""
        with self._changed:
            while self.first + len(self._samples) < end and not self._ending:
                workspace.stop_if_cancelled()
                self._changed.wait(0.1)
            samples = self._samples[start - self.first : end - self.first]
        if self._ending and len(samples) < end - start and type(self._ending) is not EndOfStream:
            raise self._ending
        return samples

    def end_pass(self, exhausted: bool) -> None:
        self.want(0)
        with self._changed:
            least = 1 if type(self._ending) is EndOfStream else self._batch_size
            self.spent |= exhausted or (self._ending is not None and len(self._samples) < least)

    def release(self, end: int) -> None:
        with self._changed:
            count = min(end - self.first, len(self._samples))
            del self._samples[:count]
            self.first += count

    def _draw(self, predecessor: threading.Thread | None) -> None:
        if predecessor:
            predecessor.join()
        try:
            while self._may_draw():
                sample = next(self._given)
                with self._changed:
                    self._samples.append(sample)
                    if (self.first + len(self._samples) - self._wanted) % self._batch_size == 0:
                        self._changed.notify_all()
            if not self._lasts:
                self._given.close()  # on the thread that it has run on
        except BaseException as error:
            with self._changed:
                self._ending = self._ending_for(error)
                self._changed.notify_all()

    def _ending_for(self, error: BaseException) -> BaseException:
        if not isinstance(error, StopIteration):
            return error
        if self._repeats_a_run and not self.first and not self._samples:
            return Error(
                "This ExternalSource's iterator is used up. For more than one epoch, give it a "
                "list, or a function that returns a new iterator."
            )
        return EndOfStream()

    def _may_draw(self) -> bool:
        with self._changed:
            while 0 < self._wanted <= self.first + len(self._samples):
                self._changed.wait()
            self._drawing = self._wanted > 0
            return self._drawing


class _StreamTracker(Tracker):
    def __init__(self, progress: Progress, intake: Intake) -> None:
        super().__init__(progress, progress.start.epoch, lambda: None)
        self._intake = intake

    def handed(self, step: Step) -> None:
        self._intake.release(step.reached)

    def exhausted(self) -> None:
        super().exhausted()
        self._intake.end_pass(exhausted=True)

    def abandoned(self) -> None:
        self._intake.end_pass(exhausted=False)


@dataclass
class Stream:
    """What `Schedule` is for a dataset."""

    source: ExternalSource
    batch_size: int
    last_batch: LastBatch
    seed: int
    progress: Progress = field(default_factory=Progress)
    _settings: int = 0
    _intakes: dict[int, Intake] = field(default_factory=dict)  # by process

    def length(self) -> int:
        whole, rest = divmod(len(self.source), self.batch_size)
        return whole + (rest > 0 and self.last_batch != "drop")

    def set_epoch(self, epoch: int) -> None:
        self._settings = self.source.epoch_setting[1]
        self.progress.set_epoch(epoch)

    def begin(self, recipe_for: Callable[[Reader, int], Recipe]) -> tuple[Feed, Tracker]:
        if self.source.epoch_setting[1] != self._settings:
            self.set_epoch(self.source.epoch_setting[0])
        intake = self._intakes.get(os.getpid())
        if intake is None or intake.spent or not self.source.runs_once:
            intake = self._intakes[os.getpid()] = Intake(self.source, self.batch_size, intake)
        key = stream_key(self.seed, self.progress.start.epoch)
        recipe = recipe_for(GivenBatch([], 0, self.source.appearance), key)
        maker = _Maker(intake, recipe, self.source.appearance, self.last_batch)
        return Feed(maker, self._steps(intake)), _StreamTracker(self.progress, intake)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_intakes": {}}

    def _steps(self, intake: Intake) -> Iterator[Step]:
        """Without end, and each lets the source run one batch further."""
        for start in itertools.count(intake.first, self.batch_size):
            places = np.arange(start, start + self.batch_size, dtype=np.int64)
            intake.want(start + self.batch_size)
            yield Step(places, places, places < 0, start + self.batch_size)


@dataclass(frozen=True)
class _Maker:
    intake: Intake
    recipe: Recipe
    appearance: Appearance
    last_batch: LastBatch

    def make(self, step: Step, workspace: Workspace) -> Made:
        start, wanted = int(step.indices[0]), len(step.indices)
        with workspace.report.during("your source"):
            samples = self.intake.take(start, step.reached, workspace)
        if not samples or (len(samples) < wanted and self.last_batch == "drop"):
            raise EndOfStream
        slots = np.arange(wanted if self.last_batch == "fill" else len(samples), dtype=np.int64)
        step = Step(
            start + slots % len(samples), start + slots, slots >= len(samples), step.reached
        )
        batch = GivenBatch(samples, start, self.appearance)
        return replace(self.recipe, records=batch).make(step, workspace)
