"""What a role asks of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from typing_extensions import TypeVar

from mullover.parsing.errors import FormatError
from mullover.runtime.context.excerpts import Excerpts
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state.attachments import with_text
from mullover.state.learned import Work

T = TypeVar("T", default=str)
Schema = dict[str, Any] | None


@dataclass(frozen=True)
class Question(Generic[T]):
    """What a role asks of a model, for `run.model`.

    Attributes:
        role: Who asks, in `usage` and in the setting `prompts`.
        text: The user's message, which follows the earlier turns. A function is called again after
            a compaction, and may give all the messages that follow the system prompt.
        system: The system prompt, unless `prompts` has one for the role.
        form: Further parts of the system prompt, which always stay.
        read: Makes a value of the reply's text, or raises `FormatError`.
        model: In place of the pattern's.
        schema: The reply's JSON schema, or a function from the tools on offer to that.
        tools: Those on offer. Unless `native`, the prompt has their `listing`.
        native: Whether to offer them as the provider's own tool calls.
        stop: Stop sequences.
        excerpts: The results that `text` quotes, which notes may replace.
        has_turns: Whether `text` shows the turns since the task.
        takes_examples: Whether those of the model's profile fit this form of reply.
        preface: How the task's message starts. Learned examples share all but its last paragraph.
        example: Makes messages of a learned example's `steps` or `plan`.
        varied: Whether it is one of several tries that are meant to differ.
        gives_answer: Whether the reply may hold the answer, so it is told of `output_type`.
        streams: Whether the reply's tokens go to the user as the answer.
        on_reasoning: Is given what a reasoning model thought first.
        on_fault: Is given why a reply was not used.
        on_text: Is given a reply's id and each piece of its text, if the model can stream.
    """

    role: str
    text: str | Callable[[], str | list[BaseMessage]] = ""
    system: str = ""
    form: Sequence[str] = ()
    read: Callable[[str], T] = str  # type: ignore[assignment]
    model: ModelLike = None
    schema: Schema | Callable[[Tools], Schema] = None
    tools: Tools | None = None
    native: bool = False
    stop: Sequence[str] = ()
    excerpts: Excerpts | None = None
    has_turns: bool = False
    takes_examples: bool = True
    preface: str = ""
    example: Callable[[Work], list[BaseMessage]] | None = None
    varied: bool = False
    gives_answer: bool = False
    streams: bool = False
    on_reasoning: Callable[[str], None] | None = None
    on_fault: Callable[[FormatError], None] | None = None
    on_text: Callable[[object, str], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Request(Question[Any]):
    """A question on its way to the model."""

    model: Model = field()
    render: Callable[[], list[BaseMessage]]
    may_read: bool = False  # Whether to offer `read_result`, if the prompt refers to it.
    draw: str = ""  # Tells equal requests of one node apart, in a cache.
    size: int = 0  # The prompt's estimated tokens, once it has been fitted.
    extra_tools: Sequence[dict[str, Any]] = ()  # From middleware, as are the options.
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, run: NodeRun, question: Question[Any]) -> Self:
        hint = run.output_hint if question.gives_answer else ""
        system = run.prompt(question.role, question.system, *question.form, hint)

        def render() -> list[BaseMessage]:
            given = question.text() if callable(question.text) else question.text
            messages = run.dialogue(system, given)
            if notices := run.all_notices():
                messages[-1] = with_text(messages[-1], f"{messages[-1].text}\n\n{notices}")
            return messages

        model = run.options.model.unless(question.model)
        given: dict[str, Any] = vars(question) | {"model": model}
        return cls(**given, render=render)

    def tool_specs(self) -> list[dict[str, Any] | BaseTool]:
        offered = (
            [tool.safe_spec for tool in self.tools.values()] if self.native and self.tools else []
        )
        return [*offered, *self.extra_tools]

    def json_schema(self) -> Schema:
        return self.schema(self.tools or Tools(())) if callable(self.schema) else self.schema
