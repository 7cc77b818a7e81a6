"""What the readers of every task format share: a row, its column names, and a fault in it."""

import unicodedata
from dataclasses import dataclass

TASK_NAMES = ("task", "question", "input", "问题", "题目")
ANSWER_NAMES = ("answer", "expected", "target", "答案")


@dataclass(frozen=True)
class Row:
    line: int
    fields: list[tuple[str, object]]
    """Pairs, as a dict would hide a name that occurs twice."""


class LineError(ValueError):
    """A fault that the user can find and fix."""

    def __init__(self, line: int, cause: str, fix: str) -> None:
        super().__init__(f"line {line}: {cause}. {fix}.")


def column_name(written: str) -> str:
    return unicodedata.normalize("NFKC", written[:100]).casefold().strip(" \t\r\n\ufeff\u200b#*:")
