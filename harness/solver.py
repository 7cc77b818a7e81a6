"""A scripted model that can play every role of every pattern, for tests that run them all.

It adds 20 and 22 with the tool `add` where it has tools. A task with "plus N" adds N in place
of 22, so that concurrent runs can be told apart.
"""

import re

import mullover
from harness.endpoint import call
from mullover.graphs.builders import Builder
from mullover.graphs.catalog import SERVED


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def ran_code(request):
    """Whether the last message is the output of a block."""
    before = request["messages"][-2]
    return before["role"] == "assistant" and "```python" in before["content"]


def solver(request):
    b = int((re.findall(r"plus (\d+)", request.text) or [22])[-1])
    answer = str(20 + b)
    match request.role:
        case "output":
            return {"value": int(answer)}
        case "planner":
            first = {"id": "s1", "description": "Add", "tool": "add", "args": {"a": 20, "b": b}}
            return {"steps": [first, {"id": "s2", "description": "Check ${s1}"}]}
        case "reflector":
            return {"score": 1, "fault": "none", "failed_steps": [], "feedback": ""}
        case "proposer" if re.search(r"\b(Add|Count)$", request.last, re.M):  # Its own thoughts.
            return {"answer": answer}
        case "proposer":
            return {"thoughts": ["Add", "Count"]}
        case "evaluator":
            return {"best": 1} if "best" in request.fields else {"score": 9}
        case "grader":
            return {"score": 1, "feedback": ""}
        case "critic":
            return "Add more carefully."
        case "programmer" if ran_code(request):
            return answer
        case "programmer" if "def add(" in request.system:
            return f"```python\nprint(add(a=20, b={b}))\n```"
        case "programmer":
            return f"```python\nprint(20 + {b})\n```"
        case "router":
            return {"pattern": "react", "why": "one call"}
        case "think" if "strategize" in request.run_path:
            return "1. Think.\nFinal Answer:\n- Use the tool\n- Count by hand"
        case "think":
            return f"1. Add them.\nFinal Answer: {answer}"
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        return call("add", a=20, b=b)
    return answer


def _nest(model, tools, **options):
    plan = mullover.plan_execute_reflect(model, tools, executor=mullover.react(model, tools))
    return mullover.reflexion(model, actor=plan, **options)


BUILDERS = SERVED | {"nest": _nest}
WITH_TOOLS = {name: builder for name, builder in SERVED.items() if Builder(name).takes("tools")}
WITH_TOOLS["nest"] = _nest
PATTERNS = list(BUILDERS)


def build(name, model, tools=(add,), **options):
    if name in WITH_TOOLS:
        return WITH_TOOLS[name](model, tools, **options)
    return BUILDERS[name](model, **options)
