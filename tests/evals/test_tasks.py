import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mullover.evals.task_files.tasks import MAX_BYTES, Task, read_tasks

GSM8K = Path(__file__).parents[3] / "shared/data/gsm8k-200.jsonl"


def read(folder: Path, suffix: str, content: str | bytes) -> list[Task]:
    path = folder / f"tasks.{suffix}"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_tasks(path)


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("jsonl", '{"task": "a, b", "answer": 0}\n\n{"Input": "c", "id": [1]}\n'),
        ("json", '[{"QUESTION": "a, b", "Target": "0"}, {"task": "c", "answer": null}]'),
        ("json", '{"data": [{"task": "a, b", "answer": 0}, {"task": "c", "answer": NaN}]}'),
        ("txt", '{"task": "a, b", "answer": "1 - 1 = 0\\n#### 0"}\n{"task": "c"}'),
        ("csv", 'task,answer\r\n"a, b",0\r\nc,\r\n'),
        ("csv", 'task, answer\r"a, b", 0\rc'),
        ("csv", "My quiz, 2025\n\nid;Question ;EXPECTED;;\n1;a, b;0;;\n;;;;\n2;c;NaN;;\n"),
        ("csv", "Question\n\nquestion;answer\na, b;0\nquestion;answer\nc;\n"),
        ("csv", "sep=^\ntask^answer\na, b^0\nc^\n"),
        ("csv", '```csv\ntask,answer\n"a, b",0\nc,\n```\n'),
        ("csv", "问题\t答案\na, b\t0\nc\n"),
        ("tsv", "target\tinput\n0\ta, b\n\tc\n"),
    ],
)
def test_formats(tmp_path: Path, suffix: str, content: str) -> None:
    assert read(tmp_path, suffix, content) == [Task("a, b", "0"), Task("c", None)]


def test_no_answer_column(tmp_path: Path) -> None:
    assert read(tmp_path, "csv", "task\na; b\nc\n") == [Task("a; b", None), Task("c", None)]


@pytest.mark.parametrize("value", ["false", "0", "1.10", "1e999999", "9" * 5000], ids=len)
def test_json_answers_stay_as_written(tmp_path: Path, value: str) -> None:
    assert read(tmp_path, "json", f'{{"task": "a", "answer": {value}}}') == [Task("a", value)]


@pytest.mark.parametrize(
    ("encoding", "task"),
    [
        *[(name, "一共有几支笔？") for name in ("utf-8", "utf-8-sig", "gbk", "utf-32")],
        *[(name, "一共有几支笔？" * 20) for name in ("utf-16", "utf-16-le", "utf-16-be")],
        ("gbk", "iPhone和iPad哪个贵"),
        ("cp1252", "Qual informação?"),
        ("cp1252", "Größe für März"),
        ("cp1252", "“Café” – 5 €"),
        ("cp1252", "It’s 5°C"),
        ("cp1252", "What is 3 × 4 ÷ ½?"),
        ("cp1251", "Сколько яблок?"),
        ("cp1250", "Kolik je tři a čtyři?"),
        ("euc-kr", "사과는 몇 개입니까?"),
    ],
)
def test_encodings(tmp_path: Path, encoding: str, task: str) -> None:
    assert read(tmp_path, "csv", f"task,answer\n{task},1\n".encode(encoding)) == [Task(task, "1")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2,5", "1.250,50", "-0,125", "12,5 %"], ["2.5", "1250.50", "-0.125", "12.5 %"]),
        (["2,5", "1,250", "1.250", "2, 5"], ["2.5", "1.250", "1250", "2, 5"]),
        (["2.5", "1,250", "1.250"], ["2.5", "1,250", "1.250"]),
    ],
)
def test_decimal_commas(tmp_path: Path, cells: list[str], expected: list[str]) -> None:
    content = "task;answer\n" + "".join(f"2,5?;{cell}\n" for cell in cells)
    assert read(tmp_path, "csv", content) == [Task("2,5?", answer) for answer in expected]


@pytest.mark.parametrize(
    ("suffix", "content", "line", "cause"),
    [
        ("csv", "", 1, "no tasks"),
        ("csv", "task,answer\n", 1, "no tasks"),
        ("csv", "prompt,answer\na,1", 1, "names a task"),
        ("csv", 'task,answer\n"a\nb",1\nc,1,250\n', 4, "more cells"),
        ("csv", 'task,answer\na,1\n"b,2\nc,3\n', 3, "badly quoted"),
        ("csv", "task,answer\n,1\n", 2, "task is missing"),
        ("csv", "task,answer,answer\na,1,2\n", 2, "could be the answer"),
        ("csv", "task,answer\na,1\nanswer,task\n2,b\n", 3, "different header"),
        ("csv", "task,answer\na,#DIV/0!\n", 2, "spreadsheet error"),
        ("csv", "task,answer\na,(3)\n", 2, "negative"),
        ("csv", "task,answer\na,1\nTotal,1\n", 3, "total"),
        ("csv", "task;answer\na;1\nb;1.250\n", 3, "two ways"),
        ("tsv", "task\tanswer\na\t2,5\n", 2, "two ways"),
        ("csv", "task\na".encode("utf-16")[:-1], 2, "not valid UTF-16"),
        ("csv", "task\na\0b", 2, "NUL"),
        ("xlsx", b"PK\x03\x04", 1, "workbook"),
        ("jsonl", '{"task": "a"}\n{"task": "b"\n{"task": "c"}\n', 2, "not valid JSON"),
        ("jsonl", '{"task": "a", "question": "b"}', 1, "could be the task"),
        ("jsonl", '{"task": "a", "task": "b"}', 1, "could be the task"),
        ("jsonl", '{"task": "a", "answer": [1, 2]}', 1, "list or an object"),
        ("jsonl", '{"task": "\\ud83d"}', 1, "half a character"),
        ("json", '[\n{"task": "{", "x": {}},\n{"y": 1,\n"x": {}}]', 3, "task is missing"),
        ("json", '[{"task": "a"}, 5]', 1, "item 2"),
        ("json", '{"train": [{"task": "a"}], "test": [{"task": "b"}]}', 1, "several lists"),
        ("json", "[" * 51, 1, "nested more than 50"),
    ],
)
def test_faults(tmp_path: Path, suffix: str, content: str | bytes, line: int, cause: str) -> None:
    with pytest.raises(ValueError, match=rf"tasks\.{suffix}, line {line}: .*{cause}.*\. [A-Z]"):
        read(tmp_path, suffix, content)


def test_size_limit(tmp_path: Path) -> None:
    path = tmp_path / "tasks.csv"
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match=r"tasks\.csv: the file is larger"):
        read_tasks(path)


CELLS = st.text('ab ,;\t\n"{é笔').map(str.strip)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(CELLS.filter(bool), CELLS), min_size=1), st.sampled_from(",;\t"))
def test_what_was_written_is_read(
    tmp_path_factory: pytest.TempPathFactory, rows: list[tuple[str, str]], delimiter: str
) -> None:
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("task", "answer"), *rows])
    objects = json.dumps([{"task": task, "answer": answer} for task, answer in rows])
    tasks = [Task(task, answer or None) for task, answer in rows]
    folder = tmp_path_factory.getbasetemp()
    assert read(folder, "csv", table.getvalue()) == read(folder, "json", objects) == tasks


@pytest.mark.skipif(not GSM8K.exists(), reason="needs the GSM8K sample")
def test_gsm8k_as_published() -> None:
    tasks = read_tasks(GSM8K)
    assert len(tasks) == 200
    assert all((task.expected or "").replace(",", "").lstrip("-").isdigit() for task in tasks)
