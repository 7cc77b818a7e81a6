import json
from datetime import date

import openpyxl
import pytest

from mullover import compare
from mullover.evals.task_files.tasks import Task, read_tasks

CHOICE = Task("Q?\n\n(A) x\n(B) y\n(C) z", "B")
LABELLED = [{"label": label, "text": text} for label, text in zip("ABC", "xyz", strict=True)]
XYZ = ["x", "y", "z"]


def read(folder, content, **options):
    path = folder / "tasks.txt"
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return read_tasks(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        {"question": "Q?", "choices": XYZ, "answer": 1},
        {"question": "Q?", "choices": XYZ, "answer": 1.0},
        {"question": "Q?", "options": XYZ, "answer": "y"},
        {"question": "Q?", "options": ["A)x", "B)y", "C)z"], "correct": "B"},
        {"question": "Q?", "options": dict(zip("ABC", XYZ, strict=True)), "answer": "(b)"},
        {"question": "Q?", "choices": {"text": XYZ, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"question": {"stem": "Q?", "choices": LABELLED}, "answerKey": "B"},
        ",Question,A,B,C,D,Answer\n0,Q?,x,y,z,,B\n",
        "期末考试\n\n题目;选项A;选项B;选项C;正确答案\nQ?;x;y;z;Ｂ\n",
        "question,option1,option2,option3,answer\nQ?,x,y,z,2\n",
        "question,choices,answer\nQ?,['x' 'y' 'z'],1\n",
        "question,choices,answerKey\nQ?,\"{'text': array(['x', 'y', 'z'], dtype=object)}\",B\n",
        "Q?,x,y,z,,B\n",
    ],
)
def test_options(tmp_path, content):
    assert read(tmp_path, content) == [CHOICE]


def test_the_whole_file_says_what_a_digit_means(tmp_path):
    def answers(*rows):
        return [t.expected for t in read(tmp_path, "task,A,B,C,answer\n" + "\n".join(rows))]

    assert answers("Q,x,y,z,1", "Q,x,y,z,3") == ["A", "C"]
    assert answers("Q,2,1,7,1", "Q,4,5,6,6") == ["B", "C"]
    assert answers("Q,1,7,8,1", "Q,4,5,6,0") == ["B", "A"]
    with pytest.raises(ValueError, match=r"line 2: .*text or an index"):
        answers("Q,1,7,8,1")
    assert read(tmp_path, {"task": "Q", "choices": ["1", "7"], "answer": 0})[0].expected == "A"


SPANS = [{"question": "Q?", "answers": [{"text": "7"}, {"text": "7"}]}]
PAIRS = [{"question": "Q?", "answer": {"number": "7", "date": {"day": ""}, "spans": []}}]


@pytest.mark.parametrize(
    "content",
    [
        [{"Body": "P.", "Question": "Q?", "Answer": 7}],
        {"context": "P.", "question": "Q?", "answers": {"text": ["7"], "answer_start": [0]}},
        {"data": [{"title": "T", "paragraphs": [{"context": "P.", "qas": SPANS}]}]},
        {"nfl_1": {"passage": "P.", "qa_pairs": PAIRS}},
        {"passage": "P.", "question": "Q?", "answers_spans": {"spans": ["7"], "types": ["number"]}},
        "材料,问题,答案\nP.,Q?,7\n",
    ],
)
def test_passages(tmp_path, content):
    assert read(tmp_path, content) == [Task("P.\n\nQ?", "7")]


def test_a_template_takes_cells_as_text(tmp_path):
    notes, table = [], "Sums\nLeft;b;Id;answer\n{b} \\1;{0.x};9;1\n"
    tasks = read(tmp_path, table, template="{left} {{and}} {B}", notes=notes)
    assert tasks == [Task("{b} \\1 {and} {0.x}", "1")]
    assert notes[0].startswith("Ignored columns: Id.")
    with pytest.raises(ValueError, match=r"'left.__class__', but the columns are Left, b"):
        read(tmp_path, table, template="{left.__class__}")


def test_an_encoding_can_be_named(tmp_path):
    (path := tmp_path / "tasks.csv").write_bytes("task\nGröße".encode("cp850"))
    assert read_tasks(path, encoding="cp850") == [Task("Größe", None)]
    for encoding, cause in [("utf-8", "line 2: .*not valid UTF-8"), ("nope", "no text encoding")]:
        with pytest.raises(ValueError, match=cause):
            read_tasks(path, encoding=encoding)


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "tasks.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Quiz")
    values = [7, 0.1 + 0.2, date(2024, 3, 5), True, "N/A"]
    for row in [["Title"], [], ["Question", "Answer"], *(["a\nb", value] for value in values)]:
        sheet.append(row)
    book.save(path)
    assert read_tasks(path) == [Task("a\nb", v) for v in ("7", "0.3", "2024-03-05", "true", None)]
    sheet.append(["c", "=1+1"])
    book.save(path)
    with pytest.raises(ValueError, match="line 9: the formula in B9 has no saved value"):
        read_tasks(path)


def test_a_comparison_lists_ambiguous_answers_and_ignored_columns(serve):
    answers = [["Rome", "Paris or Lyon"], ["Paris"], ["Rome"], ["n/a"]]
    tasks = [{"id": 1, "country": "France", "answers": answer} for answer in answers]
    model = serve(lambda request: "Paris or Lyon").model()
    found = compare(tasks, ["direct"], model=model, template="The capital of {country}?")
    figures = found.to_dict()["patterns"]["direct"]
    assert [figures[key] for key in ("correct", "wrong", "ambiguous", "ungraded")] == [1, 2, 1, 1]
    assert [trial.number for trial in found.ambiguous] == [2]
    assert [run["ambiguous"] for run in found.to_dict()["runs"]] == [False, True, False, False]
    assert "Check task 2." in repr(found)
    assert "Ignored columns: id." in repr(found)
