"""Writing text that came from a user, a model or a tool, so that it stays text."""

import json
import re
import sys
import unicodedata

# Controls, format characters (bidi marks among them), half surrogates and line separators.
_UNSAFE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"  # Format characters that Persian and emoji cannot do without.


def safe(text: str) -> str:
    """`text`, with whatever could steer a terminal spelt out as an escape."""

    def shown(match: re.Match[str]) -> str:
        unsafe = unicodedata.category(match[0]) in _UNSAFE and match[0] not in _JOINERS
        return match[0].encode("unicode_escape").decode() if unsafe else match[0]

    return re.sub(r"[^ -~\n\t]", shown, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(text.split())
    return safe(line if limit is None or len(line) <= limit else line[: limit - 1] + "…")


def say(text: str) -> None:
    print(safe(text), flush=True)


def tell(text: str, end: str = "\n") -> None:
    """Say something that is no part of a command's output."""
    print(safe(text), end=end, file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)  # All ASCII, so safe in any terminal.
