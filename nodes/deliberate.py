"""Deliberate's nodes. Each hands its work to another pattern's graph."""

from dataclasses import dataclass
from typing import Any

from mullover.parsing.labels import list_items
from mullover.runtime.pattern import Subgraph
from mullover.runtime.run import Run
from mullover.state.combined import ending_of, passed_on
from mullover.state.contract import Update
from mullover.state.deliberate import DeliberateState
from mullover.state.problem import Problem

STRATEGIST_PROMPT = (
    "Do not solve the task yet. Think of up to {count} different strategies for it. Your answer "
    "lists them, one a line."
)
FOLLOW = "Follow this strategy while it works: "
_LIST, _TAKE, _TAKEN = "\n\nCandidate strategies:\n", "Take this strategy.", "Taken: "


def _propose(state: str) -> list[str]:
    return state.removeprefix(_LIST).split("\n") if state.startswith(_LIST) else [_TAKE]


# A tree of two levels: the strategies are scored, and the best is the first to be taken.
CHOICE = Problem(
    start=lambda task: _LIST + task.rpartition(_LIST)[2],
    apply=lambda state, thought: _TAKEN + state if thought == _TAKE else f"Strategy: {thought}",
    solved=lambda state: state.startswith(_TAKEN),
    propose=_propose,
)


async def begin(state: DeliberateState, run: Run) -> Update:
    return {"strategies": [], "plan": None, "tree": None}


@dataclass(frozen=True)
class Deliberate:
    thinker: Subgraph
    chooser: Subgraph
    doer: Subgraph

    async def strategize(self, state: DeliberateState, run: Run) -> Update:
        _leave_half(run)
        count, tools = run.settings.branches, await run.tools.load()
        prompt = run.settings.prompts.get("strategist", STRATEGIST_PROMPT.format(count=count))
        notes = f"Tools:\n{tools.listing}\n\n{prompt}" if tools else prompt
        result = await _nested(run, self.thinker, "strategize", run.task, notes)
        listed = list_items(result["answer"])[:count]
        return {"strategies": [" ".join(item.split()) for item in listed]}

    async def select(self, state: DeliberateState, run: Run) -> Update:
        strategies, tree = state["strategies"], None
        if len(strategies) > 1:
            _leave_half(run)
            result = await _nested(
                run, self.chooser, "select", run.task + _LIST + "\n".join(strategies)
            )
            strategies = [result["answer"].partition("\n")[0] or strategies[0]]
            tree = result["tree"]
        run.note("choice", strategies[0] if strategies else "No strategy: going ahead without one.")
        return {"strategies": strategies, "tree": tree}

    async def carry_out(self, state: DeliberateState, run: Run) -> Update:
        notes = "\n\n".join(FOLLOW + strategy for strategy in state["strategies"])
        result = await _nested(run, self.doer, "carry out", run.task, notes, gives_answer=True)
        return passed_on(result) | {"tree": state["tree"]} | await run.finish(**ending_of(result))


async def _nested(run: Run, graph: Subgraph, label: str, *texts: str, **how: Any) -> Update:
    result = await run.run_graph(graph, *texts, label=label, save=False, **how)
    run.steps += result["steps"]
    return result


def _leave_half(run: Run) -> None:
    """Choosing a strategy must not use up the calls for carrying it out."""
    run.budget.held_back = int(run.budget.calls_left() + 1) // 2
