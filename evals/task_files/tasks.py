"""Task files: JSON Lines, JSON, CSV, TSV and Excel workbooks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mullover.evals.task_files.cells import named_texts
from mullover.evals.task_files.choices import Choices, answer_letters, read_choices
from mullover.evals.task_files.dates import check_serial_numbers, write_dates_plainly
from mullover.evals.task_files.json_rows import json_rows
from mullover.evals.task_files.rows import ANY_TASK_NAME, TURNS, Row, as_data, column_name
from mullover.evals.task_files.table_rows import table_rows
from mullover.evals.task_files.task_fields import answer_texts, task_text
from mullover.evals.task_files.templates import check_columns, fill, template_columns
from mullover.evals.task_files.turns import read_turns
from mullover.parsing.answers.matching import Match, assess
from mullover.parsing.errors import LineError
from mullover.parsing.text_files import decode

MAX_BYTES = 50_000_000
IGNORED = "Ignored columns"
_TITLES = "Where a row has turns, only they are sent: its task is a title, which the judge gets."

# Not "None" or "NA", which are answers to some questions.
_NO_ANSWER = re.compile(r"(?i)\s*(?:n ?/ ?a\.?|n\.a\.|<na>|not applicable)\s*")


@dataclass(frozen=True)
class Task:
    task: str
    expected: str | None
    """None where the file gives no answer, which leaves the grading to a judge."""
    alternatives: tuple[str, ...] = ()
    """Other answers that are right too."""
    options: str = field(default="", compare=False)
    """A line for each option, wherever a template put them in the task."""
    columns: dict[str, str] = field(default_factory=dict, compare=False)
    """The row's other cells, by their column."""
    turns: tuple[str, ...] = ()
    """The user's messages, which are sent in place of `task`."""
    row: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """All of its columns, as `setup`, `user` and a judge get them."""

    def is_earlier_turn(self, message: str) -> bool:
        return message in self.turns and message != self.turns[-1]

    def assess(self, answer: str) -> Match | None:
        """None if there is no expected answer."""
        accepted = (self.expected or "", *self.alternatives)
        found = {assess(answer, expected, self.options or self.task) for expected in accepted}
        best_first: tuple[Match, ...] = ("right", "ambiguous", "wrong")
        return next((match for match in best_first if match in found), None)


def expected_answer(text: str) -> str | None:
    return None if _NO_ANSWER.fullmatch(text) else text


def read_tasks(
    path: str | Path,
    *,
    template: str | None = None,
    encoding: str | None = None,
    notes: list[str] | None = None,
) -> list[Task]:
    """Every task in the file, in order. What was assumed or left out is added to `notes`.

    Raises ValueError, with the line and the fix, for a file that is broken, ambiguous or empty,
    and OSError for one that cannot be opened.
    """
    path, notes = Path(path), [] if notes is None else notes
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path}: the file is larger than {MAX_BYTES:,} bytes. Split it.")
    try:
        if data.startswith(b"PK\x03\x04"):
            # openpyxl is slow to import.
            from mullover.evals.task_files.sheet_rows import sheet_rows

            return tasks_of(sheet_rows(data, task_names(template), notes), template, notes)
        text, read_as = decode(data, encoding)
        if not (encoding or text.isascii() or read_as.lower().startswith("utf")):
            notes.append(f"The file was read as {read_as}. If that is wrong, give --encoding.")
        return tasks_of(_rows(text, path.suffix.lower(), task_names(template)), template, notes)
    except LineError as error:
        raise ValueError(f"{path}, {error}") from None


def task_names(template: str | None) -> tuple[str, ...]:
    """The columns by which a header, or a task's object, is known."""
    if template is None:
        return ANY_TASK_NAME
    return (
        *(name.partition(".")[0] for name in template_columns(template)),
        *template_columns(template),
        *ANY_TASK_NAME,
    )


def _rows(text: str, suffix: str, names: tuple[str, ...]) -> Iterable[Row]:
    # Pasted from a chat. The fence's line stays, empty, so that line numbers hold.
    if fence := re.match(r"```\w*(?=\n)", text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if not text.strip():
        return []
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*+\[?\s*+\{\s*+"', text):
        return json_rows(text, names)
    return table_rows(text, "\t" if suffix == ".tsv" else ",", names)


def tasks_of(source: Iterable[Row], template: str | None, notes: list[str]) -> list[Task]:
    if not (rows := list(source)):
        raise LineError(1, "the file holds no tasks", "Add at least one")
    write_dates_plainly(rows)
    check_serial_numbers(rows, notes)
    used: set[str] = set()
    if template is not None:
        check_columns(template, rows)
        used.update(template_columns(template))
    tasks, chosen = [], {}
    for at, row in enumerate(rows):
        choices = read_choices(row)
        answers = answer_texts(row, choices, used)
        text = task_text(row, choices, used) if template is None else fill(template, row, choices)
        if turns := read_turns(row):
            used.add(TURNS)
            notes += [_TITLES] if text and _TITLES not in notes else []
        if not (text := text or "\n\n".join(turns)):
            fix = "Give it under task, question or input, use --template, or remove the row"
            raise LineError(row.line, "the task is missing or empty", fix)
        expected = expected_answer(str(answers[0])) if answers else None
        options = ""
        # Columns a and b of a template such as "{a} + {b}" are no options.
        if choices and answers and (template is None or _offers(text, choices)):
            options, chosen[at] = choices.lines(), (row.line, choices, answers[0])
        tasks.append(Task(text, expected, tuple(answers[1:]), options, {}, turns, as_data(row)))
    for at, letter in zip(chosen, answer_letters(list(chosen.values()), notes), strict=True):
        tasks[at] = replace(tasks[at], expected=expected_answer(str(letter)))
    used |= {name.partition(".")[0] for name in used}
    filled = (name for row in rows for name, value in row.fields if value not in (None, "", []))
    own = used - set(template_columns(template) if template else ())
    for at, row in enumerate(rows):
        others = [cell for cell in row.fields if cell[0] and column_name(cell[0]) not in own]
        tasks[at] = replace(tasks[at], columns=dict(named_texts(others)))
    if ignored := [name for name in dict.fromkeys(filled) if column_name(name) not in used]:
        names = ", ".join(name or "(no name)" for name in ignored)
        notes.append(
            f"{IGNORED}: {names}. A --template can put them in the task. "
            "The results keep them, for --by."
        )
    return tasks


def _offers(text: str, choices: Choices) -> bool:
    """Whether a filled template labels the options with their letters."""
    return all(
        re.search(rf"(?i)(?<![a-z]){letter} ?[.):：、]", text) for letter in choices.letters[:2]
    )
