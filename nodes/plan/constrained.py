"""The planner's form and schema for a model whose profile is `constrained`."""

from typing import Any

from mullover.runtime.run import Tools
from mullover.state import schemas

SHORT_FORM = (
    "Reply in JSON. Each step is one tool call. ${s1} is the result of step s1, and ${s1.field} "
    "is one field of it."
)


def tool_steps_schema(tools: Tools) -> dict[str, Any]:
    reference = {"type": "string", "pattern": r"^\$\{[A-Za-z0-9_.*\[\]]+\}$"}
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
