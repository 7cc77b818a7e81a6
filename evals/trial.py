"""One pattern on one task, and its grade."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from mullover.evals.conversations import Turn, User, joined, next_message
from mullover.evals.graders import Grader, for_grading, named, needs_expected
from mullover.evals.setups import Equipment, Setup, equip
from mullover.evals.task_files.tasks import Task
from mullover.graphs.builders import settings_class
from mullover.graphs.judges import AMBIGUOUS, NoGrade, equivalence_judge
from mullover.models.errors import ModelError
from mullover.parsing.text import plain
from mullover.runtime.concurrency.modes import call
from mullover.runtime.graph.internals import MEASURED
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.nesting.judging import as_verdict
from mullover.runtime.running.budget import RunCancelled
from mullover.state.contract import Step, Verdict, add_usage, no_usage
from mullover.state.settings import Settings

Grade = Literal["correct", "wrong", "ungraded", "error"]


@dataclass(frozen=True)
class Trial:
    label: str
    number: int
    """The task's place among the tasks, from 1."""
    task: Task
    result: dict[str, Any]
    """The run's result without `messages`, and with any `state` and `turns`. If the run raised, its
    status is `error`."""
    grade: Grade
    remark: str
    """The error, the judge's feedback, or why there is no grade."""
    reused: bool
    ambiguous: bool = False
    """Graded wrong, though it may be right: it does not plainly give the expected answer."""
    repeat: int = 1
    """Which of the task's runs it is, from 1."""

    @property
    def graded(self) -> bool:
        return self.grade in ("correct", "wrong")

    def steps_of(self, kind: str) -> list[Step]:
        return [step for step in self.result["steps"] if step.get("kind") == kind]


def marks_by_task(trials: Iterable[Trial]) -> dict[int, list[bool]]:
    """By the task's number, whether each of its graded runs was right."""
    marks: dict[int, list[bool]] = {}
    for trial in trials:
        if trial.graded:
            marks.setdefault(trial.number, []).append(trial.grade == "correct")
    return marks


class _UsageCallback(BaseCallbackHandler):
    """Stops a run whose comparison was interrupted, and counts for one that reports no usage."""

    raise_error = True

    def __init__(self, stopped: threading.Event) -> None:
        self.usage, self._stopped, self._lock = no_usage(), stopped, threading.Lock()

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        if self._stopped.is_set():
            raise RunCancelled

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        self._count({**(getattr(message, "usage_metadata", None) or {}), "model_calls": 1})

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, **__: Any) -> None:
        if self._stopped.is_set():
            raise RunCancelled
        self._count({"tool_calls": {serialized["name"]: 1}})

    def _count(self, counts: dict[str, Any]) -> None:
        with self._lock:
            self.usage = add_usage(self.usage, counts)


async def run_trial(
    build: Callable[[Equipment], Subgraph],
    task: Task,
    settings: dict[str, Any],
    stopped: threading.Event,
    setup: Setup | None = None,
    user: User | None = None,
) -> dict[str, Any]:
    """The run's result as plain JSON. What it raises is reported, so that the others go on."""
    # A thread and a namespace of its own, or a graph with a memory would learn from other runs.
    own, counter, started = f"compare-{uuid.uuid4().hex}", _UsageCallback(stopped), time.monotonic()
    keys = {"thread_id": own, MEASURED: True}
    config: RunnableConfig = {"configurable": keys, "callbacks": [counter]}
    converses = bool(task.turns or user)
    turns: list[Turn] = []
    try:
        graph = build(equipment := await equip(setup, task))
        if converses and isinstance(graph, Pregel) and not _has_saver(graph):
            graph = graph.copy({"checkpointer": InMemorySaver()})
        options, started = _context(graph, settings | {"namespace": own}), time.monotonic()
        while (message := await next_message(task, user, turns)) is not None:
            turns.append((message, _kept(graph.invoke({"task": message}, config, **options))))
        result = (joined(turns) if converses else turns[0][1]) | await equipment.state()
    except Exception as error:
        kind = "" if isinstance(error, ModelError) else f"{type(error).__name__}: "
        done = {k: v for k, v in joined(turns).items() if turns and k in ("steps", "turns")}
        result = _empty() | done | {"status": "error", "reason": plain(f"{kind}{error}")}
    seconds = round(time.monotonic() - started, 4)
    cost = None if counter.usage["model_calls"] else 0.0  # Callbacks know no prices.
    usage = {**counter.usage, "cost": cost, "seconds": seconds, **result.get("usage", {})}
    return result | {"usage": usage}


