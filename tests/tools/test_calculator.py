import json
import re
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mullover.tools import calculator

GSM8K = Path(__file__).parents[3] / "shared/data/gsm8k-200.jsonl"
QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=200)

RESULTS = {
    "0.1+0.2": "0.3", "10/4": "2.5", "8/2": "4", "1/3*3": "1", "2/3": "0.666666666666667",
    "1-1": "0", "-0": "0", "50*2": "100", "2^100": str(2**100), "10^20/3": "3" * 20 + ".33",
    "1/2^20": "0.00000095367431640625", "1e-80": "1e-80", "1.5e3": "1500", ".5+5.": "5.5",
    "-2^2": "-4", "2**3**2": "512", "2^-2": "0.25", "0^0": "1", "0^0.5": "0", "7//2": "3",
    "（１２＋３）×４÷５＝": "12", "3 x 4 = ?": "12", "3x4": "12", "5 − 7": "-2", "2² + 1": "5",
    "2(3+4)": "14", "[1+2]*{3}": "9", "007+1": "8", "$1,234.50 * 2": "2469",
    "1,000,000/4": "250000",
    "max(100,200)": "200", "min(3, 1, 2)": "1", "round(1,400/8)": "175", "max((1,500), 2)": "1500",
    "15%": "0.15", "200*15%": "30", "15% of 80": "12", "15% x 80": "12", "50% - 1": "-0.5",
    "1000*(1+5%)": "1050", "10% + 5%": "0.15", "50%-10%": "0.4", "200 + 10% * 200": "220",
    "1/2 of 80": "40", "7 % 3": "1", "7%3": "1", "7 % (1+2)": "1", "7 % -3": "-2", "7 mod 3": "1",
    "sqrt(16)": "4", "math.sqrt(2)": "1.4142135623731", "8^(1/3)": "2", "floor(sqrt(2)^2)": "2",
    "abs(-3)": "3", "ceil(7/2)": "4", "floor(-0.5)": "-1", "round(2.5)": "3", "round(-2.5)": "-3",
    "round(2.675, 2)": "2.68", "round(1250, -2)": "1300", "round(2*pi, 4)": "6.2832",
    "round(1000*(1+0.05/365)^3650, 2)": "1648.66",
}  # fmt: skip


@pytest.mark.parametrize(("expression", "result"), RESULTS.items())
def test_calculates(expression: str, result: str) -> None:
    assert calculator(expression) == result


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("9**9**9**9", "too large"),
        ("2^(10^100)", "too large"),
        ("0.5^99999999", "too small"),
        ("10^999*10^999", "too large"),
        ("1e999999999", "too large"),
        pytest.param("1+" * 5000 + "1", "too long", id="long"),
        pytest.param("(" * 500 + "1" + ")" * 500, "nested", id="brackets"),
        pytest.param("-" * 1500 + "1", "nested", id="signs"),
        ("1/0", "zero"),
        ("5 % 0", "zero"),
        ("0^-0.5", "zero"),
        ("sqrt(-1)", "negative"),
        ("sqrt(1, 2)", "2 arguments"),
        ("round(1, 10^9)", "places"),
        ("max(1,200, 950)", "ambiguous"),
        ("200 + 10%", r"200 \* \(1 \+ 0.1\) for 220, or 200 \+ 0.1 for 200.1"),
        ("(50 + 30) - (25％)", "for 60, or .* for 79.75"),
        ("6/2(1+2)", r"\(a / b\) \* c, or a / \(b \* c\)"),
        ("1/2pi", "ambiguous"),
        ("20%(50)", "percentage.*remainder"),
        ("15% 80", "percentage.*remainder"),
        ("10%-3", "percentage.*remainder"),
        ("max(100,200,300)", "100200300 for one number, or 100, 200, 300"),
        ("2²^3", "ambiguous"),
        ("2²3", "Unexpected '3'"),
        ("5$3", "Unexpected '3'"),
        ("$5 + €3", "currencies"),
        ("1,5 + 1", "Unexpected ','"),
        ("0,125", "Unexpected ','"),
        ("1½", "Unexpected"),
        ("0x10", "decimal"),
        ("3 4", "Unexpected '4'"),
        ("2+2=5", "Unexpected '='"),
        ("len('abc')", "Unexpected 'len'"),
        ("(1+2", "incomplete"),
        ("", "incomplete"),
    ],
)
def test_refuses(expression: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        calculator(expression)


@QUICK
@given(*[st.integers(-(10**20), 10**20)] * 3)
def test_decimals_are_exact(a: int, b: int, c: int) -> None:
    result = calculator(f"{a}e-3 * {b} - {c} / 8")
    assert Fraction(result) == Fraction(a, 1000) * b - Fraction(c, 8)


@QUICK
@given(st.lists(st.sampled_from([*"0129.,+-*/^%()e ²٣", "sqrt(", "max(", "round(", "999", "pi"])))
def test_any_text_gives_a_number_or_an_explanation(parts: list[str]) -> None:
    try:
        assert re.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d+)?", calculator("".join(parts)))
    except ValueError as error:
        assert re.fullmatch(r"[A-Za-z'].*\.", str(error))


@pytest.mark.skipif(not GSM8K.exists(), reason="needs the shared data")
def test_agrees_with_the_calculations_in_gsm8k() -> None:
    answers = "".join(json.loads(line)["answer"] for line in GSM8K.read_text("utf-8").splitlines())
    calculations = re.findall(r"<<([^=]+)=([^>]+)>>", answers)
    assert len(calculations) > 500
    for expression, result in calculations:
        assert float(calculator(expression)) == pytest.approx(float(Fraction(result)))
