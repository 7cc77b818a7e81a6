"""Running candidates on tasks, in parallel, and reusing the runs that were saved."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from mullover.evals.cache import ResultCache
from mullover.evals.candidates import Candidate
from mullover.evals.combinations import Combination
from mullover.evals.conversations import User
from mullover.evals.fingerprints import fingerprint
from mullover.evals.graders import Grader, knows_answers, named
from mullover.evals.progress import progress_bar
from mullover.evals.repricing import repriced
from mullover.evals.setups import Setup, restoring
from mullover.evals.task_files.tasks import (
    Task,
)
from mullover.evals.trial import Trial, grade, run_trial
from mullover.evals.waiting import interruptibly
from mullover.graphs.builders import Builder
from mullover.parsing.text import digest
from mullover.runtime.concurrency.modes import run_blocking
from mullover.runtime.concurrency.scheduler import gather
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.running.budget import RunCancelled
from mullover.runtime.running.settings import saveable
from mullover.state.settings import DEFAULTS, Settings
from mullover.tools.environment import Environment
from mullover.tools.home import home


@dataclass(frozen=True)
class _Job:
    candidate: Candidate
    number: int
    repeat: int
    task: Task
    key: str | None  # None if its result is not to be saved.


@dataclass(frozen=True)
class Contest:
    judge: Grader | None
    setup: Setup | None
    user: User | None
    repeats: int
    grading_model: ModelLike
    settings: Settings | Mapping[str, Any] | None
    workers: int
    fresh: bool
    revision: str | None
    progress: bool
    restored: Sequence[Environment] = ()  # They are shared, so runs take turns, and are undone.

    def run(
        self, candidates: list[Candidate], tasks: list[Task], title: str = "Comparing"
    ) -> list[Trial]:
        judge, setup, user = self.judge, self.setup, self.user
        jobs_of = partial(_jobs, tasks, judge, self.revision, setup, user, self.repeats)
        jobs = list(jobs_of(candidates))
        if self.restored:  # A judge may look at what a run left, and a saved run leaves nothing.
            jobs = [replace(job, key=None) for job in jobs]
        results = ResultCache(home() / "comparisons")
        for job in jobs:
            if self.fresh and job.key:
                results.forget(job.key)
        saved = [results.get(job.key) if job.key else None for job in jobs]
        if not self.fresh and any("prices" in candidate.settings for candidate in candidates):
            unpriced = jobs_of([_without_prices(c) for c in candidates])
            for at, (job, before) in enumerate(zip(jobs, unpriced, strict=True)):
                if saved[at] is None and job.key and before.key:
                    saved[at] = repriced(results.get(before.key), job.candidate)
        pass_score = dict(self.settings or {}).get("pass_score")
        pass_score = DEFAULTS["pass_score"] if pass_score is None else float(pass_score)
        stopped = threading.Event()

        async def trial(job: _Job, result: dict[str, Any] | None) -> Trial:
            if stopped.is_set():
                raise RunCancelled
            reused = result is not None
            if result is None:
                build, context = (
                    partial(job.candidate.graph, job.task, judge),
                    job.candidate.context,
                )
                result = await run_trial(build, job.task, context, stopped, setup, user)
                if job.key and result["status"] != "error" and not stopped.is_set():
                    results.put(job.key, result)
                advance()
            graded = await grade(job.task, result, judge, pass_score, self.grading_model)
            place = job.candidate.label, job.number, job.task
            return Trial(*place, result, *graded[:2], reused, graded[2], job.repeat)

        async def undone(job: _Job) -> Trial:
            async with restoring(self.restored):
                return await trial(job, None)

        with progress_bar(title, len(jobs), sum(map(bool, saved)), shown=self.progress) as advance:
            try:
                if self.restored:  # On this thread, so that Ctrl-C too is followed by a restore.
                    return [run_blocking(undone(job)) for job in jobs]
                work = [partial(trial, *pair) for pair in zip(jobs, saved, strict=True)]
                return interruptibly(lambda: run_blocking(gather(work, self.workers)))
            finally:
                stopped.set()


def _jobs(
    tasks: list[Task],
    judge: Judge | None,
    revision: str | None,
    setup: Setup | None,
    user: User | None,
    repeats: int,
    candidates: list[Candidate],
) -> Iterator[_Job]:
    marks = [fingerprint(candidate, judge, revision, setup, user) for candidate in candidates]
    seen: Counter[str] = Counter()
    for (number, task), repeat in product(enumerate(tasks, 1), range(1, repeats + 1)):
        for candidate, mark in zip(candidates, marks, strict=True):
            # What only some runs depend on is left out for the others, whose keys are stored.
            more: list[Any] = [task.turns] if task.turns else []
            if setup or user or ("grader" in candidate.judges and "row" in named(judge)):
                more.append(json.dumps(task.row, default=str))
            run = digest(mark, task.task, _is_told(candidate, judge) and task.expected, *more)
            seen[run] += 1  # A task or a pattern that is given twice is run twice.
            yield _Job(candidate, number, repeat, task, mark and digest(run, seen[run]))


def _without_prices(candidate: Candidate) -> Candidate:
    return replace(
        candidate, settings={k: v for k, v in candidate.settings.items() if k != "prices"}
    )


def _is_told(candidate: Candidate, judge: Grader | None) -> bool:
    """Whether what the pattern learns of its answers depends on the expected one."""
    return "expected" in candidate.judges or ("grader" in candidate.judges and knows_answers(judge))


def described(candidates: list[Candidate], judge: Grader | None) -> dict[str, dict[str, Any]]:
    return {candidate.label: _setup(candidate, judge) for candidate in candidates}


def _setup(candidate: Candidate, judge: Grader | None) -> dict[str, Any]:
    model = candidate.model
    name = getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__)
    if isinstance(candidate.pattern, Combination):
        shared = [str(name)] if candidate.pattern.needs_model else []
        model = name = ", ".join(
            [*shared, *(s.partition(":")[2] or s for s in candidate.pattern.models)]
        )
    return {
        "pattern": candidate.pattern.name if isinstance(candidate.pattern, Builder) else None,
        "model": None if model is None else str(name),
        "settings": saveable(candidate.schema, candidate.settings),
        "judge": "expected" if _is_told(candidate, judge) else min(candidate.judges, default=None),
    }