def _empty() -> dict[str, Any]:
    return {"answer": "", "status": "done", "reason": "", "steps": []}


def _has_saver(graph: Pregel[Any, Any, Any, Any]) -> bool:
    return isinstance(graph.checkpointer, BaseCheckpointSaver)


def _context(graph: Subgraph, settings: dict[str, Any]) -> dict[str, Any]:
    if settings_class(graph):  # As a dict, which leaves the graph's other settings as they are.
        return {"context": settings}
    if isinstance(graph, Pregel) and graph.context_schema is None:  # For patterns inside it.
        return {"context": Settings.model_validate(settings)}
    return {}


def _kept(result: object) -> dict[str, Any]:
    if isinstance(result, dict) and "__interrupt__" in result:
        raise ValueError("The run paused for a decision, which a comparison cannot give.")
    if not isinstance(result, dict) or result.get("answer") is None:
        raise TypeError("The graph must return a dict with `answer`.")
    keys = ("status", "reason", "checked", "steps", "usage", "plan", "tree", "output", "confidence")
    kept = {key: plain(result[key]) for key in keys if result.get(key) is not None}
    return _empty() | kept | {"answer": plain(str(result["answer"]))}


async def grade(
    task: Task,
    result: dict[str, Any],
    judge: Grader | None,
    pass_score: float,
    grading_model: ModelLike = None,
) -> tuple[Grade, str, bool]:
    """The grade, a remark on it, and whether the answer is ambiguous."""
    if result["status"] == "error":
        return "error", result["reason"], False
    if judge is None:
        match = task.assess(result["answer"])
        if match is None:
            return "ungraded", "The task has no expected answer, and there is no judge.", False
        if match == "ambiguous":
            return await _grade_ambiguous(task, result["answer"], grading_model)
        return "correct" if match == "right" else "wrong", "", False
    if not task.expected and needs_expected(judge):
        return "ungraded", "The task has no expected answer, which the judge needs.", False
    if "state" not in result and named(judge).get("state"):
        return "ungraded", "The judge needs `state`, but setup returned no Environment.", False
    try:
        given: object = await call(for_grading(judge, task, result), task.task, result["answer"])
        verdict = as_verdict(given)
    except Exception as error:
        return "ungraded", plain(f"The judge raised {type(error).__name__}: {error}"), False
    if isinstance(given, NoGrade):
        return "ungraded", verdict.feedback, False
    return "correct" if verdict.score >= pass_score else "wrong", verdict.feedback, False


async def _grade_ambiguous(task: Task, answer: str, model: ModelLike) -> tuple[Grade, str, bool]:
    if model is None:
        return "wrong", AMBIGUOUS, True
    judge = equivalence_judge(model, [task.expected or "", *task.alternatives])
    try:
        verdict: Verdict = await call(judge, task.task, answer)
    except ModelError as error:  # The runs have been paid for, so the others are still graded.
        verdict = NoGrade(0, plain(f"The grading model failed: {error}"))
    if isinstance(verdict, NoGrade):
        return "wrong", f"{AMBIGUOUS} {verdict.feedback}", True
    remark = f"Graded by a model. {verdict.feedback}".strip()
    return "correct" if verdict.score == 1 else "wrong", remark, False
