"""What models/ takes from LangChain's private side. Run these before raising a version bound."""

import ast
import asyncio
import inspect
from pathlib import Path

import pytest
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models import base

from harness.endpoint import Reply
from mullover.models import client

PARAMETERS = {
    ChatOpenAI._generate: "self messages stop run_manager kwargs",
    ChatOpenAI._agenerate: "self messages stop run_manager kwargs",
    ChatOpenAI._stream: "self args kwargs",
    ChatOpenAI._astream: "self args kwargs",
    ChatOpenAI._get_ls_params: "self stop kwargs",
    ChatOpenAI._use_responses_api: "self payload",
    ChatOpenAI._convert_input: "self model_input",
    ChatOpenAI._get_request_payload: "self input_ stop kwargs",
    ChatOpenAI._create_chat_result: "self response generation_info",
    ChatOpenAI._convert_chunk_to_generation_chunk: (
        "self chunk default_chunk_class base_generation_info"
    ),
    base._handle_openai_api_error: "e",
    base._handle_openai_bad_request: "e",
}


def test_the_private_functions_keep_their_parameters():
    assert {used: " ".join(inspect.signature(used).parameters) for used in PARAMETERS} == PARAMETERS


def test_no_other_private_name_is_used():
    used, own = set(), {"_replace"}  # A named tuple's, which is public.
    for file in Path(client.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            match node:
                case ast.Attribute(ctx=ast.Store()):
                    own.add(node.attr)
                case ast.FunctionDef() | ast.AsyncFunctionDef() if not hasattr(
                    ChatOpenAI, node.name
                ):
                    own.add(node.name)
                case ast.Attribute(attr=name) | ast.alias(name=name):
                    used.add(name)
    private = {name for name in used - own if name.startswith("_") and not name.endswith("__")}
    assert private == {"_BUILTIN_PROVIDERS", *(function.__name__ for function in PARAMETERS)}


@pytest.mark.parametrize("streaming", [False, True])
def test_langchain_still_calls_the_overrides(streaming, serve):
    """Only they rename max_tokens in a request, and keep the reasoning in a reply."""
    endpoint = serve(Reply({"content": "Hi", "reasoning_content": "A greeting"}))
    model = endpoint.model(max_tokens=9, streaming=streaming)
    for reply in (model.invoke("Go"), asyncio.run(model.ainvoke("Go"))):
        assert reply.additional_kwargs["reasoning_content"] == "A greeting"
    assert [request["max_tokens"] for request in endpoint.requests] == [9, 9]


def test_the_short_path_sends_and_returns_what_chat_openai_does(serve):
    endpoint, options = serve("Hi"), {"api_key": "k", "seed": 1, "extra_body": {"top_k": 2}}
    models = (
        endpoint.model(**options),
        ChatOpenAI(model="scripted", base_url=endpoint.url, **options),
    )
    ours, theirs = (model.invoke([("system", "Be brief"), "Go"], stop=["."]) for model in models)
    assert endpoint.requests[0] == endpoint.requests[1]
    assert (ours.content, ours.usage_metadata) == (theirs.content, theirs.usage_metadata)
    for name in ("finish_reason", "model_name", "model_provider"):
        assert ours.response_metadata[name] == theirs.response_metadata[name]
