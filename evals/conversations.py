"""The user's side of a run: the task or its turns, and then whatever `user` says."""

from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.evals.task_files.tasks import Task
from mullover.runtime.concurrency.modes import call
from mullover.state.contract import no_usage
from mullover.state.costs import total_cost, with_costs

User = Callable[[dict[str, Any], list[BaseMessage]], Any]
Turn = tuple[str, dict[str, Any]]  # The user's message, and the result of the run on it.

MAX_REPLIES = 50  # Each turn has a new budget, so nothing else would stop a user who never ends.


async def next_message(task: Task, user: User | None, turns: list[Turn]) -> str | None:
    fixed = task.turns or (task.task,)
    if len(turns) < len(fixed):
        return fixed[len(turns)]
    if user is None:
        return None
    said = [m for text, got in turns for m in (HumanMessage(text), AIMessage(got["answer"]))]
    try:
        message = await call(user, deepcopy(task.row), said)
    except Exception as error:
        raise ValueError(f"user raised {type(error).__name__}: {error}") from error
    if not (message is None or (isinstance(message, str) and message.strip())):
        raise TypeError(f"user must return a message's text, or None to end, not {message!r:.80}.")
    if message and len(turns) - len(fixed) >= MAX_REPLIES:
        raise ValueError(f"user has not ended the conversation after {MAX_REPLIES} messages.")
    return message


def joined(turns: list[Turn]) -> dict[str, Any]:
    """The last turn's result, with the steps and usage of all, and a summary of each."""
    results = [result for _, result in turns]
    whole = results[-1] if results else {}
    whole = whole | {"steps": [step for result in results for step in result["steps"]]}
    if results and all("usage" in result for result in results):
        usage = reduce(_sum, (no_usage() | with_costs(result["usage"]) for result in results))
        whole["usage"] = usage | ({"cost": total_cost(usage["models"])} if usage["models"] else {})
    else:
        whole.pop("usage", None)
    summaries = [
        {"user": text, **{key: result[key] for key in ("answer", "status", "reason")}}
        for text, result in turns
    ]
    return whole | {"turns": summaries}


def _sum(one: Any, other: Any) -> Any:
    """Of two counts, or of two dicts of them. A cost that is unknown stays so."""
    if isinstance(one, dict):
        return one | other | {key: _sum(one[key], other[key]) for key in one if key in other}
    return None if one is None or other is None else round(one + other, 12)
