"""What the programmer is told."""

from mullover.nodes.program.execution import Execution

PROGRAMMER = (
    "Solve the task by writing Python. Let code do the filtering, joining and arithmetic, and "
    "never make up a result. Answer in the language of the task."
)
FORM = """Reply with a short thought and one block of code, and then stop:

```python
print(2 + 2)
```

You are then shown what the block printed, or its error, so print only what you need to see. \
Variables last from block to block.{earlier} When you have the answer, call \
final_answer(value) in a block, or reply with the answer and no block.

The code runs in a sandbox with no files, network or packages, and its clock is in UTC. It can \
import the standard library."""
KEPT = "The variables of the earlier tasks are still there."
GONE = "The variables of the earlier tasks are gone."
TOOLS = """These tools are already defined as functions. Call them without await, and do not \
define or import them. One that fails raises RuntimeError. parallel(tool, [{{"argument": value}}, \
...]) makes many calls at once, with a dict of arguments for each, and returns their results in \
order.

{signatures}"""
# For a `constrained` profile. The functions stand beside the task, as in its example.
PREFACE = "Functions:\n{functions}\n\nTask: "
LAST_WORD = (
    "You cannot run code any more. Give your best final answer from what you have so far, with no "
    "block, and say what is still unknown."
)
REJECTED = "Your answer did not pass the check. {feedback}\nFind the mistake, and answer again."
REPEATED = "Warning: you have already tried this, and it failed in the same way. Do something else."
SAME_OUTPUT = "Warning: this block has run before, with the same output."
MORE = "Only the first block of your reply was run."
UNDONE = "Its changes to variables are undone."
FORGOT = (
    "The variables of earlier blocks are lost, because those blocks could not be replayed. The "
    "tool calls that they made are not undone."
)

_CALLS_SHOWN = 10


def form(signatures: str, earlier: str) -> str:
    text = FORM.format(earlier=earlier)
    return f"{text}\n\n{TOOLS.format(signatures=signatures)}" if signatures else text


def observation(execution: Execution) -> str:
    outcome = execution.outcome
    parts = [outcome.printed.rstrip("\n"), outcome.error]
    parts += [UNDONE] if outcome.ending == "stopped" else []
    if outcome.error and (calls := execution.calls):
        shown = len(calls) if execution.strayed else _CALLS_SHOWN
        which = f"the last {shown} of {len(calls)}: " if len(calls) > shown else ""
        parts += [f"Tool calls that it had made ({which}they are not undone):"]
        parts += calls[-shown:]
    parts += [FORGOT] if execution.forgot else []
    nothing = "(final_answer was called)" if outcome.ending == "answer" else "(no output)"
    return "\n".join(filter(None, parts)) or nothing
