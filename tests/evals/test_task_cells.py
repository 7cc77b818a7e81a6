"""Dates, number formats and hidden sheets."""

from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from mullover.evals.task_files.tasks import read_tasks


def workbook(tmp_path, value, number_format="General", states=("visible",)):
    book = openpyxl.Workbook()
    for state in states:
        sheet = book.create_sheet(state)
        sheet.append(["task", "answer"])
        sheet.append([state, value])
        sheet["B2"].number_format, sheet.sheet_state = number_format, state
    book.save(path := tmp_path / "tasks.xlsx")
    return path


def table(tmp_path, *answers, task="Q"):
    (path := tmp_path / "tasks.csv").write_text(
        "task,answer\n" + "".join(f"{task},{answer}\n" for answer in answers)
    )
    return path


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (time(14, 30), "h:mm", "14:30"),
        (time(9, 5), "hh:mm:ss", "09:05:00"),
        (time(14, 30), "[$-409]h:mm\\ AM/PM;@", "2:30 PM"),
        (time(0, 2, 30, 500_000), "mm:ss.0", "02:30.5"),
        (timedelta(hours=26), "[h]:mm", "26:00"),
        (date(2024, 3, 5), "dd.mm.yyyy", "2024-03-05"),
        (0.1 + 0.2, "0.00", "0.3"),
        (1250.5, '#,##0.00 "kg"', "1250.5"),
        (0.125, "0.0%_);[Red](0.0%)", "12.5%"),
        (15, "0\\%", "15%"),
        (15, '0"%"', "15%"),
        (1 / 3, "# ?/?", "1/3"),
        (501, "00000", "00501"),
        (12345.6, "0.00E+00", "12345.6"),
    ],
)
def test_formats(tmp_path, value, number_format, expected):
    assert read_tasks(workbook(tmp_path, value, number_format))[0].expected == expected


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [(2 / 3, "0.00", "0.67"), (0.125, "0%", "13%"), (datetime(2024, 1, 2), "d-mmm", "no year")],
)
def test_an_answer_that_shows_as_another_is_refused(tmp_path, value, number_format, shown):
    with pytest.raises(ValueError, match=f"line 2: .* shows {shown}"):
        read_tasks(workbook(tmp_path, value, number_format))


def test_hidden_sheets_are_named_and_not_read(tmp_path):
    notes, states = [], ("hidden", "veryHidden", "visible")
    assert read_tasks(workbook(tmp_path, 1, states=states), notes=notes)[0].task == "visible"
    assert "hidden (hidden), veryHidden (hidden)" in notes[0]
    with pytest.raises(ValueError, match="Unhide"):
        read_tasks(workbook(tmp_path, 1, states=["hidden"]))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["05.03.2024", "25.12.2024"], ["2024-03-05", "2024-12-25"]),
        (["05.03.2024", "12.25.2024"], ["2024-05-03", "2024-12-25"]),
        (["5.5.2024", "1.2.3", "31.31.2024"], ["2024-05-05", "1.2.3", "31.31.2024"]),
    ],
)
def test_the_file_says_which_part_is_the_day(tmp_path, written, meant):
    assert [task.expected for task in read_tasks(table(tmp_path, *written))] == meant


@pytest.mark.parametrize("others", [[], ["25.12.2024", "12.25.2024"]])
def test_a_date_with_two_readings_is_refused(tmp_path, others):
    with pytest.raises(ValueError, match=r"line 2: .* 2024-03-05 or 2024-05-03"):
        read_tasks(table(tmp_path, "05.03.2024", *others))


def test_serial_numbers(tmp_path):
    with pytest.raises(ValueError, match="serial number for the date 2024-03-05"):
        read_tasks(table(tmp_path, 45356, task="What date follows 4 March 2024?"))
    for answers, told in [([45356], 1), ([45356, "2024-01-01"], 1), ([45356, 7], 0)]:
        notes = []
        assert read_tasks(table(tmp_path, *answers), notes=notes)[0].expected == "45356"
        assert len(notes) == told
