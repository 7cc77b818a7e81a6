"""With no callback handler, a plain function is called without LangChain. Nothing else differs."""

import sys
from datetime import date
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException, tool
from langgraph.config import get_config
from pydantic import BaseModel, Field, field_validator

from harness.endpoint import call
from mullover import react


class Watcher(BaseCallbackHandler):
    def __init__(self):
        self.started = []

    def on_tool_start(self, serialized, input_str, **_):
        self.started.append(serialized["name"])


class Place(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def known(cls, city):
        if city == "Nowhere":
            raise ValueError("no such city")
        return city.upper()


def typed(day: date, place: Place, count: int = Field(3), note: str = "-"):
    return f"{day:%A} {place.city} {count} {note}"


async def waited(number: float) -> float:
    return number * 2


def nothing():
    return [get_config()["configurable"]["user"], get_config()["tags"]]


def named_like_ours(function: str, keys: str = "a"):
    return function + keys


def configured(config: RunnableConfig):
    return config["configurable"]["user"]


def private(pin: Annotated[int, Field(exclude=True)] = 5):
    return pin


def streamed(count: int):
    yield from range(count)


def exits():
    sys.exit(2)


def refuses():
    raise ToolException("not today")


@tool(args_schema=Place)
def with_schema(city):
    """Has a schema of its own."""
    return city


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (typed, {"day": "2026-01-01", "place": {"city": "oslo"}}, "Thursday OSLO 3 -"),
        (typed, {"day": "2026-01-01", "place": {"city": "Nowhere"}}, "no such city"),
        (waited, {"number": 2}, "4.0"),
        (nothing, {}, "ann"),
        (named_like_ours, {"function": "f"}, "fa"),
        (configured, {}, "ann"),
        (private, {"pin": 2}, "2"),
        (streamed, {"count": 2}, "[0, 1]"),
        (exits, {}, "exited with 2"),
        (refuses, {}, "Error: not today"),
        (with_schema, {"city": "oslo"}, "OSLO"),
    ],
)
def test_a_tool_gives_the_same_with_and_without_a_handler(function, args, expected, serve, invoke):
    name, watcher, seen = getattr(function, "name", None) or function.__name__, Watcher(), []
    for callbacks in ([], [watcher]):
        graph = react(serve(call(name, **args), "Done").model(), [function])
        result = invoke(graph, "Go", {"callbacks": callbacks, "configurable": {"user": "ann"}})
        seen += [step["text"] for step in result["steps"] if step["kind"] == "observation"]
    assert seen[0] == seen[1]
    assert expected in seen[0]
    assert watcher.started == [name]
