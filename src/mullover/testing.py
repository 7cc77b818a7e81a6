"""A chat model for your own tests, which needs no network and no key."""

import json
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call, tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, PrivateAttr

__all__ = ["scripted_model"]

ScriptedReply = str | AIMessage | Callable[[list[BaseMessage]], str | AIMessage]

_LOCK = threading.Lock()  # Not on the model, which could then not be copied.


class ScriptedModel(BaseChatModel):
    """What `scripted_model` returns."""

    requests: list[list[BaseMessage]] = Field(default_factory=list, repr=False)
    _replies: list[ScriptedReply] = PrivateAttr(default_factory=list)
    _call_ids: set[str | None] = PrivateAttr(default_factory=set)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(
        self, tools: Sequence[Any], **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        schemas = [convert_to_openai_tool(tool) for tool in tools]
        if "ls_structured_output_format" in kwargs:  # From `with_structured_output`.
            kwargs["output_tool"] = schemas[0]["function"]["name"]
        return self.bind(tools=schemas, **kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        message = self._reply(messages, kwargs.get("output_tool"))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        message = self._reply(messages, kwargs.get("output_tool"))
        content = message.content
        words: list[Any] = re.findall(r"\S+\s*|\s+", content) if isinstance(content, str) else []
        for word in words[:-1]:
            yield ChatGenerationChunk(message=AIMessageChunk(content=word, id=message.id))
        calls: list[Any] = [call | {"args": json.dumps(call["args"])} for call in message.tool_calls]
        last = AIMessageChunk(
            **message.model_dump(exclude={"type", "content", "tool_calls", "invalid_tool_calls"}),
            content=words[-1] if words else content,
            tool_call_chunks=[
                tool_call_chunk(name=call["name"], args=call["args"], id=call["id"], index=index)
                for index, call in enumerate([*calls, *message.invalid_tool_calls])
            ],
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)

    def _reply(self, messages: list[BaseMessage], output_tool: str | None) -> AIMessage:
        with _LOCK:
            self.requests.append(list(messages))
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        given = reply(list(messages)) if callable(reply) else reply
        if not isinstance(given, str | AIMessage):
            raise TypeError(
                f"A reply function must return text or an AIMessage, not {type(given).__name__}."
            )
        message = AIMessage(given) if isinstance(given, str) else given.model_copy(deep=True)
        message.id = str(uuid.uuid4())
        if output_tool and not message.tool_calls:
            message.tool_calls = [tool_call(name=output_tool, args=_object(message.text), id=None)]
        with _LOCK:
            for call in message.tool_calls:
                if not call["id"] or call["id"] in self._call_ids:
                    call["id"] = f"call_{uuid.uuid4().hex[:24]}"
                self._call_ids.add(call["id"])
        return message


def _object(text: str) -> dict[str, Any]:
    fault = f"A reply for structured output must be a JSON object or a tool call, not {text!r}."
    try:
        value = json.loads(text)
    except ValueError as error:
        raise ValueError(fault) from error
    if not isinstance(value, dict):
        raise ValueError(fault)
    return value


def scripted_model(*replies: ScriptedReply) -> ScriptedModel:
    """Return a chat model that gives `replies` in order, and then repeats the last one.

    Args:
        replies: Each is text, an `AIMessage` (which may have `tool_calls`), or a function that
            takes the request's messages and returns one of the two.

    The model's `requests` holds the messages of each call that it received.
    """
    if not replies:
        raise ValueError("scripted_model needs at least one reply.")
    for reply in replies:
        if not (isinstance(reply, str | AIMessage) or callable(reply)):
            raise TypeError(
                "A reply is text, an AIMessage or a function of the messages, "
                f"not {type(reply).__name__}."
            )
    model = ScriptedModel(cache=False)  # A global cache would answer in the script's place.
    model._replies = list(replies)
    return model
