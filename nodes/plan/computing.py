"""The rest of the program that a small model wrote as its plan.

The plan holds its calls. Its sums and comparisons, which the model would get wrong in its head,
run in the sandbox on the plan's results. A call that depends on them is a later stage.
"""

import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from mullover.nodes.plan.report import result_of
from mullover.parsing.references import literal
from mullover.runtime.run import Run
from mullover.state.plan.items import StepRecord, and_items
from mullover.state.plan.records import PlanState, pending, with_status
from mullover.state.plan.steps import PlanStep
from mullover.state.short_program import DryRun, doubt_about, found_nothing, times_doubted


@dataclass(frozen=True)
class Computer:
    dry_run: Callable[..., Awaitable[DryRun]]

    async def compute(self, state: PlanState, run: Run) -> DryRun | None:
        """None without a program, or if its calls have failed or a person has changed them."""
        records, program = state["plan"]["steps"], state.get("program")
        if not program or with_status(records, "failed"):
            return None
        calls = [record for record in and_items(records) if "call" in record]
        if any("note" in record and not record.get("reused") for record in calls):
            return None
        tools, results = await run.tools.load(), defaultdict[str, deque[Any]](deque)
        values, empty = [result_of(run, record) for record in calls], []
        for record, value in zip(calls, values, strict=True):
            results[record["call"]].append(value)
            empty.append(found_nothing(value, tools[record["tool"]].may_write))

        def look_up(name: str, args: dict[str, Any]) -> Any:
            if not (left := results.get(key := tools[name].key(tools[name].parameters.fit(args)))):
                raise KeyError(key)
            return left.popleft()

        work = partial(self.dry_run, run, await run.list_tools(), look_up=look_up, **program)
        ran: DryRun = await run.call("program", work, save="computed")
        if ran["answer"] and (doubt := doubt_about(ran["answer"], empty)):
            said = f"The answer was {run.shown(ran['answer'], 200)}. {doubt}"
            earlier = [repair["feedback"] for repair in state["plan"]["repairs"]]
            if earlier.count(said) < times_doubted(doubt):
                return ran | {"answer": "", "error": said}
        # A tool's whole text or records are what to answer from, and not yet the answer.
        is_data = ran["answer"] in values or ran["answer"].startswith(("{", "[{"))
        return ran | {"answer": ""} if is_data else ran


def program_of(code: str, run: Run) -> dict[str, Any] | None:
    """Each run of it has the same random numbers and the same time."""
    return {"code": code, "seed": run.tools.call_id("seed"), "now": time.time()} if code else None


def with_calls(records: list[StepRecord], ran: DryRun) -> list[StepRecord]:
    taken = {record["id"] for record in records}
    ids = (f"s{number}" for number in count(len(records) + 1) if f"s{number}" not in taken)
    steps = (PlanStep(next(ids), "", c["tool"], literal(c["args"])) for c in ran["missing"])
    return [*records, *map(pending, steps)]
