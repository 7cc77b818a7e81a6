"""What the user sent reaches every role, and only what is for the user is shown as a reply."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START
from pydantic import BaseModel, RootModel
from typing_extensions import TypedDict

import mullover
from harness.endpoint import call
from harness.solver import PATTERNS, add, build, solver

TASK = "What is 20 plus 22?"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PICTURED = HumanMessage([{"type": "text", "text": TASK}, IMAGE])
HIDDEN = "do-not-render-"


def own(model, **options):
    async def node(state, run):
        return await run.finish(await run.ask(run.task, role="own", **options))

    return mullover.Pattern("own", model).add_node("ask", node).add_edge(START, "ask").compile()


GRAPHS = {name: lambda model, name=name: build(name, model) for name in PATTERNS} | {
    "own": own,
    "rubric": lambda model: mullover.reflexion(model, judge=mullover.rubric_judge(model, "Right?")),
    "agent": lambda model: mullover.reflexion(model, actor=create_agent(model).with_retry()),
}


def images(request):
    lists = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
    return sum(content.count(IMAGE) for content in lists)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize(
    "messages",
    [[PICTURED], [HumanMessage([IMAGE])], [PICTURED, AIMessage("A sum."), HumanMessage(TASK)]],
    ids=["with text", "alone", "earlier"],
)
def test_an_image_reaches_every_role_once(serve, name, messages):
    def script(request):
        return {"answer": "42"} if request.role == "proposer" else solver(request)

    endpoint = serve(script)
    result = GRAPHS[name](endpoint.model()).invoke({"messages": messages})
    assert (result["status"], result["answer"]) == ("done", "42")
    assert [(r.role, images(r)) for r in endpoint.requests] == [
        (r.role, 1) for r in endpoint.requests
    ]
    assert sum(m.type == "human" for m in result["messages"]) == (len(messages) + 1) // 2


@pytest.mark.parametrize("protocol", ["text", "json"])
def test_an_image_reaches_the_last_word(serve, protocol):
    endpoint = serve("")
    mullover.react(endpoint.model(), [add], protocol=protocol).invoke({"messages": [PICTURED]})
    assert [images(request) for request in endpoint.requests] == [1] * 4


@pytest.mark.parametrize("task", ["", " \n", None])
def test_a_blank_task_gives_way_to_messages(serve, task):
    graph = build("react", serve(solver).model())
    assert graph.invoke({"task": task, "messages": [("user", "20 plus 1?")]})["answer"] == "21"
    with pytest.raises(ValueError, match="needs"):
        graph.invoke({"task": task})


class Item(BaseModel):
    n: int


@dataclass
class Data:
    n: int


class Keys(TypedDict):
    n: int


class Colour(Enum):
    RED = "red"


TYPES = [
    (RootModel[list[Item]], [{"n": 1}, {"n": 2}]),
    (list[Item], []),
    (Data, {"n": 1}),
    (Keys, {"n": 1}),
    (int, 0),
    (bool, False),
    (Literal["yes", "no"], "no"),
    (Colour, "red"),
    (Item | list[Item], [{"n": 1}]),
    (int | None, None),
]


@pytest.mark.parametrize(("kind", "value"), TYPES)
def test_any_type_is_read_from_the_answer_or_asked_for_as_an_object(serve, kind, value):
    endpoint = serve({"answer": value} if value is not None else {"answer": "null"})
    actor = mullover.react(endpoint.model(), [add], protocol="json")
    graph = mullover.reflexion(
        endpoint.model(), actor=actor, judge=lambda task, answer: True, output_type=kind
    )
    result = graph.invoke({"task": TASK})
    assert (result["status"], repr(result["output"])) == ("done", repr(value))
    assert len(endpoint.requests) == 1

    wrapped = value if isinstance(value, dict) else {"value": value}
    endpoint = serve("I cannot say.", wrapped, wrapped)
    result = mullover.react(endpoint.model(), output_type=kind).invoke({"task": TASK})
    assert (result["status"], repr(result["output"])) == ("done", repr(value))
    assert own(endpoint.model(), schema=kind).invoke({"task": TASK})["answer"] == result["answer"]
    for request in endpoint.requests[1:]:
        assert request["response_format"]["json_schema"]["schema"]["type"] == "object"
        assert request.fields.keys() == wrapped.keys()


@pytest.mark.parametrize("name", PATTERNS)
def test_a_falsy_output_survives_every_pattern_and_as_tool(serve, name):
    def script(request):
        return {"value": []} if request.role == "output" else solver(request)

    graph = build(name, serve(script).model(), output_type=list[int])
    assert mullover.as_tool(graph, "ask", "Asks.").invoke({"task": TASK}) == []


def test_a_type_that_pydantic_cannot_read_is_refused():
    with pytest.raises(TypeError, match="output_type must be"):
        mullover.react(output_type=InMemorySaver)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("streams", [True, False])
def test_only_the_answer_is_streamed_under_a_plain_id(serve, name, streams):
    graph = GRAPHS[name](serve(solver).model(disable_streaming=not streams))
    events = graph.stream({"task": TASK}, stream_mode="messages", subgraphs=True)
    said = [message for _, (message, _) in events if message.type != "tool"]
    assert "".join(m.text for m in said if not m.id.startswith(HIDDEN)) == "42"
    assert any(m.text for m in said if m.id.startswith(HIDDEN)) == (name != "react")


def test_the_result_has_no_hidden_message(serve):
    endpoint = serve(call("add", a=20, b=22), "42")
    graph = mullover.react(endpoint.model(), [add], output_type=int)
    *_, result = (e for m, e in graph.stream({"task": TASK}, stream_mode=["messages", "values"]))
    assert [m.id.startswith(HIDDEN) for m in result["messages"]] == [False] * 4
