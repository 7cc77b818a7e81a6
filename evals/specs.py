"""A pattern's spec: `[LABEL=]PART[,key=value...]`, where a part is `NAME[:key=value...]`, or
`vote(PART, ...)` or `cascade(PART, ...)` with the same endings."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mullover.evals.setting_values import read_pairs
from mullover.graphs.catalog import BUILDERS
from mullover.state.settings import DEFAULTS

COMBINERS = ("vote", "cascade")
MAX_DEPTH, MAX_PARTS, MAX_LENGTH = 4, 32, 20_000

_NEXT_KEY = re.compile(r",(?=\s*[\w-]+\s*=)")  # Any other comma is part of a value.
_KEY = re.compile(r"\s*+[:,]\s*+([\w-]++)\s*+=\s*+")
_CALL = re.compile(r"\s*+\w++\s*+\(")
_NAME = re.compile(r"(?:(?!:\s*+[\w-]++\s*+=)[^,()])*+")
_FORM = "Write a part as NAME[:key=value...], vote(PART, ...) or cascade(PART, ...)"


@dataclass(frozen=True)
class Part:
    name: str
    values: dict[str, str] = field(default_factory=dict)
    parts: tuple["Part", ...] = ()

    def inner(self) -> Iterator["Part"]:
        for part in self.parts:
            yield part
            yield from part.inner()

    def __str__(self) -> str:
        parts = f"({', '.join(map(str, self.parts))})" if self.parts else ""
        return self.name + parts + "".join(f":{k}={_written(v)}" for k, v in self.values.items())


def read_labelled(spec: str) -> tuple[str, Part]:
    """The label, which is empty if there is none, and the pattern."""
    head = _NEXT_KEY.split(spec := spec.strip(), 1)[0]
    label, _, name = head.rpartition("=")
    if name.strip() not in BUILDERS:  # Before a plain name, a label may hold anything.
        first, equals, rest = spec.partition("=")
        labelled = equals and first.count("(") == first.count(")") and not _ends_in_key(first)
        if _is_compound(rest if labelled else spec):
            return (first.strip(), read_spec(rest)) if labelled else ("", read_spec(spec))
    return label.strip(), _plain(spec[len(head) - len(name) :])


def read_spec(spec: str) -> Part:
    if not _is_compound(spec):
        return _plain(spec)
    if len(spec) > MAX_LENGTH:
        raise ValueError(f"A spec has at most {MAX_LENGTH:,} characters.")
    reader = _Reader(spec.strip())
    part = reader.part(0)
    if reader.rest():
        raise reader.fault("the end, or :key=value")
    return part


def _plain(spec: str) -> Part:
    name, *pairs = _NEXT_KEY.split(spec.strip())
    if "," in name and ":" not in name:
        raise ValueError("Write it as [LABEL=]PATTERN[,key=value...].")
    return _checked(Part(name.strip(), read_pairs(pairs)))


def _is_compound(spec: str) -> bool:
    name, colon, _ = spec.partition(":")
    if name.strip() in BUILDERS:
        return bool(colon and _KEY.match(spec, len(name)))
    call = _CALL.match(spec)  # Unless it starts a path, as in `copy (2)/own.py:graph`.
    return bool(call and not re.match(r"[^(),=:]*+\)[^(),=:]*\.py:", spec[call.end() :]))


def _ends_in_key(text: str) -> bool:
    before, key = re.sub(r"[\w\s-]", "", text)[-2:], re.split("[:,]", text)[-1].strip()
    known = key.replace("-", "_") in (*DEFAULTS, "judge", "learned")
    return before in ("):", "),") or (known and before.endswith((":", ",")))


def _checked(part: Part) -> Part:
    if part.name in COMBINERS and not part.parts:
        raise ValueError(f"{part.name} needs its parts, as in {part.name}(cot, program).")
    return part


def _written(value: str) -> str:
    return value if re.fullmatch(r"[\w.:/-]+", value) else json.dumps(value, ensure_ascii=False)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at, self._count = text, 0, 0

    def rest(self) -> str:
        return self._text[self._at :].strip()

    def fault(self, wanted: str) -> ValueError:
        where = f"at {self.rest()[:30]!r}" if self.rest() else "at the end"
        return ValueError(f"Expected {wanted} {where}. {_FORM}.")

    def part(self, depth: int) -> Part:
        self._count += 1
        if depth > MAX_DEPTH or self._count > MAX_PARTS:
            raise ValueError(f"A spec has at most {MAX_PARTS} parts, nested {MAX_DEPTH} deep.")
        found = _NAME.match(self._text, self._at)
        if not (found and found[0].strip()):
            raise self.fault("a pattern")
        part, self._at = Part(found[0].strip()), found.end()
        if self._take("("):
            if part.name not in COMBINERS:
                raise ValueError(f"Only vote and cascade have parts, and {part.name!r} has none.")
            parts = [self.part(depth + 1)]
            while self._take(","):
                parts.append(self.part(depth + 1))
            if not self._take(")"):
                raise self.fault("a comma or a closing bracket")
            part = replace(part, parts=tuple(parts))
        pairs = []
        while key := _KEY.match(self._text, self._at):
            self._at = key.end()
            pairs.append(f"{key[1]}={self._value(nested=depth > 0)}")
        return _checked(replace(part, values=read_pairs(pairs)))

    def _take(self, sign: str) -> bool:
        if found := self.rest().startswith(sign):
            self._at = self._text.index(sign, self._at) + 1
        return found

    def _value(self, *, nested: bool) -> str:
        text, start = self._text, self._at
        if text.startswith(('"', "{", "["), start):
            try:
                value, self._at = json.JSONDecoder().raw_decode(text, start)
            except (ValueError, RecursionError):
                raise self.fault("valid JSON") from None
            return value if isinstance(value, str) else text[start : self._at]
        ends = r"[:,]\s*+[\w-]++\s*+=|\Z" + ("|[,()]" if nested else "")
        self._at = next(re.compile(ends).finditer(text, start)).start()
        return text[start : self._at]
