"""What a small model needs to plan and review: worked examples, and schemas that leave no room."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state import schemas

SMALL_FORM = (
    "Reply in JSON. Each step is one tool call. ${s1} is the result of step s1, and ${s1.field} "
    "is one field of it."
)


def _plan(*calls: tuple[str, dict[str, str]]) -> dict[str, Any]:
    steps = [{"id": f"s{n}", "tool": tool, "args": args} for n, (tool, args) in enumerate(calls, 1)]
    return {"steps": steps}


_TOOLS = (
    "Tools:\n- get_parcel(parcel_id: string): A parcel's item, count and sender.\n"
    "- get_weight(item: string): The weight of one item in grams.\n"
    "- calculator(expression: string): Do arithmetic.\n\n"
)
PLANS = [
    (
        _TOOLS + "Task: How many grams do the contents of parcel X9 weigh?",
        _plan(
            ("get_parcel", {"parcel_id": "X9"}),
            ("get_weight", {"item": "${s1.item}"}),
            ("calculator", {"expression": "${s1.count} * ${s2}"}),
        ),
    ),
    ("Task: Who sent parcel K2?", _plan(("get_parcel", {"parcel_id": "K2"}))),
    (
        "Task: How much heavier is a vase than a mug?",
        _plan(
            ("get_weight", {"item": "vase"}),
            ("get_weight", {"item": "mug"}),
            ("calculator", {"expression": "${s1} - ${s2}"}),
        ),
    ),
    (
        "Task: 6 bags of 45 nails and 8 more: how many?",
        _plan(("calculator", {"expression": "6 * 45 + 8"})),
    ),
]

# Without these it redoes each sum in its head, gets it wrong, and fails the step.
TRUST = (
    "A tool's result is right for its arguments: check the calls, and work nothing out yourself."
)
_PASSED = {"score": 1, "fault": "none", "failed_steps": []}
REVIEWS = [
    (
        "Task: 6 bags of 45 nails and 8 more: how many?\n\nResults:\n"
        's1: calculator({"expression": "6 * 45 + 8"}) -> 278',
        _PASSED | {"feedback": "The call is the one that the task needs."},
    ),
    (
        "Task: How much heavier is a vase than a mug?\n\nResults:\n"
        's1: get_weight({"item": "vase"}) -> 900\ns2: get_weight({"item": "mug"}) -> 271\n'
        's3: calculator({"expression": "900 + 271"}) -> 1171',
        {"score": 0, "fault": "plan", "failed_steps": ["s3"], "feedback": "s3 must subtract."},
    ),
    (
        "Task: Who sent parcel K2?\n\nResults:\n"
        's1: get_parcel({"parcel_id": "K2"}) -> {"item": "mug", "sender": "Ida"}',
        _PASSED | {"feedback": "s1 gives the sender."},
    ),
]


def after_examples(
    examples: Sequence[tuple[str, Any]], dialogue: list[BaseMessage]
) -> list[BaseMessage]:
    """`dialogue`, with the examples as turns after its system text."""
    shown = [m for q, a in examples for m in (HumanMessage(q), AIMessage(json.dumps(a)))]
    return [dialogue[0], *shown, *dialogue[1:]]


def small_schema(tools: Tools) -> dict[str, Any]:
    reference = {"type": "string", "pattern": r"^\$\{[a-z0-9_.]+\}$"}
    options = []
    for name, tool in tools.items():
        args = tool.parameters.closed_schema()
        args["properties"] = {
            key: field if field.get("type") == "string" else {"anyOf": [field, reference]}
            for key, field in args["properties"].items()
        }
        id_ = {"type": "string", "pattern": "^s[0-9]$"}
        options.append(schemas.closed(id=id_, tool={"const": name}, args=args))
    steps = {"type": "array", "items": {"anyOf": options}, "maxItems": 6}
    return schemas.closed(steps=steps)
