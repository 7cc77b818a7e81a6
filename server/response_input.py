"""A request to the Responses API, with its items as the messages of Chat Completions."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag

from mullover.server.jobs import Json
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


class _Text(Echoed):
    type: Literal["input_text", "output_text"]
    text: str

    def plain(self) -> Json:
        return {"type": "text", "text": self.text}


class _Image(Part):
    type: Literal["input_image"]
    image_url: ImageUrl
    detail: str | None = None

    def plain(self) -> Json:
        detail = {"detail": self.detail} if self.detail else {}
        return {"type": "image_url", "image_url": {"url": self.image_url, **detail}}


class _File(Part):
    type: Literal["input_file"]
    file_data: str
    filename: str | None = None

    def plain(self) -> Json:
        return {"type": "file", "file": self.model_dump(exclude={"type"}, exclude_none=True)}


_Content = str | list[Annotated[_Text | _Image | _File, Field(discriminator="type")]]


def _message(role: str, content: _Content) -> Json:
    return message_of(role, content if isinstance(content, str) else [p.plain() for p in content])


class _Message(Echoed):
    role: Literal["system", "developer", "user", "assistant"]
    content: _Content

    def plain(self) -> Json:
        return _message(self.role, self.content)


class _Call(Echoed):
    call_id: str
    name: str
    arguments: str

    def plain(self) -> Json:
        call = call_of(self.call_id, self.name, self.arguments)
        return {"role": "assistant", "content": "", "tool_calls": [call]}


class _ApprovalRequest(_Call):
    call_id: str = Field(alias="id")


class _Output(Echoed):
    call_id: str
    output: _Content

    def plain(self) -> Json:
        return _message("tool", self.output) | {"tool_call_id": self.call_id}


class _Approval(Echoed):
    approval_request_id: str
    approve: bool = Field(strict=True)
    reason: str = ""

    def plain(self) -> Json:
        decision = {"tool_call_id": self.approval_request_id, "approve": self.approve}
        return {"role": "tool", "content": self.reason, **decision}


class _Reasoning(Echoed):
    """An earlier reply's steps, which are no part of the conversation."""


Item = Annotated[
    Annotated[_Message, Tag("message")]
    | Annotated[_Call, Tag("function_call")]
    | Annotated[_Output, Tag("function_call_output")]
    | Annotated[_ApprovalRequest, Tag("mcp_approval_request")]
    | Annotated[_Approval, Tag("mcp_approval_response")]
    | Annotated[_Reasoning, Tag("reasoning")],
    Discriminator(lambda item: str(item.get("type") or "message") if type(item) is dict else None),
]


def messages_of(items: list[Item]) -> list[Json]:
    messages: list[Json] = []
    for message in (item.plain() for item in items if not isinstance(item, _Reasoning)):
        if "tool_calls" in message and messages and "tool_calls" in messages[-1]:
            messages[-1]["tool_calls"] += message["tool_calls"]
        else:
            messages.append(message)
    return messages


class _ToolType(Part):
    """A base of its own, so that a tool of another type is refused for that first."""

    type: Literal["function"]


class _Tool(Function, _ToolType):
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {"defer_loading": [False]}


class _Format(AnswerSchema):
    type: Literal["text", "json_object", "json_schema"]


class _TextOptions(Part):
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {"verbosity": ["medium"]}

    format: _Format = _Format(type="text")


class _ReasoningOptions(Part):
    summary: Literal["auto", "concise", "detailed"] = "auto"


class Body(Parameters):
    NEUTRAL: ClassVar[dict[str, list[Any]]] = Parameters.NEUTRAL | {
        "background": [False],
        "include": [[], ["reasoning.encrypted_content"]],  # A run's state stays on the server.
        "stream_options": [{}, {"include_obfuscation": False}],
        "truncation": ["auto", "disabled"],
    }

    input: str | list[Item]
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool = True
    tools: list[_Tool] | None = None
    text: _TextOptions = _TextOptions()
    reasoning: _ReasoningOptions | None = None
    max_output_tokens: Count | None = None

    def messages(self) -> list[Json]:
        given = self.input
        return [message_of("user", given)] if isinstance(given, str) else messages_of(given)
