"""ChatOpenAI, corrected for what OpenAI-compatible servers really send and accept."""

import json
from typing import Any, Self

import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import Field
from pydantic_core import to_json

from mullover.models.connections import Completions, PerLoop
from mullover.models.errors import BadResponse
from mullover.models.traits import Traits


class CompatibleChat(ChatOpenAI):
    traits: Traits = Field(default_factory=Traits, exclude=True, repr=False)

    @classmethod
    def adopt(cls, chat: ChatOpenAI, traits: Traits) -> Self:
        """A corrected copy of `chat`. Retries move to the caller, who knows the deadline."""
        fields = {**chat.__dict__, "traits": traits}
        fields["require_finish_signal"] = chat.require_finish_signal is not False
        fields["stream_usage"] = chat.stream_usage is not False
        options: dict[str, Any] = {"max_retries": 0, "timeout": chat.request_timeout or 180}
        if traits.provider not in ("", "openai"):  # The SDK fills these in from the environment.
            ids = ("OpenAI-Organization", "OpenAI-Project")
            options["default_headers"] = dict.fromkeys(ids, openai.omit)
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
        if self.root_client and (post := self._plain_post(messages, stop, kwargs)):
            return self._create_chat_result(self.root_client.post("/chat/completions", **post))
        return super()._generate(messages, stop, run_manager, **kwargs)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not (post := self._plain_post(messages, stop, kwargs)):
            return await super()._agenerate(messages, stop, run_manager, **kwargs)
        root = self.root_async_client
        if isinstance(root, PerLoop) and not callable(self.openai_api_key):
            return self._create_chat_result(await root.complete(post))
        return self._create_chat_result(await root.post("/chat/completions", **post))

    def _plain_post(
        self, messages: list[BaseMessage], stop: Any, kwargs: dict[str, Any]
    ) -> dict[str, Any] | None:
        """A usual request, as JSON both ways: the SDK's typed layer costs a fifth of a step."""
        payload = self._get_request_payload(messages, stop=stop, **kwargs)
        special = payload.keys() & {
            "input",
            "response_format",
            "extra_headers",
            "extra_query",
            "timeout",
        }
        if special or self.include_response_headers:
            return None
        extra = payload.pop("extra_body")
        body = to_json({**payload, "stream": False, **extra})
        return {"content": body, "cast_to": object, "options": {"security": {"bearer_auth": True}}}

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        json_format = kwargs.pop("json_format", None)
        prompt = self._convert_input(input_)
        payload = super()._get_request_payload(prompt, stop=stop, **kwargs)
        refused = self.traits.refused
        for name in refused & {"stop", "temperature", "top_p", "stream_options"}:
            payload.pop(name, None)
        if "messages" not in payload or "response_format" in payload:
            return payload  # The Responses API, or the SDK's own parser: neither needs more.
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
