"""ChatOpenAI, corrected for what OpenAI-compatible servers really send and accept.

LangChain has no public hook for that, so the names with an underscore here are langchain-openai's.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import _handle_openai_api_error, _handle_openai_bad_request
from pydantic import Field, TypeAdapter
from pydantic_core import to_json

from mullover.models.connections import Completions, PerLoop
from mullover.models.errors import BadResponse
from mullover.models.traits import Traits

# The SDK's typed layer handles these. `input` marks a request to the Responses API.
_TYPED = {"input", "response_format", "extra_headers", "extra_query", "timeout"}


class CompatibleChat(ChatOpenAI):
    traits: Traits = Field(default_factory=Traits, exclude=True, repr=False)

    @classmethod
    def adopt(cls, chat: ChatOpenAI, traits: Traits) -> Self:
        """A corrected copy of `chat`. Retries move to the caller, who knows the deadline."""
        fields = {**chat.__dict__, "traits": traits}
        fields["require_finish_signal"] = chat.require_finish_signal is not False
        fields["stream_usage"] = chat.stream_usage is not False
        # Each header is merged and checked several times a request, and these are only telemetry.
        omitted = [*chat.root_async_client.platform_headers(), "X-Stainless-Async"]
        if traits.provider not in ("", "openai"):  # The SDK fills these in from the environment.
            omitted += ["OpenAI-Organization", "OpenAI-Project"]
        options: dict[str, Any] = {
            "max_retries": 0,
            "timeout": chat.request_timeout or 180,
            "default_headers": dict.fromkeys(omitted, openai.omit),
        }
        if chat.root_client:
            fields["root_client"] = chat.root_client.with_options(**options)
            fields["client"] = fields["root_client"].chat.completions
        root = chat.root_async_client.with_options(**options)
        shared = chat.http_async_client is not None
        fields["root_async_client"] = root if shared else PerLoop(root)
        fields["async_client"] = Completions(fields["root_async_client"])
        adopted = cls.model_construct(chat.model_fields_set, **fields)
        adopted.__pydantic_private__ = dict(chat.__pydantic_private__ or {})
        return adopted

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not (self.root_client and (body := self._plain_body(messages, stop, kwargs))):
            return super()._generate(messages, stop, run_manager, **kwargs)
        with _langchain_errors():
            return self._create_chat_result(_post(self.root_client, body))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not (body := self._plain_body(messages, stop, kwargs)):
            return await super()._agenerate(messages, stop, run_manager, **kwargs)
        with _langchain_errors():
            return self._create_chat_result(await _post(self.root_async_client, body))

    def _plain_body(
        self, messages: list[BaseMessage], stop: Any, kwargs: dict[str, Any]
    ) -> bytes | None:
        """A usual request, as JSON both ways: the SDK's typed layer costs a fifth of a step."""
        payload = self._get_request_payload(messages, stop=stop, **kwargs)
        if payload.keys() & _TYPED or self.include_response_headers:
            return None
        extra = payload.pop("extra_body")
        return to_json({**payload, "stream": False, **extra})

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        json_format = kwargs.pop("json_format", None)
        prompt = self._convert_input(input_)
        payload = super()._get_request_payload(prompt, stop=stop, **kwargs)
        refused = self.traits.refused
        for name in refused & {"stop", "temperature", "top_p", "stream_options"}:
            payload.pop(name, None)
        if "messages" not in payload:
            return payload  # The Responses API needs no more.
        body = dict(payload.get("extra_body") or {})
        if "max_completion_tokens" in payload and "max_tokens" not in refused:
            body["max_tokens"] = payload.pop("max_completion_tokens")
        if json_format:
            body["response_format"] = json_format
        if payload.get("tools"):
            body["tools"] = payload.pop("tools")
            if "thinking_with_tools" in refused:
                payload["reasoning_effort"] = "none"
            for message, sent in zip(prompt.to_messages(), payload["messages"], strict=True):
                reasoning = message.additional_kwargs.get("reasoning_content")
                if sent["role"] == "assistant" and (reasoning or "omitting_reasoning" in refused):
                    sent["reasoning_content"] = reasoning or ""
        if "json_schema" in refused and (schema := _schema(payload.get("response_format"))):
            body["response_format"] = {"type": "json_object"}
            ask = f"Reply with one JSON object that fits this schema: {to_json(schema).decode()}"
            payload["messages"].append({"role": "user", "content": ask})
        # extra_body overrides the arguments, and skips the SDK's slow transform of them.
        body["messages"] = payload["messages"]
        return {**payload, "messages": [], "extra_body": body}

    def _create_chat_result(
        self, response: Any, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        if isinstance(response, openai.BaseModel):
            return super()._create_chat_result(response, generation_info)
        choices = response.get("choices") if isinstance(response, dict) else None
        if not choices or not all(map(_is_choice, choices)):
            raise BadResponse(f"the reply is no chat completion: {str(response)[:300]}")
        odd_calls = [_set_odd_calls_aside(choice["message"]) for choice in choices]
        result = super()._create_chat_result(response, generation_info)
        for generation, choice, odd in zip(result.generations, choices, odd_calls, strict=True):
            assert isinstance(generation.message, AIMessage)
            generation.message.invalid_tool_calls += odd
            generation.message.additional_kwargs.update(_reasoning(choice["message"]))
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
            generation.message.additional_kwargs.update(_reasoning(delta))
        return generation


def _post(client: Any, body: bytes) -> Any:
    url = f"{client.base_url}chat/completions"  # Joining a relative one would parse it twice more.
    options = {"security": {"bearer_auth": True}}
    return client.post(url, content=body, cast_to=object, options=options)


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


def _reasoning(message: dict[str, Any]) -> dict[str, str]:
    text = message.get("reasoning_content") or message.get("reasoning")
    return {"reasoning_content": text} if isinstance(text, str) else {}


def _with_text_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return {"name": function.get("name"), "arguments": arguments}


def _set_odd_calls_aside(message: dict[str, Any]) -> list[Any]:
    """Take out the calls whose arguments are no object, which LangChain would raise on."""
    message["role"] = "assistant"
    _mend(message)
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
