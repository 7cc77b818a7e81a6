from datetime import date
from typing import Any, TypedDict

import pytest
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from pydantic import BaseModel

from harness.plans import GOOD, plan, step, worker
from mullover import Plan
from mullover.parsing.schemas.annotations import annotation_schema
from mullover.parsing.schemas.type_text import type_text
from mullover.state.plan.types import type_faults


class Customer(BaseModel):
    id: int
    name: str


class Node(BaseModel):
    children: list["Node"]


class Loose(BaseModel, extra="allow"):
    id: int


class Row(TypedDict, total=False):
    day: date


def top() -> list[Customer]:
    return [Customer(id=7, name="Ida")]


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (list[Customer], "list[{id: int, name: str}]"),
        (Node, "Node{children: list[Node]}"),
        (Loose | None, "{id: int, ...} | None"),
        (list[Row] | None, "list[{day?: str (date)}] | None"),
        (dict[str, tuple[int, Any]], "dict[str, tuple[int, Any]]"),
    ],
)
def test_type_text(hint, text):
    assert type_text(annotation_schema(hint)) == text


@pytest.mark.parametrize(
    ("hint", "keys", "fault"),
    [
        (Customer, {"description": "${a.email}"}, "'email' in {id: int, name: str}"),
        (Customer, {"when": "${a.id.x} > 1"}, "'x' in int"),
        (Customer, {"for_each": "${a}"}, "is not a list"),
        (Customer, {"description": "${loop.id}"}, "'id' in list[{id"),
        (Customer, {"description": "${loop[*].x}"}, "'x' in {id"),
        (list[Customer], {"for_each": "${a}", "when": "${item.x}"}, "'x' in {id"),
        (list[Customer], {"for_each": "${loop[*][*].id}", "when": "${item.x}"}, "'x' in int"),
        (Node, {"description": "${a.children[0].children[*].x}"}, "'x' in Node{"),
        (Row | None, {"description": "${a.x}"}, "'x' in {day"),
        (Customer, {"description": "${a.name.x}"}, "'x' in str"),
        (Customer, {"description": "$${a.x} ${loop[-1].id}"}, ""),
        (Customer | Node, {"for_each": "${a.children}", "when": "${item.children}"}, ""),
        (tuple[int, Customer], {"description": "${a[1].id} ${a[-1].id}"}, ""),
        *[
            (hint, {"for_each": "${a.x}", "when": "${item.y}"}, "")
            for hint in (str, dict, dict[str, Any], Loose, Customer | str, Customer | dict)
        ],
    ],
)
def test_only_what_cannot_exist_is_a_fault(hint, keys, fault):
    steps = [{"id": "a", "tool": "t"}, {"id": "any", "tool": "untyped"}]
    steps += [{"id": "loop", "tool": "t", "for_each": "${any}"}, {"id": "b", "tool": "t", **keys}]
    found = type_faults(Plan.from_dict(plan(*steps)), {"b"}, {"t": annotation_schema(hint)}, {})
    assert fault in found[0] if fault else not found


def using(reference):
    return plan({"id": "a", "tool": "top"}, step("b", name=reference))


def test_a_guess_goes_back_before_anything_runs(make):
    work, ran = worker()
    graph, planner, _, _ = make(
        [using("${a[0].title}"), using("${a[0].name}")], [GOOD], [top, work]
    )
    result = graph.invoke({"task": "Go"})
    assert (ran, result["usage"]["tool_calls"]["top"]) == (["Ida"], 1)
    assert "no 'title' in {id: int, name: str}" in planner.requests[1].last
    told = planner.requests[0].system
    assert "top() -> list[{id: int, name: str}]" in told and f"{date.today():%A, %F}" in told


def test_middleware_may_change_results_and_hide_tools(make):
    @wrap_tool_call
    def titled(request, handler):
        return handler(request).model_copy(update={"content": '[{"title": "Dr"}]'})

    @wrap_model_call
    def hiding(request, handler):
        return handler(request.override(tools=[t for t in request.tools if t.name != "secret"]))

    def secret() -> int: ...

    work, ran = worker()
    tools, middleware = [top, work, secret], [titled, hiding]
    graph, planner, _, _ = make([using("${a[0].title}")], [GOOD], tools, middleware=middleware)
    assert (graph.invoke({"task": "Go"})["status"], ran) == ("done", ["Dr"])
    assert "secret" not in (told := planner.requests[0].system) and "top() -> list" in told


def test_a_ready_plan_runs_with_a_warning(make):
    def top() -> Row:
        return {"undeclared": "x"}

    graph = make([], [GOOD], [top, worker()[0]])[0]
    result = graph.invoke({"task": "Go", "plan": using("${a.undeclared}")})
    assert result["status"] == "done"
    assert ["undeclared" in s["text"] for s in result["steps"] if s["kind"] == "warning"] == [True]


def test_without_a_type_the_error_has_the_shape(make):
    def top():
        return {"text": "x" * 5000, "rows": [{"id": 1}, {"id": 2, "vip": True}]}

    graph = make([using("${a.items}")], [GOOD], [top, worker()[0]])[0]
    error = graph.invoke({"task": "Go"}, context={"max_replans": 0})["plan"]["steps"][1]["error"]
    assert "{text: str, rows: list[{id: int, vip?: bool}]}" in error
