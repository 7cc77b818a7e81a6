"""The options of a multiple-choice task, and which of them its answer means."""

import re
from dataclasses import dataclass
from string import ascii_uppercase

from mullover.evals.task_files.cells import cell_text, unpacked
from mullover.evals.task_files.rows import Integer, Row, column_name
from mullover.parsing.errors import LineError

LIST_NAMES = ("options", "choices", "question.choices", "endings", "选项", "選項")

_COLUMN = re.compile(
    r"(?:(?:option|choice|answer|选项|選項)[ _]?)?([a-j])(?:选项)?|(?:option|choice|选项)[ _]?(\d)"
)
_LABEL = re.compile(r"(?:option |选项)?\(?([a-z])[.)]?")


@dataclass(frozen=True)
class Choices:
    columns: list[str]
    texts: dict[str, str]
    """By the label that the file gives, in lower case, or else by letter."""
    typed: bool = False
    """Whether the options are JSON strings, so that a JSON number cannot be one of them."""

    @property
    def letters(self) -> list[str]:
        lettered = all(re.fullmatch("[a-z]", label) for label in self.texts)
        return [label.upper() for label in self.texts] if lettered else [*ascii_uppercase]

    def lines(self) -> str:
        pairs = zip(self.letters, self.texts.values(), strict=False)
        return "\n".join(f"({letter}) {text}" for letter, text in pairs)

    def readings(self, answer: str) -> dict[str, str]:
        """The letter that `answer` stands for, by each way to read it."""
        key, labels, texts = column_name(answer), list(self.texts), list(self.texts.values())
        key = key.removesuffix(".0")  # How pandas writes an index in a column with gaps.
        label = found[1] if (found := _LABEL.fullmatch(key)) else key
        places = {"a label": labels.index(label)} if label in labels else {}
        if re.fullmatch(r"[0-9]{1,2}", key) and not places:
            places = {"an index from 0": int(key), "an index from 1": int(key) - 1}
        if not (self.typed and isinstance(answer, Integer)):
            folded = [text.casefold() for text in texts]
            if answer in texts or answer.casefold() in folded:
                at = texts.index(answer) if answer in texts else folded.index(answer.casefold())
                places["an option's text"] = at
        return {way: self.letters[at] for way, at in places.items() if 0 <= at < len(texts)}


def read_choices(row: Row) -> Choices | None:
    """From columns such as A to D, or from one list or object."""
    name = next((name for name in LIST_NAMES if row.get(name)), None)
    if name:
        columns, pairs = [name], _pairs(unpacked(row.get(name)))
    else:
        found = [(_COLUMN.fullmatch(column_name(key)), value) for key, value in row.fields]
        columns = [match[0] for match, _ in found if match]
        pairs = sorted(((m[1] or m[2], value) for m, value in found if m), key=lambda p: p[0])
        if [label for label, _ in pairs[:2]] not in (["a", "b"], ["0", "1"], ["1", "2"]):
            return None
    if len(pairs) > len(ascii_uppercase):
        raise LineError(row.line, "there are more than 26 options", "Put them in the task's text")
    texts = {column_name(k): cell_text(v, name or k, row.line) for k, v in pairs}
    if len(texts) < len(pairs):
        raise LineError(row.line, "two options have the same label", "Rename or remove one")
    if all(re.match(rf"(?i)\(?{re.escape(k)} ?[.):、．]", text) for k, text in texts.items()):
        texts = {
            k: re.split(r"[.):、．]", text, maxsplit=1)[1].strip() for k, text in texts.items()
        }
    texts = {label: text for label, text in texts.items() if text}
    typed = not any(isinstance(value, Integer) for _, value in pairs)
    return Choices(columns, texts, typed) if texts else None


def _pairs(value: object) -> list[tuple[str, object]]:
    labels: object = None
    if isinstance(value, Row):
        if not isinstance(value.get("text"), list):
            return value.fields
        labels, value = value.get("label"), value.get("text")
    if not isinstance(value, list):
        return []
    if all(isinstance(item, Row) and item.get("text") for item in value):
        labels, value = [item.get("label") for item in value], [item.get("text") for item in value]
    if not (isinstance(labels, list) and len(labels) == len(value) and all(labels)):
        labels = [chr(ord("a") + at) for at in range(len(value))]
    return list(zip(map(str, labels), value, strict=True))


def answer_letters(answers: list[tuple[int, Choices, str]], notes: list[str]) -> list[str]:
    """The letter for each line's answer. The whole file decides what a digit means.

    An answer that is none of the options, such as "AC", stays as it is.
    """
    readings = [choices.readings(answer) for _, choices, answer in answers]
    numeric = [
        (line, answer, ways)
        for (line, _, answer), ways in zip(answers, readings, strict=True)
        if ways and "a label" not in ways
    ]
    fitting = ["an option's text", "an index from 0", "an index from 1"]
    fitting = [way for way in fitting if all(way in ways for *_, ways in numeric)]
    if fitting == ["an index from 0", "an index from 1"]:
        notes.append("Answers were read as indexes from 0, so 1 is (B). If not, write letters.")
        fitting.pop()
    for line, answer, ways in numeric:
        if len({ways[way] for way in fitting or ways}) > 1:
            cause = f"the answer {answer!r} may be {' or '.join(fitting or ways)}"
            raise LineError(line, cause, "Write the option's letter")
    # Where the options are themselves letters, the answers may all be their texts.
    by_text = not all("a label" in ways for ways in readings) and "an option's text" in fitting
    order = (
        [*fitting, "a label"]
        if by_text and all(fitting[0] in w for w in readings)
        else ["a label", *fitting]
    )
    return [
        next((ways[way] for way in [*order, *ways] if way in ways), answer)
        for (*_, answer), ways in zip(answers, readings, strict=True)
    ]
