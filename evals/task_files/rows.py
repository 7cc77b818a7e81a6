"""What the readers of every task format share: a row, its column names, and a fault in it."""

import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

TASK_NAMES = ("task", "question", "input", "问题", "题目")
ANSWER_NAMES = ("answer", "expected", "target", "答案")
# What public task sets use. These count only in a row that has none of the names above.
OTHER_TASK_NAMES = ("question.stem", "question_stem", "problem", "题干", "問題", "題目")
OTHER_ANSWER_NAMES = (
    *("answerkey", "answer_key", "answer key", "correct_answer", "correct answer", "correct"),
    *("expected_answer", "expected answer", "answers", "answers_spans", "answer_index"),
    *("正确答案", "标准答案", "参考答案", "正確答案"),
)
TURNS = "turns"
ANY_TASK_NAME = (*TASK_NAMES, *OTHER_TASK_NAMES, TURNS)
ANY_ANSWER_NAME = ANSWER_NAMES + OTHER_ANSWER_NAMES


class Integer(str):
    """A whole number of JSON, as it was written."""


class Real(str):
    """Any other number of JSON, as it was written."""


@dataclass(frozen=True)
class Row:
    line: int
    fields: list[tuple[str, object]]
    """Pairs, as a dict would hide a name that occurs twice."""

    def get(self, *names: str) -> object:
        """The first value under one of `names`. `a.b` is the field `b` of the object `a`."""
        for name in names:
            outer, _, inner = name.partition(".")
            for written, value in self.fields:
                key = column_name(written)
                if key == outer and inner and isinstance(value, Row):
                    key, value = name, value.get(inner)
                if key == name and value not in (None, "", []):
                    return value
        return None


def as_data(value: object) -> Any:
    """A row as a dict, with JSON's numbers as numbers."""
    if isinstance(value, Row):
        return {name.strip(): as_data(item) for name, item in value.fields if name}
    if isinstance(value, list):
        return [as_data(item) for item in value]
    if isinstance(value, Integer) and len(value) <= sys.int_info.default_max_str_digits:
        return int(value)
    return float(value) if isinstance(value, Real) else value


def answer_cells(rows: list[Row]) -> Iterator[tuple[Row, int, str]]:
    """Each answer that is text, with its row and its place among the row's fields."""
    for row in rows:
        for at, (name, cell) in enumerate(row.fields):
            if column_name(name) in ANY_ANSWER_NAME and isinstance(cell, str) and cell:
                yield row, at, cell


@lru_cache(maxsize=1024)
def column_name(written: str) -> str:
    return unicodedata.normalize("NFKC", written[:100]).casefold().strip(" \t\r\n\ufeff\u200b#*:")
