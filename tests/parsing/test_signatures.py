"""Every prompt shows a tool in one form, with all that its schema asks of a call."""

import pytest

from mullover import ToolInfo
from mullover.parsing.schemas.signatures import line, signatures

AGE = {"type": "integer", "minimum": 0, "default": 1, "description": "In\n years"}
NODE = {"properties": {"age": AGE, "next": {"$ref": "#/$defs/Node"}}}
FIELDS = [
    ({"type": "string", "description": "A city"}, "f(x: str = ...): x: A city"),
    ({"enum": ["北", "南"], "default": "北"}, """f(x: Literal["北", "南"] = '北')"""),
    ({"type": "string", "format": "email"}, 'f(x: str = ...): x: (format="email")'),
    (
        {"anyOf": [{"type": "string", "pattern": "^a"}, {"type": "null"}], "default": None},
        'f(x: str | None = None): x: (pattern="^a")',
    ),
    (
        {"type": "array", "maxItems": 3, "items": {"properties": {"age": AGE}}},
        "f(x: list[{age: int}] = ...): x: (maxItems=3); x[].age: In years (minimum=0, default=1)",
    ),
    (
        {"$ref": "#/$defs/Node"},
        "f(x: Node{age: int, next?: Node} = ...): x.age: In years (minimum=0, default=1)",
    ),
    (
        {"allOf": [{"minimum": 1}, {"maximum": 2}]},
        'f(x: Any = ...): x: (allOf=[{"minimum": 1}, {"maximum": 2}])',
    ),
    (
        {"type": "array", "items": [{"enum": [1]}]},
        'f(x: list[Any] = ...): x: (items=[{"enum": [1]}])',
    ),
    (True, "f(x: Any = ...)"),
]


@pytest.mark.parametrize(("field", "text"), FIELDS)
def test_each_constraint_and_description_is_shown_once(field, text):
    schema = {"properties": {"x": field}, "$defs": {"Node": NODE}}
    assert line(ToolInfo("f", "", schema, None)) == text


def test_only_a_program_sees_pythons_names():
    schema = {"properties": {"from": {"type": "integer", "minimum": 1}}, "required": ["from"]}
    tool = ToolInfo("a.b", "Go.", schema, {"type": "string"})
    assert line(tool) == "a.b(from: int) -> str: Go. from: (minimum=1)"
    assert line(tool, typed=False) == "a.b(from: int): Go. from: (minimum=1)"
    assert (
        signatures([tool]) == 'def a_b(from_: int) -> str:\n    """Go.\n    from_: (minimum=1)"""'
    )
