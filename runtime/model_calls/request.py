"""What a role asks of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from mullover.runtime.context.excerpts import Excerpts
from mullover.runtime.model_calls.model import Model
from mullover.runtime.tool_calls.toolbox import Tools

Schema = dict[str, Any] | None


@dataclass(frozen=True)
class Request:
    model: Model
    role: str
    render: Callable[[], list[BaseMessage]]  # Called again after a compaction.
    tools: Tools | None = None  # Those on offer; unless `native`, the prompt has their `listing`.
    native: bool = False
    schema: Schema | Callable[[Tools], Schema] = None  # A function, if it depends on the tools.
    stop: Sequence[str] = ()
    excerpts: Excerpts | None = None  # The results that `render` quotes.
    has_turns: bool = False  # Whether `render` shows the turns after the task.
    may_read: bool = False  # Whether to offer `read_result`, if the prompt refers to it.
    takes_examples: bool = True  # Whether those of the model's profile fit this form of reply.
    varied: bool = False  # One of several tries that are meant to differ.
    draw: str = ""  # Tells equal requests of one node apart, in a cache.
    is_answer: bool = False  # The reply's text is the answer as it stands.
    size: int = 0  # The prompt's estimated tokens, once it has been fitted.
    extra_tools: Sequence[dict[str, Any]] = ()  # From middleware, as are the options.
    options: Mapping[str, Any] = field(default_factory=dict)

    def tool_specs(self) -> list[dict[str, Any]]:
        offered = (
            [tool.safe_spec for tool in self.tools.values()] if self.native and self.tools else []
        )
        return [*offered, *self.extra_tools]

    def json_schema(self) -> Schema:
        return self.schema(self.tools or Tools(())) if callable(self.schema) else self.schema
