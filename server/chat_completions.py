"""`POST /v1/chat/completions`."""

import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import Field

from mullover.server.errors import ApiError, invalid
from mullover.server.exchange import event
from mullover.server.jobs import Json, Reply
from mullover.server.parameters import (
    AnswerSchema,
    Count,
    Echoed,
    Function,
    ImageUrl,
    Parameters,
    Part,
    call_of,
    message_of,
)
from mullover.server.runs import OnStep, Runs


class _Text(Echoed):
    type: Literal["text"]
    text: str


class _Url(Part):
    url: ImageUrl
    detail: str | None = None


class _Image(Echoed):
    type: Literal["image_url"]
    image_url: _Url


class _File(Echoed):
    type: Literal["file"]
    file: dict[Literal["file_data", "filename"], str]


class _Audio(Echoed):
    type: Literal["input_audio"]
    input_audio: dict[Literal["data", "format"], str]


class _Called(Echoed):
    name: str
    arguments: str = ""


class _ToolCall(Echoed):
    id: str
    function: _Called


class _Message(Echoed):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[_Text | _Image | _File | _Audio, Field(discriminator="type")]] = (
        ""
    )
    refusal: str = ""
    name: str = ""
    tool_calls: tuple[_ToolCall, ...] = ()
    tool_call_id: str = ""
    audio: None = None  # These two cannot arrive, so they must not be ignored.
    function_call: None = None

    def plain(self) -> Json:
        given = self.content or self.refusal
        parts = (
            given if isinstance(given, str) else [p.model_dump(exclude_none=True) for p in given]
        )
        message = message_of(self.role, parts) | ({"name": self.name} if self.name else {})
        if self.role == "tool":
            if not self.tool_call_id:
                raise invalid("tool_call_id", "A tool's message needs its `tool_call_id`.")
            message["tool_call_id"] = self.tool_call_id
        if self.role == "assistant" and self.tool_calls:
            calls = ((c.id, c.function.name, c.function.arguments) for c in self.tool_calls)
            message["tool_calls"] = [call_of(*call) for call in calls]
        return message


class _Tool(Part):
    type: Literal["function"]
    function: Function


class _Format(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: AnswerSchema = AnswerSchema()


class _StreamOptions(Part):
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {"include_obfuscation": [False]}

    include_usage: bool = False


class _Body(Parameters):
    NEUTRAL: ClassVar[dict[str, list[Any]]] = Parameters.NEUTRAL | {
        "n": [1],
        "frequency_penalty": [0],
        "presence_penalty": [0],
        "logit_bias": [{}],
        "logprobs": [False],
        "modalities": [["text"]],
        "stop": [[]],
        "store": [False],
    }

    messages: list[_Message]
    tools: list[_Tool] | None = None
    response_format: _Format = _Format(type="text")
    max_completion_tokens: Count | None = None
    stream_options: _StreamOptions = _StreamOptions()


class ChatCompletions:
    def __init__(self, body: bytes, owner: str) -> None:
        asked = _Body.read(body)
        wanted = asked.response_format
        self._job = asked.job_of(
            owner,
            [message.plain() for message in asked.messages],
            None if asked.tools is None else [tool.function for tool in asked.tools],
            None if wanted.type == "text" else wanted.json_schema.described(),
            asked.max_completion_tokens,
        )
        self.streams, self._with_usage = asked.stream, asked.stream_options.include_usage
        id_ = f"chatcmpl-{secrets.token_hex(12)}"
        self._head = {"id": id_, "created": int(time.time()), "model": asked.model}

    async def run(self, runs: Runs, on_step: OnStep) -> Reply:
        return await runs.run(self._job, on_step)

    def begin(self) -> Iterator[str]:
        yield self._delta({"role": "assistant"})

    def reason(self, text: str) -> Iterator[str]:
        yield self._delta({"reasoning_content": text})

    def end(self, reply: Reply) -> Iterator[str]:
        for index, call in enumerate(_calls(reply)):
            yield self._delta({"tool_calls": [{"index": index, **call}]})
        if not reply.calls:
            yield self._delta({"content": reply.text})
        yield self._delta({}, _finish_reason(reply))
        if self._with_usage:
            yield self._chunk(choices=[], usage=_usage(reply))
        yield "data: [DONE]\n\n"

    def fail(self, error: ApiError) -> Iterator[str]:
        yield event({"error": error.body()})

    def whole(self, reply: Reply, reasoning: str) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        message |= {"content": None, "tool_calls": _calls(reply)} if reply.calls else {}
        message |= {"reasoning_content": reasoning} if reasoning else {}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}
        return ChatCompletion.model_validate(self._head | body).to_dict()

    def _delta(self, delta: Json, finish_reason: str | None = None) -> str:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: Any) -> str:
        chunk = self._head | {"object": "chat.completion.chunk", **fields}
        return event(ChatCompletionChunk.model_validate(chunk).to_dict())


def _calls(reply: Reply) -> list[Json]:
    return [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in reply.calls
    ]


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "stop"


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["input_tokens"] + usage["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": usage["cached_tokens"]},
    }
