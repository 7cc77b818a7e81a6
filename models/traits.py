"""What is known, and what has been learned, about one model behind one server."""

import re
from dataclasses import dataclass, field
from typing import Any

from mullover.models.profile import Profile
from mullover.models.window import Window

# Options that a call can do without, if its server refuses them.
OPTIONAL = ("stop", "temperature", "top_p")


@dataclass
class Traits:
    provider: str | None = None  # None for a model that does not speak through our client.
    retries: int = 0
    # Features that the server turned down, so that no later call asks for them.
    refused: set[str] = field(default_factory=set)
    profile: Profile = field(default_factory=Profile)
    window: Window = field(default_factory=Window)
    url: str = field(default="", repr=False)
    # The names of the server's own fields that have been sent back to it.
    sent_back: set[str] = field(default_factory=set)

    @property
    def calls_tools(self) -> bool:
        return self.profile.tool_calling and "tools" not in self.refused

    @property
    def moved_to_responses(self) -> bool:
        """Whether the server has sent us to its Responses API, and has one."""
        return "chat_completions" in self.refused and "responses" not in self.refused


def name_of(chat: Any) -> str:
    """On Azure, a model may have only its deployment's name."""
    name = getattr(chat, "model_name", None) or getattr(chat, "deployment_name", None)
    return str(name or type(chat).__name__)


def is_claude_at_a_gateway(chat: Any) -> bool:
    """By the name that OpenRouter and its like give it."""
    return "anthropic/claude" in name_of(chat)


def known_refusals(provider: str, name: str) -> set[str]:
    """What a model is known to refuse, which saves the rejected first call.

    None of it overrides a user's option: only the server's own word does that.
    """
    refused: set[str] = set()
    if re.match(r"(openai/)?(gpt-[5-9]|o\d)", name.lower()):  # OpenAI's reasoning models.
        refused |= {"pattern_stop", "max_tokens"}
    if name.startswith("gpt-5.6-luna"):
        refused.add("thinking_with_tools")
    if provider == "deepseek":
        refused |= {"json_schema", "omitting_reasoning"}
    if provider == "qwen" and not re.match(r"qwen(3\.[7-9]|[4-9])", name):
        refused.add("json_schema")
    return refused
