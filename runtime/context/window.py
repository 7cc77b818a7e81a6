"""How many tokens one prompt may have."""

import re

from mullover.runtime.model import Loaded
from mullover.runtime.node_run import NodeRun

_MARGIN = 0.95  # Our count of tokens is an estimate.
_STATED = re.compile(r"(?:context (?:length|size|window)|limit)\D{0,20}(\d{3,9})", re.I)


async def prompt_limit(run: NodeRun, model: Loaded, size: int) -> int | None:
    """The limit for a prompt of about `size`, in tokens as we estimate them; None if unknown."""
    chat, traits = model
    profile = getattr(chat, "profile", None) or {}
    silent = traits.silent_window and int(traits.silent_window * 0.8)
    window = run.settings.max_context or silent or profile.get("max_input_tokens")
    limits = [window and int(window * _MARGIN), traits.learned_limit]
    return min(filter(None, limits), default=None)


def learn_from_refusal(model: Loaded, size: int, error: Exception) -> None:
    """Afterwards, `prompt_limit` is below `size`."""
    stated = _STATED.search(str(error))
    model[1].learned_limit = int(min(int(stated[1]) if stated else size * 0.7, size) * 0.9)


def learn_from_reply(model: Loaded, size: int, input_tokens: int | None) -> None:
    """A prompt that we put at `size` was taken, and the server counted `input_tokens`."""
