"""A model's profile decides what help it gets, whatever its provider."""

import pytest
from langchain_openai import ChatOpenAI

from mullover import Profile, chain_of_thought, load_model, with_profile
from mullover.models import embedded

STEPS = {"steps": ["Add."], "answer": "42"}


def reply(request):
    return STEPS if "response_format" in request else "Final Answer: 42"


@pytest.mark.parametrize(
    ("spec", "profile", "name", "helped"),
    [
        ("vllm:m", None, "m", False),
        ("vllm:m@small", None, "m", True),
        ("vllm:m:3b@small", None, "m:3b", True),
        ("vllm:m@2026", None, "m@2026", False),
        ("vllm:m", Profile.small(), "m", True),
        ("local:m", None, "m", True),
        ("local:m@large", None, "m", False),
        ("local:m", Profile(), "m", False),
    ],
)
def test_who_gets_help(spec, profile, name, helped, serve, monkeypatch):
    endpoint = serve(reply)
    monkeypatch.setattr(embedded, "serve", lambda name: (endpoint.url, "key"))
    url = None if spec.startswith("local") else endpoint.url
    model = load_model(spec, base_url=url, profile=profile)
    assert chain_of_thought(model).invoke({"task": "20 plus 22?"})["answer"] == "42"
    [request] = endpoint.requests
    assert request["model"] == name
    assert ("response_format" in request, request.get("temperature") == 0) == (helped, helped)


def test_examples_come_before_the_task_and_the_original_model_has_none(serve):
    endpoint = serve(reply)
    model = ChatOpenAI(model="m", base_url=endpoint.url, api_key="key")
    helped = with_profile(model, Profile(examples={"think": [("{1} + 1?", "Final Answer: 2")]}))
    for each in (helped, model):
        chain_of_thought(each).invoke({"task": "20 plus 22?"})
    assert [[m["content"] for m in request["messages"][1:]] for request in endpoint.requests] == [
        ["{1} + 1?", "Final Answer: 2", "20 plus 22?"],
        ["20 plus 22?"],
    ]


@pytest.mark.parametrize("pairs", [["ab"], [("only one",)], [("request", 2)]])
def test_an_example_is_two_texts(pairs):
    with pytest.raises(ValueError, match="An example for think is a request and a reply"):
        Profile(examples={"think": pairs})
