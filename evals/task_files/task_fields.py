"""Which of a row's columns hold the task and its answer."""

import re

from mullover.evals.task_files.cells import cell_text, unpacked
from mullover.evals.task_files.choices import LIST_NAMES, Choices
from mullover.evals.task_files.rows import (
    ANSWER_NAMES,
    OTHER_ANSWER_NAMES,
    OTHER_TASK_NAMES,
    TASK_NAMES,
    Row,
    column_name,
)
from mullover.parsing.errors import LineError

_PASSAGE_NAMES = (
    "context",
    "passage",
    "body",
    "article",
    "paragraph",
    "story",
    "文章",
    "材料",
    "背景",
    "上下文",
    "原文",
    "段落",
)


def task_text(row: Row, choices: Choices | None, used: set[str]) -> str:
    """The passage, the question and the options. The columns that were read join `used`."""
    name = _column(row, TASK_NAMES, OTHER_TASK_NAMES)
    if name and isinstance(row.get(name), Row) and row.get(f"{name}.stem"):
        name += ".stem"
    if not name or not (question := cell_text(row.get(name), name, row.line)):
        return ""
    passages = _texts(row, _PASSAGE_NAMES)
    # Options that are one text, as in "a) 1, b) 2", go in as they stand.
    options = {} if choices else _texts(row, LIST_NAMES)
    used.update([name, *passages, *options, *(choices.columns if choices else [])])
    parts = [text for text in passages.values() if text not in question]
    return "\n\n".join([*parts, question, *([choices.lines()] if choices else options.values())])


def _texts(row: Row, names: tuple[str, ...]) -> dict[str, str]:
    values = {name: value for name in names if (value := row.get(name))}
    lists = {name: v if isinstance(v, list) else [v] for name, v in values.items()}
    return {
        name: "\n".join(cell_text(item, name, row.line) for item in items)
        for name, items in lists.items()
        if all(isinstance(item, str) for item in items)
    }


def answer_texts(row: Row, choices: Choices | None, used: set[str]) -> list[str]:
    """Every answer that is right. The column that was read joins `used`."""
    # Elsewhere a label is as likely to be a category.
    labelled = choices or isinstance(row.get("label"), bool)
    name = _column(row, ANSWER_NAMES, OTHER_ANSWER_NAMES + ("label",) * bool(labelled))
    if name is None:
        return []
    used.add(name)
    value = row.get(name)
    if isinstance(value, str) and not name.startswith("answers"):
        cell_text(value, name, row.line)
        # GSM8K gives a worked solution, with the result after #### on its last line.
        result = re.search(r"(?<!#)#### *+([^#\n]++)\Z", value.strip())
        return [result[1] if result else value if value == value.strip() else value.strip()]
    value = unpacked(value)
    if isinstance(value, list) and len(value) > 1 and not name.startswith("answers"):
        fix = "Give one text or number, or name it answers if any one of them is right"
        raise LineError(row.line, f"{name!r} is a list or an object", fix)
    others = row.get("validated_answers")
    used.add("validated_answers")
    return list(dict.fromkeys(filter(None, _accepted([value, others], name, row.line))))


def _accepted(value: object, name: str, line: int) -> list[str]:
    """The answers in a list, or in the objects that SQuAD and DROP write."""
    if isinstance(value, list):
        return [text for item in value for text in _accepted(item, name, line)]
    if isinstance(value, Row) and {key for key, _ in value.fields} & {"text", "spans", "number"}:
        spans = _accepted(value.get("spans"), name, line)
        if value.get("types"):  # Those of several annotators, in one list.
            return spans
        day = [
            _accepted(value.get(f"date.{part}"), name, line)[0] for part in ("day", "month", "year")
        ]
        whole = [", ".join(spans), " and ".join(spans), " ".join(filter(None, day))]
        return _accepted(value.get("text", "number"), name, line) + whole
    return [cell_text(value, name, line)]


def _column(row: Row, names: tuple[str, ...], others: tuple[str, ...]) -> str | None:
    """The one of `names` that has a value, or else the first of `others`."""
    found = {
        text: name
        for name, value in row.fields
        if column_name(name) in names and value not in (None, []) and (text := str(value).strip())
    }
    if len(found) > 1:
        cause = f"both {' and '.join(map(repr, found.values()))} could be the {names[0]}"
        raise LineError(row.line, cause, "Rename or remove one")
    if found:
        return column_name(*found.values())
    return next((name for name in others if row.get(name) is not None), None)
