"""What tools have done: told to the next try, and to the user whose answer is older than that."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from mullover.runtime.running.node_run import NodeRun
from mullover.state.contract import Step
from mullover.state.turns import recorded_calls

EARLIER_CALLS = "Earlier attempts made these tool calls, and nothing that they changed was undone:"
UNDONE = (
    "Earlier attempts made these tool calls. All that {tools} changed has been undone, so make "
    "any such change again if the task needs it. What other tools changed was not undone:"
)
_CALLS_SHOWN, _LENGTH = 30, 300


def earlier_calls(run: NodeRun, steps: Iterable[Step]) -> str:
    """For a prompt: the latest tool calls among `steps` with their outcomes, or ""."""
    calls = recorded_calls(steps)
    lines = [
        " -> ".join(run.results.shown(text, _LENGTH).strip() for text in call)
        for call in calls[-_CALLS_SHOWN:]
    ]
    if older := calls[:-_CALLS_SHOWN]:
        id_ = run.results.keep("\n".join(map(" -> ".join, older)))
        lines.insert(0, f'({len(older)} earlier calls are left out; read_result has id="{id_}")')
    undone = _undone(run)
    heading = UNDONE.format(tools=", ".join(undone)) if undone else EARLIER_CALLS
    return "\n- ".join([heading, *lines]) if lines else ""


def _undone(run: NodeRun) -> list[str]:
    """The tools of the environments that this graph has restored."""
    restores = run.ledger.within("restored", run.scopes[-1:])
    return list(dict.fromkeys(name for mark in restores for name in mark["tools"]))


def note_if_outdated(run: NodeRun, kept: dict[str, Any], answer: str) -> str:
    """If `answer` is the kept one and tools have run since, add a step and return its text."""
    if not answer or kept.get("answer") != answer:
        return ""
    since, undone = (
        Counter(run.budget.usage()["tool_calls"]) - Counter(kept["tool_calls"]),
        _undone(run),
    )
    if not (later := {name: count for name, count in since.items() if name not in undone}):
        return ""
    text = (
        f"the best answer is from {kept['source']}, which was not the last to use tools: "
        f"{', '.join(later)} ran later, so the world may differ from what the answer says"
    )
    run.note("warning", f"{text[0].upper()}{text[1:]}.", later_tool_calls=dict(later))
    return text
