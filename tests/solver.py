"""A scripted model that can play every role of every pattern, for tests that run them all.

It adds 20 and 22 with the tool `add` where it has tools. A task with "plus N" adds N in place
of 22, so that concurrent runs can be told apart.
"""

import re

import mullover
from tests.endpoint import call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def solver(request):
    system = request.system
    b = int((re.findall(r"plus (\d+)", request.text) or [22])[-1])
    answer = str(20 + b)
    if "fits this schema" in system and "as one JSON object" in system:
        return {"value": int(answer)}
    if "Break the task" in system:
        first = {"id": "s1", "description": "Add", "tool": "add", "args": {"a": 20, "b": b}}
        return {"steps": [first, {"id": "s2", "description": "Check ${s1}"}]}
    if "Review a plan" in system:
        return {"score": 1, "fault": "none", "failed_steps": [], "feedback": ""}
    if "Propose different" in system:
        return (
            {"answer": answer} if "Steps so far" in request.last else {"thoughts": ["Add", "Count"]}
        )
    if "strict evaluator" in system:
        return {"score": 9}
    if "Check strictly" in system:
        return {"score": 1, "feedback": ""}
    if "has failed" in system:
        return "Add more carefully."
    if "cheapest way" in system:
        return {"pattern": "react", "why": "one call"}
    if "different strategies" in request.last:
        return "1. Think.\nFinal Answer:\n- Use the tool\n- Count by hand"
    if "numbered steps" in system:
        return f"1. Add them.\nFinal Answer: {answer}"
    if request.get("tools") and not request.observations:
        return call("add", a=20, b=b)
    return answer


def _nest(model, tools, **options):
    plan = mullover.plan_execute_reflect(model, tools, executor=mullover.react(model, tools))
    return mullover.reflexion(model, actor=plan, **options)


WITH_TOOLS = {
    "react": mullover.react,
    "plan": mullover.plan_execute_reflect,
    "reflexion": mullover.reflexion,
    "deliberate": mullover.deliberate,
    "auto": mullover.auto,
    "nest": _nest,
}
PATTERNS = ["cot", "tree", *WITH_TOOLS]


def build(name, model, tools=(add,), **options):
    if name in WITH_TOOLS:
        return WITH_TOOLS[name](model, tools, **options)
    return (mullover.chain_of_thought if name == "cot" else mullover.tree_of_thoughts)(
        model, **options
    )
