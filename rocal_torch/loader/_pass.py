"""One pass over the data: keeps batches in the making, and hands them over in order."""

import concurrent.futures
import functools
import inspect
import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ..decoding.report import profiler_range, profiling
from ..values.errors import BadRecordError, Error, LoaderTimeoutError
from ..values.order import Step
from ._crew import SECONDS_TO_STOP, Crew, Equipment, Job
from ._progress import Tracker
from ._recipe import Made, Recipe
from ._stats import Stats

MEMORY_BUDGET = 2 << 30
_LEAST_DEPTH = 2


@dataclass
class Feed:
    """An epoch's remaining steps, and the jobs that have been started for the first of them."""

    recipe: Recipe
    steps: Iterator[Step]
    identity: Any = None  # equal for feeds that would give equal batches, if that can be known
    started: deque[tuple[Step, Job]] = field(default_factory=deque)
    crew: Crew | None = None  # the one that started it an epoch early

    def start_one(self, crew: Crew, lanes: int) -> bool:
        if (step := next(self.steps, None)) is None:
            return False
        job = Job(functools.partial(self.recipe.make, step))
        self.started.append((step, job))
        crew.submit(job, lanes)
        return True

    def discard(self, patience: float = SECONDS_TO_STOP) -> None:
        if self.crew:
            self.crew.stop(patience)
        self.started.clear()


@dataclass
class Plan:
    """What a pass gets from its loader when the first batch is asked for."""

    feed: Feed
    following: Callable[[], Feed | None]  # the next epoch, if it may start early
    keep: Callable[[Feed], None]  # takes that back at the end
    tracker: Tracker
    equipment: Equipment
    stats: Stats
    threads: int
    depth: int
    timeout: float
    skips_allowed: Callable[[int], float]  # given the samples so far


class Pass(Iterator[Any]):
    """Nothing is fixed before the first `next`, so `set_epoch` may follow `iter`."""

    def __init__(self, plan: Callable[[], Plan], length: Callable[[], int]) -> None:
        self._batches = _batches(plan)
        self._length = length
        self._cut_short_by: str | None = None
        self._process = os.getpid()

    def __len__(self) -> int:
        return self._length()

    def __next__(self) -> Any:
        if os.getpid() != self._process:
            raise Error("This iterator belongs to the parent process. Call iter(loader) anew.")
        # Not StopIteration, which would pass for the end of the data.
        if self._cut_short_by:
            raise Error(f"This pass was ended by {self._cut_short_by}. Call iter(loader) anew.")
        try:
            with profiler_range("next"):
                return next(self._batches)
        except BaseException as error:
            if not isinstance(error, StopIteration):
                self._cut_short_by = type(error).__name__
            raise

    def close(self) -> None:
        if inspect.getgeneratorstate(self._batches) == inspect.GEN_SUSPENDED:
            self._cut_short_by = "close() or load_state_dict()"
            self._batches.close()


def _batches(make_plan: Callable[[], Plan]) -> Generator[Any, None, None]:
    asked = time.perf_counter()
    plan = make_plan()
    pipeline, stats = _Pipeline(plan), plan.stats
    samples = skipped = 0
    try:
        pipeline.top_up()
        while plan.feed.started:
            step, made = pipeline.take()
            samples, skipped = samples + len(step.indices), skipped + len(made.skipped)
            if made.skipped and skipped > plan.skips_allowed(samples):
                raise BadRecordError(
                    f"Giving up: {skipped} of this epoch's first {samples} samples are bad, which "
                    f"is past skip_limit. The last: {next(reversed(made.skipped.values()))}."
                )
            plan.tracker.handed(step)
            handed = time.perf_counter()
            if stats.batches == 1:
                stats.startup_seconds = handed - asked
            else:
                stats.waiting_seconds += handed - asked
            # Through a list, so that this frame does not keep the user's batch alive.
            box = [made.value]
            del made
            yield box.pop()
            asked = time.perf_counter()
            stats.working_seconds += asked - handed
            plan.tracker.commit()
        plan.tracker.exhausted()
    finally:
        plan.tracker.abandoned()
        pipeline.stop()


class _Pipeline:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._crew: Crew | None = Crew(plan.equipment, plan.threads)
        self._following: Feed | None = None
        self._patience = SECONDS_TO_STOP

    def top_up(self) -> None:
        plan, crew = self._plan, self._crew
        assert crew is not None
        size = plan.equipment.batch_bytes
        affordable = int(MEMORY_BUDGET // size) if size else 0
        depth = min(plan.depth, max(affordable, _LEAST_DEPTH))
        plan.equipment.depth = depth if size else plan.depth
        while len(plan.feed.started) < depth and plan.feed.start_one(crew, depth):
            pass
        if room := max(depth - len(plan.feed.started), 0):
            self._following = following = self._following or plan.following()
            while following and len(following.started) < room and following.start_one(crew, depth):
                pass

    def take(self) -> tuple[Step, Made]:
        plan, equipment = self._plan, self._plan.equipment
        step, job = plan.feed.started[0]
        try:
            wait_for([job for _, job in plan.feed.started], plan.timeout)
        except LoaderTimeoutError:
            self._patience = 0.1
            raise
        plan.feed.started.popleft()
        try:
            made: Made = job.future.result()
            report = job.report
        finally:
            del job  # an error's traceback holds this frame, and the job holds the error
        equipment.batch_bytes = max(report.bytes, 0.8 * (equipment.batch_bytes or 0))
        plan.stats.add(made, report, equipment.gpu_decodes)
        if equipment.device.type == "cuda":
            # The batch is complete. This guards its memory while the user's work is queued.
            stream = torch.cuda.current_stream(equipment.device)
            for tensor in made.tensors:
                if tensor.is_cuda:
                    tensor.record_stream(stream)
        self.top_up()
        if not plan.feed.started:
            self._finish()
        return step, made

    def stop(self) -> None:
        if self._crew:
            self._crew.stop(self._patience)
            self._plan.feed.discard(self._patience)

    def _finish(self) -> None:
        """On the last batch, because some trainers never ask for one more."""
        crew, following = self._crew, self._following
        if crew and following and following.started:
            crew.retire()
            following.crew = crew
            self._plan.keep(following)
        elif crew:
            crew.stop()
        self._crew = self._following = None


def wait_for(jobs: list[Job], timeout: float) -> None:
    """Waits for the first of the jobs."""
    job, deadline = jobs[0], time.monotonic() + (timeout or math.inf)
    while not job.future.done():
        # The profiler records only this thread by default, so here it learns of each stage.
        stage, pause = job.report.stage, 0.0002 if profiling() else 0.05
        with profiler_range(f"waiting for {stage}"):
            while not _done_within(job, pause) and job.report.stage == stage:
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


def _done_within(job: Job, seconds: float) -> bool:
    try:
        job.future.exception(seconds)
    except concurrent.futures.TimeoutError:
        return False
    return True
