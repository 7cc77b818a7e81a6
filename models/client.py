"""ChatOpenAI, corrected for what OpenAI-compatible servers really send and accept.

LangChain has no public hook for that, so the names with an underscore here are langchain-openai's.
"""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import (
    BaseChatOpenAI,
    _handle_openai_api_error,
    _handle_openai_bad_request,
)
from pydantic import Field, TypeAdapter
from pydantic_core import to_json

from mullover.models import extra_fields
from mullover.models.connections import Completions, PerLoop
from mullover.models.errors import BadResponse, FailedResponse
from mullover.models.shared_prompts import is_sample, sample
from mullover.models.short_path import Prepared, post
from mullover.models.traits import OPTIONAL, Traits, is_claude_at_a_gateway
from mullover.models.usage import RunningUsage

# The SDK's typed layer handles these. `input` marks a request to the Responses API.
_TYPED = {"input", "response_format", "extra_headers", "extra_query", "timeout"}
TIMEOUT = 180
_ASSISTANT = ("ai", "assistant")
_DELTA = "mullover_delta"  # Carries a chunk's own fields from its converter to its stream.

if TYPE_CHECKING:
    _Chat = BaseChatOpenAI
else:
    _Chat = object  # As a base, the model class would hide the fields that a subclass redefines.


