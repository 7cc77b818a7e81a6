"""Arguments that fit a tool's schema, but probably not its descriptions or the task.

These are a small model's usual slips. None is certain, so a doubt is a question for the model,
and no value is changed here.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from mullover.parsing.text import clip

_QUOTED = re.compile(r"""(?<!\w)(['"`])(\S.{0,60}?)\1(?!\w)|[“‘「](.{1,60}?)[”’」]""", re.A)
_EXAMPLES = re.compile(r"\b(?:e\.g|such as|examples?|like)\b|如", re.I | re.A)
_FORMAT = re.compile(r"\bform(?:at|atted)?\b|格式", re.I | re.A)
_SEPARATOR = re.compile(r"[,:/(@]|(?<=\w)-(?=\w)")
_WORD = re.compile(r"[a-z\d]{3,}|[^\W\da-z_]{2,}")
_PLACEHOLDERS = {"null", "none", "n/a", "unknown"}
_CODE = 3  # A value this short, such as "fr" or "USD", often equals an example by chance.


def doubts(args: dict[str, Any], schema: Any, said: Callable[[str], bool]) -> Iterator[str]:
    """What is odd about `args`. `said` tells whether the user or a tool has used a word."""
    for name, value in args.items():
        field = (schema.get("properties") or {}).get(name)
        if not isinstance(field, dict) or "enum" in field or field.get("default") == value:
            continue
        if isinstance(value, dict):
            yield from doubts(value, field, said)
        if not isinstance(value, str) or not value:
            continue
        described = clip(field.get("description") or "", 400)
        quoted = [found[2] or found[3] for found in _QUOTED.finditer(described)]
        copied = value in quoted and len(value) > _CODE and _EXAMPLES.search(described)
        placeholder = value.lower() in _PLACEHOLDERS and value not in quoted
        optional = name not in (schema.get("required") or ())
        if optional and (copied or placeholder):
            if not any(map(said, _WORD.findall(value.lower()))):
                yield f"{value!r} is not in the task: leave {name} out unless the task asks for it"
        elif quoted and _FORMAT.search(described) and _lacks_separator(value, quoted):
            yield f"{clip(value, 100)!r} is not in the format of {name} ({described})"


def _lacks_separator(value: str, patterns: list[str]) -> bool:
    shared = set.intersection(*(set(_SEPARATOR.findall(pattern)) for pattern in patterns))
    return not shared <= set(_SEPARATOR.findall(value.replace("，", ",")))
