"""The parts of a message that are not text: images, files and audio."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

Block = dict[str, Any]


def attachments_of(message: BaseMessage) -> list[Block]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]


def content_of(text: str, attachments: Sequence[Block]) -> str | list[str | Block]:
    if not attachments:
        return text
    return [{"type": "text", "text": text}, *attachments] if text else [*attachments]


def with_text(message: BaseMessage, text: str) -> BaseMessage:
    """`message` with other text, and the same attachments."""
    return message.model_copy(update={"content": content_of(text, attachments_of(message))})
