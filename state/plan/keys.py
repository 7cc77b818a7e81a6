"""Keys that a plan does not have: which may be ignored, and which would change what runs."""

import re
from collections.abc import Mapping
from typing import Any

from mullover.parsing.errors import FormatError
from mullover.parsing.references import referenced_steps

_KEYS = ("id", "description", "tool", "args", "depends_on", "after", "for_each", "when", "fresh")
_REAL_KEYS = 'a condition goes in a step\'s "when", and a loop in its "for_each"'
_SPELLINGS = (("args", "params", "arguments"), ("depends_on", "dependencies"))
# What a run adds to a step, so that a result's plan can be read again.
_OF_A_RUN = {
    "status",
    "result",
    "error",
    "started",
    "seconds",
    "input",
    "call",
    "reused",
    "held",
    "earlier",
    "items",
    "reason",
}
_HARMLESS = re.compile(
    r"title|name|label|reason(ing)?|rationale|why|thought|notes?|comments?|explanation|purpose"
    r"|goal|summary|expected_(output|result|outcome)"
)
# A condition or a loop, as a key's words with a space around each.
_CONTROL = re.compile(
    r" (if|unless|when|else|(pre)?condition(s|al)?|foreach|for each|while|until|loop|repeat"
    r"|iterate) |^ (onlyif|runif|skipif|cond|skip|for|each|map|times|with items|more) $"
)


def ignored_keys(plan: Mapping[str, Any], ids: list[str], strict: bool) -> dict[str, list[str]]:
    """Each step's unknown keys. Raises for one that may matter: if `strict`, any but a remark."""
    for key, value in plan.items():
        if _controls(key) and value is not None and key != "more":
            raise FormatError(f"a plan cannot have {key!r}: {_REAL_KEYS}")
    found = {}
    for id_, step in zip(ids, plan["steps"], strict=True):
        for key in (unknown := _unknown(step)):
            if why := _fault(key, step, strict):
                raise FormatError(
                    f"step {id_} has the unknown key {key!r}, {why}. "
                    f"A step's keys are {', '.join(_KEYS)}"
                )
        if unknown:
            found[id_] = unknown
    return found


def _unknown(step: Mapping[str, Any]) -> list[str]:
    read = set(_KEYS)
    for names in _SPELLINGS:  # Only the first spelling that has a value is read.
        value = next((step[name] for name in names if step.get(name)), None)
        read |= {name for name in names if not step.get(name) or step[name] == value}
    return [key for key, value in step.items() if key not in read and value is not None]


def _fault(key: str, step: Mapping[str, Any], strict: bool) -> str:
    if _controls(key):
        return f"but {_REAL_KEYS}"
    if strict:
        return "" if _HARMLESS.fullmatch(key.lower()) else "which would have no effect"
    if key in _OF_A_RUN and "status" in step:
        return ""
    return "whose reference would not be read" if list(referenced_steps(step[key], ())) else ""


def _controls(key: object) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(key)).lower())
    return bool(_CONTROL.search(f" {' '.join(words)} "))
