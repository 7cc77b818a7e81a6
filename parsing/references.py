"""`${s1}`, `${s1.field}` and `${s1[*].field}`: how a step of a plan names another's result."""

import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from typing import Any

from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import read_value, unfenced
from mullover.parsing.schemas.json_types import schema_of
from mullover.parsing.schemas.type_text import type_text
from mullover.parsing.text import as_text, clip

ITEM = "item"  # In a step with `for_each`, the element that it runs for.
SKIPPED = object()  # In place of a result: it is null, and so is each of its fields.
# `$${x}` is the text `${x}`.
_REFERENCE = re.compile(r"\$(\$?)\{([^{}$]++)\}")
_NUMBER = r"(?:\d[\d,]*+\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_COMPOUND = re.compile(rf"(?!{_NUMBER}\Z)[-−+]?[$€£¥]?{_NUMBER}(?: ?[-+*/] ?-?{_NUMBER})*+")
_ARITHMETIC = re.compile(r"(?:[\d\s.,()+\-*/^%×÷=x]|sqrt|abs|round|min|max|floor|ceil|pi|mod|of)*+")
_FORMULAS = ("expression", "expr", "formula", "equation")
_POWER = re.compile(r" *+(?:(?:\*\*|\^) *+-?(?:[\d(]|\.\d|\$\{)|[⁻⁰¹²³⁴-⁹])")


def has_reference(value: Any) -> bool:
    return isinstance(value, str) and any(not m[1] for m in _REFERENCE.finditer(value))


def literal(value: Any) -> Any:
    """What `resolve` makes `value` of, even if it has text that looks like a reference."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(literal, value))
    return _REFERENCE.sub(r"$\g<0>", value) if isinstance(value, str) else value


def is_one_reference(text: str) -> bool:
    return bool((whole := _REFERENCE.fullmatch(text)) and not whole[1])


def elements(reference: str, results: Mapping[str, Any]) -> list[Any]:
    """The list that a `for_each` refers to."""
    return _list(structured(resolve(reference, results)), reference[2:-1])


def as_template(text: str, results: Mapping[str, Any]) -> str:
    """`text` with the text of each result in place of its reference."""
    return _REFERENCE.sub(lambda m: m[0][1:] if m[1] else as_text(_look_up(m[2], results)), text)


def referenced_steps(value: Any, ids: Container[str]) -> Iterator[str]:
    return (step for _, step, _ in paths_in(value, ids))


def paths_in(value: Any, ids: Container[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each reference as it is written, with its step and the keys that follow."""
    if isinstance(value, str):
        yield from ((m[0], *_split(m[2], ids)) for m in _REFERENCE.finditer(value) if not m[1])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item, ids)


def resolve(value: Any, results: Mapping[str, Any], name: str = "") -> Any:
    """`value` with its references filled in, in one pass: a result is never searched for more."""
    if isinstance(value, dict):
        return {key: resolve(item, results, key) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, results, name) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := _REFERENCE.fullmatch(value)) and not whole[1]:
        return _look_up(whole[2], results)
    rest = _REFERENCE.sub("0", value)
    # Without a name that says so, `${a}/${b}` and `${a}-${b}` may be a path and an id.
    formula = (
        name in _FORMULAS and bool(re.search(r"[-+*/^%×÷(]|\b(?:x|mod|of)\b", rest))
    ) or bool(
        _ARITHMETIC.fullmatch(rest)
        and re.search(r"[\d)] ?(?:\*\*?|[\^×÷]| /) ?[\d(]|\A[1-9]\d?/0\Z", rest)
    )

    def filled(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        text = as_text(_look_up(match[2], results))
        grouped = _COMPOUND.fullmatch(text.strip()) and _is_operand(match, formula)
        return f"({text.strip()})" if grouped else text

    return _REFERENCE.sub(filled, value)


def _is_operand(match: re.Match[str], formula: bool) -> bool:
    """Whether a result such as -7 or 1/3 needs brackets here, to stay one number."""
    before, after = match.string[max(0, match.start() - 3) : match.start()], match.end()
    if re.search(r"""(?:\de|[."'])\Z""", before) or match.string.startswith((".", "'", '"'), after):
        return False  # Part of a number, or of a string.
    bold = before.endswith("**") and match.string.startswith("**", after)
    return formula or (bool(_POWER.match(match.string, after)) and not bold)


def _split(reference: str, ids: Container[str]) -> tuple[str, list[str]]:
    parts = re.sub(r"\[(-?\d+|\*)\]", r".\1", reference.strip()).split(".")
    # An id such as 1.2 has dots of its own.
    length = next((n for n in (3, 2) if ".".join(parts[:n]) in ids), 1)
    return ".".join(parts[:length]), parts[length:]


def _look_up(reference: str, results: Mapping[str, Any]) -> Any:
    """As in JSONPath, a reference with `[*]` gives one flat list, however many it has."""
    step, path = _split(reference, results)
    if results[step] is SKIPPED:
        return None
    values, many = [results[step]], False
    for key in path:
        found = list(map(structured, values))
        if key == "*" and not any(isinstance(each, dict) and key in each for each in found):
            values, many = [x for each in found for x in _list(each, reference)], True
        else:
            values = [_field(each, key, reference) for each in found]
    return values if many else values[0]


def structured(value: Any) -> Any:
    """JSON that came as text, as from an agent, is read."""
    if isinstance(value, str) and (text := unfenced(value).lstrip()).startswith(("{", "[")):
        with suppress(FormatError):
            return read_value(text)
    return value


def _list(value: Any, reference: str) -> list[Any]:
    if not isinstance(value, list):
        raise FormatError(f"${{{reference}}} needs a list, but found {_shape(value)}")
    return value


def _field(value: Any, key: str, reference: str) -> Any:
    index = int(key) if re.fullmatch(r"-?\d{1,9}", key) else None
    if isinstance(value, dict) and key in value:
        return value[key]
    if isinstance(value, list) and index is not None and -len(value) <= index < len(value):
        return value[index]
    raise FormatError(f"${{{reference}}} does not exist: there is no {key!r} in {_shape(value)}")


def _shape(value: Any) -> str:
    """The keys and types of a list or object, which a part of its text might not show."""
    shape = clip(type_text(schema_of(value)), 1500)
    if isinstance(value, list):
        return f"{shape} of length {len(value)}"
    return shape if isinstance(value, dict | None) else f"the {shape} {clip(repr(value), 300)}"
