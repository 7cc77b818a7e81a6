"""Worked examples, which a prompt shows in its own format."""

from collections.abc import Iterable, Mapping
from typing import Any

# Text, shown as it is; or {"task", "steps": [{"thought"?, "tool"?, "args"?, "observation"?}],
# "answer"}.
Example = str | Mapping[str, Any]


def checked_examples(examples: Iterable[Example]) -> list[Example]:
    found: list[Example] = [examples] if isinstance(examples, str) else list(examples)
    for example in found:
        if not isinstance(example, str) and not (
            isinstance(example, Mapping) and {"task", "answer"} <= example.keys()
        ):
            raise ValueError(f'An example is text, or a dict with "task" and "answer": {example!r}')
    return found


def steps_of(example: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [{"thought": s} if isinstance(s, str) else s for s in example.get("steps", ())]
