import pytest

from mullover import match_judge
from mullover.parsing.answers.matching import assess, vote_key

SHAPES = "Which shape?\nOptions:\n(A) circle\n(B) hexagon\n(C) heptagon\n(D) not a shape"
CASES = {
    "right": [
        ("The answer is (C) a heptagon.", "(C)"),
        ("C. heptagon", "C"),
        ("**C) Heptagon**\n\n(B) has only six sides.", "C"),
        ("It has seven sides, so option C is correct.", "C"),
        ("The answer is C, not B.", "C"),
        ("(B) is wrong. (C) is correct.", "C"),
        ("The shape is a heptagon.", "C"),
        ("(D) not a shape", "D"),
        ("(C)", "heptagon"),
        ("故选C。", "C"),
        ("答案：Ｃ、七边形", "C"),
        ("Yes, both are rivers.", "yes"),
        ("No, it is not.", "false"),
        ("The statement is true.", "yes"),
        ("是的，都是河流。", "yes"),
        ("7 kilometers", "7 km"),
        ("7公里", "7 km"),
        ("12 square metres", "12 m²"),
        ("60 miles per hour", "60 mph"),
        ("5 degrees Celsius", "5 °C"),
        ("The total is 443 pens, packed into 17 boxes.", 443),
        ("There are 443 pens, 17 of them red.", 443),
        ("She sold 48 and then 24, for a total of 72 clips.", 72),
        ("He had 9 and lost 4, leaving 5.", 5),
        ("He buys 3 packs and pays $18.", 18),
        ("The capital of France is Paris.", "Paris"),
        ("Paris is the capital of France.", "Paris"),
        ("The capital is Paris, which lies on the Seine.", "Paris"),
        ("The capital is **Paris**. It lies on the Seine.", "Paris"),
        ("Hamlet was written by William Shakespeare.", "William Shakespeare"),
        ("中国的首都是北京。", "北京"),
        ("The answer is } >.", "} >"),
        ("March 5th, 2024.", "2024-03-05"),
        ("The date is 12/25/2020.", "25 December 2020"),
    ],
    "ambiguous": [
        ("(B) or (C)", "C"),
        ("The answer is C or D.", "C"),
        ("B, C", "C"),
        ("(C) hexagon", "C"),
        ("(C) heptagon or hexagon", "C"),
        ("The answer is (C). But (B) is also possible.", "C"),
        ("(A) circle\n(B) hexagon\n(C) heptagon", "A"),
        ("A hexagon or a heptagon", "C"),
        ("Yes and no.", "yes"),
        ("Yes. Actually, no.", "yes"),
        ("Yes, maybe.", "yes"),
        ("12 or 13", 12),
        ("[1, 2)", "[1, 2]"),
        ("There are 443 pens and 17 boxes.", 17),
        ("There are 443 pens and 17 boxes.", 443),
        ("It is Paris or Lyon.", "Paris"),
        ("It may be Paris", "Paris"),
        ("Paris, Lyon, Rome", "Paris"),
        ("The capital is Paris. It is Lyon.", "Paris"),
        ("The largest city is Paris. The capital is Lyon.", "Paris"),
        ("Lyon is smaller than Paris.", "Paris"),
        ("I don't think the capital is Paris.", "Paris"),
        ("01/02/2024", "2024-02-01"),
    ],
    "wrong": [
        ("] >", "} >"),
        (") )", ")"),
        ("A heptagon", "A"),
        ("The answer is not (C).", "C"),
        ("(B), because (C) has seven sides", "C"),
        ("No one knows.", "no"),
        ("It is not true.", "true"),
        ("5 miles", "5 m"),
        ("7 km/h", "7 km"),
        ("The total is 443 pens, packed into 17 boxes.", 17),
        ("12 or 13", 14),
        ("The capital is Lyon, not Paris.", "Paris"),
    ],
}


@pytest.mark.parametrize(
    ("answer", "expected", "match"), [(*case, match) for match in CASES for case in CASES[match]]
)
def test_grades(answer, expected, match):
    assert assess(answer, expected, SHAPES) == match
    assert match_judge(expected)(SHAPES, answer).score == (match == "right")


def test_a_letter_needs_no_listed_options():
    assert assess("The answer is (C) a heptagon.", "(C)") == "right"


def test_an_option_votes_as_its_letter():
    assert vote_key("(C) a heptagon") == vote_key("The answer is C) 7 sides.") == vote_key("(C)")
    assert vote_key("(C) or (D)") != vote_key("(C)") != vote_key("(C) 5, (D) 6")


def test_brackets_vote_apart():
    assert vote_key("] >") != vote_key("} >") == vote_key("The answer is }>.")
