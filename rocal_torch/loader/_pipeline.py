"""Keeps batches in the making, and hands them over in order."""

import functools
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from ..decoding.report import Report, profiler_range, profiling
from ..decoding.workspace import Workspace
from ..values.errors import BadRecordError, LoaderTimeoutError
from ..values.order import Step
from ._bundling import bundle_size, make_together
from ._crew import SECONDS_TO_STOP, Crew, Equipment, Job
from ._recipe import Made, Recipe
from ._stats import Stats

MEMORY_BUDGET = 2 << 30
_LEAST_DEPTH = 2


class Maker(Protocol):
    def make(self, step: Step, workspace: Workspace) -> Made: ...


@dataclass
class Feed:
    """An epoch's remaining steps, and the jobs that have been started for the first of them."""

    recipe: Maker
    steps: Iterator[Step]
    identity: Any = None  # equal for feeds that would give equal batches, if that can be known
    started: deque[tuple[Step, Job]] = field(default_factory=deque)
    crew: Crew | None = None  # the one that started it an epoch early
    bundled_from: int = 0  # the dataset's size, if its `Recipe` may make small batches as one
    jobs: int = 0  # among `started`

    def start_one(self, crew: Crew, lanes: int, batch_bytes: float | None) -> bool:
        if (step := next(self.steps, None)) is None:
            return False
        share = self.bundled_from // lanes
        count = bundle_size(len(step.indices), batch_bytes, share) if batch_bytes else 1
        self.started += self._start([step, *itertools.islice(self.steps, count - 1)], crew, lanes)
        return True

    def start_singly(self, failed: Job, crew: Crew, lanes: int) -> None:
        """In place of the first job, a bundle."""
        steps = [self.started.popleft()[0] for _ in range(failed.batches)]
        self.jobs -= 1
        self.started.extendleft(reversed([self._start([step], crew, lanes)[0] for step in steps]))

    def _start(self, steps: list[Step], crew: Crew, lanes: int) -> list[tuple[Step, Job]]:
        job = Job(functools.partial(self.recipe.make, steps[0]))
        if len(steps) > 1:
            assert isinstance(self.recipe, Recipe)
            job = Job(functools.partial(make_together, self.recipe, steps), len(steps))
        self.jobs += 1
        crew.submit(job, lanes)
        return [(step, job) for step in steps]

    def discard(self, patience: float = SECONDS_TO_STOP) -> None:
        if self.crew:
            self.crew.stop(patience)
        self.started.clear()
        self.jobs = 0


@dataclass
class Supply:
    """What to make, and with what."""

    feed: Feed
    equipment: Equipment
    stats: Stats
    threads: int
    depth: int
    timeout: float = 0
    following: Callable[[], Feed | None] = lambda: None  # the next epoch, if it may start early
    keep: Callable[[Feed], None] = Feed.discard  # takes that back at the end
    may_grow: bool = False  # whether more steps may follow, once there are none


class Pipeline:
    def __init__(self, supply: Supply) -> None:
        self._supply = supply
        self._crew: Crew | None = Crew(supply.equipment, supply.threads)
        self._following: Feed | None = None
        self._patience = SECONDS_TO_STOP
        self._made: deque[Made] = deque()  # the rest of the first job's

    def top_up(self) -> None:
        supply, crew = self._supply, self._crew
        assert crew is not None
        size = supply.equipment.batch_bytes
        affordable = int(MEMORY_BUDGET // size) if size else 0
        depth = min(supply.depth, max(affordable, _LEAST_DEPTH))
        supply.equipment.depth = depth if size else supply.depth
        while supply.feed.jobs < depth and supply.feed.start_one(crew, depth, size):
            pass
        if room := max(depth - supply.feed.jobs, 0):
            self._following = following = self._following or supply.following()
            while following and following.jobs < room and following.start_one(crew, depth, size):
                pass

    def take(self) -> tuple[Step, Made]:
        supply, equipment = self._supply, self._supply.equipment
        report = None if self._made else self._await_job()
        step, made = supply.feed.started.popleft()[0], self._made.popleft()
        supply.stats.add(made, report, equipment.gpu_decodes)
        if equipment.device.type == "cuda":
            # The batch is complete. This guards its memory while the user's work is queued.
            stream = torch.cuda.current_stream(equipment.device)
            for tensor in made.tensors:
                if tensor.is_cuda:
                    tensor.record_stream(stream)
        if not self._made:
            supply.feed.jobs -= 1
            self.top_up()
        if not (supply.feed.started or supply.may_grow):
            self._finish()
        return step, made

    def stop(self) -> None:
        self._made.clear()
        if self._crew:
            self._crew.stop(self._patience)
            self._supply.feed.discard(self._patience)

    def _await_job(self) -> Report:
        supply, equipment, feed = self._supply, self._supply.equipment, self._supply.feed
        job = feed.started[0][1]
        try:
            wait_for([job for _, job in feed.started], supply.timeout)
        except LoaderTimeoutError:
            self._patience = 0.1
            raise
        if job.batches > 1 and (error := job.future.exception()) is not None:
            assert self._crew is not None
            del job.future
            if not isinstance(error, BadRecordError):  # it is likely to come again
                feed.bundled_from = 0
            feed.start_singly(job, self._crew, equipment.depth)
            return self._await_job()
        try:
            result = job.take_result()
        except BaseException:
            feed.started.popleft()
            raise
        self._made = result if job.batches > 1 else deque([result])
        batch_bytes = job.report.bytes / job.batches
        equipment.batch_bytes = max(batch_bytes, 0.8 * (equipment.batch_bytes or 0))
        return job.report

    def _finish(self) -> None:
        """On the last batch, because some trainers never ask for one more."""
        crew, following = self._crew, self._following
        if crew and following and following.started:
            crew.retire()
            following.crew = crew
            self._supply.keep(following)
        elif crew:
            crew.stop()
        self._crew = self._following = None


def wait_for(jobs: list[Job], timeout: float) -> None:
    """Waits for the first of the jobs, and meanwhile runs the user's code for it."""
    job, deadline = jobs[0], time.monotonic() + (timeout or math.inf)
    while not job.future.done():
        # The profiler records only this thread by default, so here it learns of each stage.
        stage, pause = job.report.stage, 0.0002 if profiling() else 0.05
        with profiler_range(f"waiting for {stage}"):
            while not job.handoff.serve(pause, not timeout) and job.report.stage == stage:
                if time.monotonic() > deadline:
                    raise LoaderTimeoutError(_describe_delay(jobs, timeout))


def _describe_delay(jobs: list[Job], timeout: float) -> str:
    # The threads may all be stuck on other batches, with the first in the queue behind them.
    report = next((job.report for job in jobs if job.report.files_in_progress()), jobs[0].report)
    files = report.files_in_progress()
    where = f", at {', '.join(files[:3])}" if files else ""
    return (
        f"No batch came within timeout={timeout} s. The loader is in the stage "
        f'"{report.stage}"{where}. Check the storage or that code, or raise the timeout.'
    )
