"""Tools' images in a request. An image goes wherever the note that stands for it does."""

import re
from typing import Any

from langchain_core.language_models import BaseLLM
from langchain_core.messages import BaseMessage, HumanMessage

from mullover.models.errors import Fault
from mullover.models.traits import Traits
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.values import IMAGE_NOTE

_FEATURE = "tool_images"
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.I)
# As against a fault of one image, which says nothing about the next.
_TAKES_NONE = re.compile(
    r"not support|n't support|only supported|unknown variant|no endpoint", re.I
)


class ToolImages:
    def __init__(self, run: NodeRun, chat: Any, traits: Traits) -> None:
        self._run, self._traits = run, traits
        self._known, self._refused = run.session.images, run.session.images_refused
        self._text_only = not traits.profile.images or isinstance(chat, BaseLLM)
        self._sent: list[str] = []

    def added_to(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Few providers take an image in a tool's message, so it follows in a user's."""
        self._sent = []
        result: list[BaseMessage] = []
        blocks: list[Any] = []
        for message, following in zip(messages, [*messages[1:], None], strict=True):
            blocks += self._blocks(message) if message.type in ("human", "tool") else []
            if blocks and message.type == "human":
                own = message.content
                own = [{"type": "text", "text": own}] if isinstance(own, str) else own
                message, blocks = message.model_copy(update={"content": [*own, *blocks]}), []
            result.append(message)
            if blocks and not (following and following.type == "tool"):
                result.append(HumanMessage(blocks))
                blocks = []
        return result

    def dropped_after(self, error: Exception, fault: Fault) -> bool:
        """Whether the images may be why a request failed. If so, the next has only their notes."""
        named = _ABOUT_IMAGES.search(str(error))
        rejected = fault.kind == "final" and getattr(error, "status_code", 0) in (
            400,
            413,
            415,
            422,
        )
        if not (self._sent and (named or rejected)):
            return False
        if named and _TAKES_NONE.search(str(error)):
            self._traits.refused.add(_FEATURE)
        for note in self._sent:
            self._leave_out(note, "the server refused the request that held it")
        return True

    def _blocks(self, message: BaseMessage) -> list[dict[str, Any]]:
        blocks: list[dict[str, Any]] = []
        content = message.content
        for note in IMAGE_NOTE.findall(content if isinstance(content, str) else message.text):
            if note in self._sent:
                continue
            if note not in self._known:
                self._leave_out(note, "the image is from before this run began or resumed")
            elif self._text_only or _FEATURE in self._traits.refused:
                self._leave_out(note, "it takes no images")
            elif (id(self._traits), note) not in self._refused:
                self._sent.append(note)
                image = {"type": "image_url", "image_url": {"url": self._known[note]}}
                blocks += [{"type": "text", "text": f"From a tool, {note}:"}, image]
        return blocks

    def _leave_out(self, note: str, why: str) -> None:
        if (key := (id(self._traits), note)) not in self._refused:
            self._refused.add(key)
            self._run.note("warning", f"The model got only the note {note} for an image: {why}.")
