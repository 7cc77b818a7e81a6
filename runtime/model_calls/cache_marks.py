"""The marks without which Claude caches no prompt. They go on the copy that is sent, and on no
message that is kept."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from mullover.models.traits import Traits, is_claude_at_a_gateway, name_of

MARK = "cache_control"
_SHARED = "mullover_shared"  # In `response_metadata`, which is sent to no provider.
_OPTIONS = ("kwargs", "model_kwargs", "extra_body")


def ending_shared_start(message: BaseMessage) -> BaseMessage:
    """`message`, as the last of those with which the prompts of all tasks start."""
    metadata = message.response_metadata | {_SHARED: True}
    return message.model_copy(update={"response_metadata": metadata})


def takes_marks(chat: Any, traits: Traits) -> bool:
    """Other providers cache by themselves. Some serve their own models through Anthropic's API."""
    chat = getattr(chat, "bound", chat)
    if traits.provider is not None:
        return is_claude_at_a_gateway(chat) and MARK not in traits.refused
    is_anthropic = str(getattr(chat, "_llm_type", "")).startswith("anthropic")
    name = getattr(chat, "model", None) or name_of(chat)
    return is_anthropic and "claude" in str(name) and MARK not in traits.refused


def with_marks(
    messages: list[BaseMessage], chat: Any, options: Mapping[str, Any], grows: bool
) -> list[BaseMessage]:
    """At most four marks, which is Anthropic's limit. None is added beside a user's own, which
    could pass that limit, or break the rule that marks which last longer come first.

    To write the cache costs more than plain input, so the last message is marked only if the
    conversation `grows` from it.
    """
    models = chat, getattr(chat, "bound", None)
    given = [getattr(model, name, None) for model in models for name in _OPTIONS]
    if _has_mark([options, given, [message.content for message in messages]]):
        return messages
    last = len(messages) - 1
    shared = [at for at, message in enumerate(messages) if _SHARED in message.response_metadata]
    # A mark finds an entry only 20 blocks back, so the previous prompt's end is marked again.
    before_replies = [at - 1 for at, message in enumerate(messages) if message.type == "ai"]
    places = {*shared[-1:], *([*before_replies[-1:], last] if grows else [last - 1])}
    places |= {0} if messages[0].type == "system" else set()
    return [_marked(message) if at in places else message for at, message in enumerate(messages)]


def _has_mark(value: Any) -> bool:
    if isinstance(value, BaseTool):
        return _has_mark(value.extras)
    if isinstance(value, Mapping):
        return MARK in value or any(map(_has_mark, value.values()))
    return isinstance(value, list | tuple) and any(map(_has_mark, value))


def _marked(message: BaseMessage) -> BaseMessage:
    """Empty text and thinking may not have a mark."""
    parts = [message.content] if isinstance(message.content, str) else message.content
    blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    for at, block in reversed(list(enumerate(blocks))):
        if block.get("type") == "text" and block["text"].strip():
            blocks[at] = block | {MARK: {"type": "ephemeral"}}
            return message.model_copy(update={"content": blocks})
    return message