class _Stream:
    """The chunks of one reply."""

    def __init__(self, server: str) -> None:
        self._server, self._running = server, RunningUsage()
        self._deltas: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}

    def passed(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        self._running.leave_increase(chunk.message)
        delta, usage = chunk.message.additional_kwargs.pop(_DELTA, ({}, None))
        self._deltas.append(delta)
        self._usage = usage or self._usage
        return chunk

    def closing_chunks(self) -> Iterator[ChatGenerationChunk]:
        """The server's own fields come last and whole: LangChain would double a repeated one."""
        key, whole = extra_fields.KEY, extra_fields.assembled(self._deltas)
        record = extra_fields.kept(whole, self._server).get(key)
        if record or self._usage:
            message = AIMessageChunk(
                content="",
                additional_kwargs={key: record} if record else {},
                response_metadata={"token_usage": self._usage} if self._usage else {},
            )
            yield ChatGenerationChunk(message=message)


class Corrections(_Chat):
    """Goes in front of ChatOpenAI, or of another class that is built on BaseChatOpenAI."""

    if TYPE_CHECKING:
        traits: Traits
        prepared: Prepared | None

    @property
    def server(self) -> str:
        return extra_fields.server_id(self.traits.url)

    def _use_responses_api(self, payload: dict[str, Any]) -> bool:
        return self.traits.moved_to_responses or super()._use_responses_api(payload)

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        stream = _Stream(self.server)
        yield from map(stream.passed, super()._stream(*args, **kwargs))
        yield from stream.closing_chunks()

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        stream = _Stream(self.server)
        async for chunk in super()._astream(*args, **kwargs):
            yield stream.passed(chunk)
        for chunk in stream.closing_chunks():
            yield chunk

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not (self.root_client and (body := self._plain_body(messages, stop, kwargs))):
            return _unless_failed(super()._generate(messages, stop, run_manager, **kwargs))
        with _langchain_errors():
            return self._create_chat_result(self._post(body))

    def _post(self, body: dict[str, Any]) -> Any:
        if not is_sample(body):
            return post(self.root_client, body, self.prepared)
        send = partial(self.root_client.post, "chat/completions", cast_to=object)
        return sample(lambda body: send(body=body), self.traits.url, body)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not (body := self._plain_body(messages, stop, kwargs)):
            return _unless_failed(await super()._agenerate(messages, stop, run_manager, **kwargs))
        with _langchain_errors():
            if is_sample(body):
                return self._create_chat_result(await asyncio.to_thread(self._post, body))
            return self._create_chat_result(await post(self.root_async_client, body, self.prepared))

    def _plain_body(
        self, messages: list[BaseMessage], stop: Any, kwargs: dict[str, Any]
    ) -> dict[str, Any] | None:
        """The body of a usual request, which can take the short path."""
        if type(self) is not CompatibleChat:  # A subclass may make its calls in its own way.
            return None
        payload = self._get_request_payload(messages, stop=stop, **kwargs)
        if payload.keys() & _TYPED or self.include_response_headers:
            return None
        extra = payload.pop("extra_body")
        return {**payload, "stream": False, **extra}

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        json_format = kwargs.pop("json_format", None)
        prompt = self._convert_input(input_)
        payload = super()._get_request_payload(prompt, stop=stop, **kwargs)
        refused = self.traits.refused
        # LangChain drops it from a request to the Responses API, by the model's name.
        temperature = kwargs.get("temperature", self.temperature)
        if "input" in payload and temperature is not None:
            payload["temperature"] = temperature
        for name in refused & {*OPTIONAL, "stream_options"}:
            payload.pop(name, None)
        if "messages" not in payload:
            return payload  # The Responses API needs no more.
        body = dict(payload.get("extra_body") or {})
        if "max_completion_tokens" in payload and "max_tokens" not in refused:
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        elif "max_tokens" in payload and "max_tokens" in refused:
            payload["max_completion_tokens"] = payload.pop("max_tokens")
        if json_format:
            body["response_format"] = json_format
        if payload.get("tools"):
            if "response_format" in payload:  # The SDK would refuse tools that are not strict.
                body["tools"] = payload.pop("tools")
            if "thinking_with_tools" in refused:
                payload.setdefault("reasoning_effort", "none")
        earlier = [m for m in prompt.to_messages() if vars(m).get("role", m.type) in _ASSISTANT]
        on_wire = [sent for sent in payload["messages"] if sent["role"] == "assistant"]
        for message, sent in zip(earlier, on_wire, strict=False):
            if extra_fields.KEY in message.additional_kwargs or "omitting_reasoning" in refused:
                self.traits.sent_back |= extra_fields.send_back(message, sent, self.server, refused)
        if is_claude_at_a_gateway(self):
            _keep_cache_marks(prompt.to_messages(), payload["messages"])
        if "json_schema" in refused and (schema := _schema(payload.get("response_format"))):
            body["response_format"] = {"type": "json_object"}
            ask = f"Reply with one JSON object that fits this schema: {to_json(schema).decode()}"
            payload["messages"].append({"role": "user", "content": ask})
        return {**payload, "extra_body": body}

    def _create_chat_result(
        self, response: Any, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        typed = isinstance(response, openai.BaseModel)
        data = response.to_dict(warnings=False) if typed else response
        choices = data.get("choices") if isinstance(data, dict) else None
        if not choices or not all(map(_is_choice, choices)):
            raise BadResponse(f"the reply is no chat completion: {str(data)[:300]}")
        messages = [choice["message"] for choice in choices]
        for message in messages:
            _mend(message)
        extras = [extra_fields.kept(message, self.server) for message in messages]
        odd_calls = [_set_odd_calls_aside(message) for message in messages]
        # A subclass, and structured output, read the typed reply. Only an odd one needs mending.
        usable = typed and not any(odd_calls) and all(map(_is_typed_well, response.choices))
        result = super()._create_chat_result(response if usable else data, generation_info)
        for generation, extra, odd in zip(result.generations, extras, odd_calls, strict=True):
            assert isinstance(generation.message, AIMessage)
            generation.message.invalid_tool_calls += odd
            generation.message.additional_kwargs.update(extra)
        return result

    def _convert_chunk_to_generation_chunk(
        self,
        chunk: dict[str, Any],
        default_chunk_class: type,
        base_generation_info: dict[str, Any] | None,
    ) -> ChatGenerationChunk | None:
        chunk["choices"] = chunk.get("choices") or []
        for choice in chunk["choices"]:
            choice["delta"] = choice.get("delta") or {}
        delta = chunk["choices"][0]["delta"] if chunk["choices"] else {}
        _mend(delta)
        generation = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if generation:
            generation.message.additional_kwargs |= extra_fields.reasoning_of(delta)
            generation.message.additional_kwargs[_DELTA] = [delta, chunk.get("usage")]
        return generation


class CompatibleChat(Corrections, ChatOpenAI):
    traits: Traits = Field(default_factory=Traits, exclude=True, repr=False)
    prepared: Any = Field(default=None, exclude=True, repr=False)


for _method in (Corrections._generate, Corrections._agenerate):  # LangChain reads it at each call.
    _method.__signature__ = inspect.signature(_method)  # type: ignore[union-attr]


@cache
def _corrected_class(kind: type[BaseChatOpenAI]) -> type:
    if kind is ChatOpenAI:
        return CompatibleChat
    body = {
        "__module__": kind.__module__,
        "__annotations__": {"traits": Traits},
        "traits": Field(default_factory=Traits, exclude=True, repr=False),
    }
    return type(kind.__name__, (Corrections, kind), body)


def adopt(chat: BaseChatOpenAI, traits: Traits, *, prepare: bool = False) -> BaseChatOpenAI:
    """A corrected copy of `chat`. Retries move to the caller, who knows the deadline.
    `prepare` says that its requests may be `Prepared`."""
    traits.url = str(chat.root_async_client.base_url)
    fields: dict[str, Any] = {"traits": traits}
    fields["require_finish_signal"] = chat.require_finish_signal is not False
    fields["stream_usage"] = chat.stream_usage is not False
    # Each header is merged and checked several times a request, and these are only telemetry.
    omitted = [*chat.root_async_client.platform_headers(), "X-Stainless-Async"]
    if traits.provider not in ("", "openai"):  # The SDK fills these in from the environment.
        omitted += ["OpenAI-Organization", "OpenAI-Project"]
    options: dict[str, Any] = {
        "max_retries": 0,
        "timeout": chat.request_timeout or TIMEOUT,
        "default_headers": dict.fromkeys(omitted, openai.omit),
    }
    if chat.root_client:
        fields["root_client"] = chat.root_client.with_options(**options)
        fields["client"] = fields["root_client"].chat.completions
    root = chat.root_async_client.with_options(**options)
    shared = chat.http_async_client is not None
    fields["root_async_client"] = root if shared else PerLoop(root)
    fields["async_client"] = Completions(fields["root_async_client"])
    if type(chat) is ChatOpenAI:
        clients: Any = fields.get("root_client"), fields["root_async_client"]
        fields["prepared"] = Prepared(*clients) if prepare else None
    adopted = copy(chat)
    object.__setattr__(adopted, "__class__", _corrected_class(type(chat)))
    adopted.__dict__.update(fields)
    return adopted


def _keep_cache_marks(messages: list[BaseMessage], on_wire: list[dict[str, Any]]) -> None:
    """LangChain takes them off a tool's result."""
    results = [message for message in messages if message.type == "tool"]
    for result, sent in zip(results, (m for m in on_wire if m["role"] == "tool"), strict=False):
        blocks = result.content if isinstance(result.content, list) else ()
        for block, written in zip(blocks, sent["content"], strict=False):
            if isinstance(block, dict) and "cache_control" in block:
                written["cache_control"] = block["cache_control"]


def _unless_failed(result: ChatResult) -> ChatResult:
    if any(g.message.response_metadata.get("status") == "failed" for g in result.generations):
        raise FailedResponse("the response has the status failed")
    return result


def _is_typed_well(choice: Any) -> bool:
    functions = [getattr(call, "function", None) for call in choice.message.tool_calls or ()]
    texts = all(isinstance(getattr(function, "arguments", None), str) for function in functions)
    return texts and isinstance(choice.message.content, str | list | None)


@contextmanager
def _langchain_errors() -> Iterator[None]:
    """Raise what ChatOpenAI raises, since middleware tells errors apart by LangChain's classes."""
    try:
        yield
    except openai.BadRequestError as error:
        _handle_openai_bad_request(error)
    except openai.APIError as error:
        _handle_openai_api_error(error)


def _schema(response_format: Any) -> Any:
    if isinstance(response_format, type):
        return TypeAdapter(response_format).json_schema()
    return (response_format or {}).get("json_schema", {}).get("schema")


def _is_choice(choice: Any) -> bool:
    message = choice.get("message") if isinstance(choice, dict) else None
    calls = message.get("tool_calls") or [] if isinstance(message, dict) else None
    return isinstance(calls, list) and all(isinstance(call, dict) for call in calls)


def _mend(message: dict[str, Any]) -> None:
    """Give a message, or a streamed part of one, the types that the API promises."""
    if not isinstance(message.get("content"), str | list | None):
        message["content"] = json.dumps(message["content"], ensure_ascii=False)
    for call in message.get("tool_calls") or ():
        call["id"] = None if call.get("id") is None else str(call["id"])
        call["function"] = _with_text_arguments(call)


def _with_text_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return {"name": function.get("name"), "arguments": arguments}


def _set_odd_calls_aside(message: dict[str, Any]) -> list[Any]:
    """Take out the calls whose arguments are no object, which LangChain would raise on."""
    message["role"] = "assistant"
    usual, odd = [], []
    for call in message.get("tool_calls") or ():
        function = call["function"]
        if function["name"] and function["arguments"].lstrip().startswith("{"):
            usual.append({"id": call.get("id"), "function": function})
        else:
            odd.append(
                invalid_tool_call(
                    name=function["name"], args=function["arguments"], id=call.get("id")
                )
            )
    message["tool_calls"] = usual
    return odd
