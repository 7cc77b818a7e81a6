import pytest

from mullover import compare, match_judge, reflexion
from mullover.parsing.answers.matching import assess, vote_key

SHAPES = "Which shape?\nOptions:\n(A) circle\n(B) hexagon\n(C) heptagon\n(D) not a shape"
CASES = {
    "right": [
        ("The answer is C. Option B is wrong.", "C"),
        (r"\boxed{32,\! 349}", 32349),
        ("The answer is 12 apples", 12),
        ("She has 12 apples left.", 12),
        ("她还剩12个苹果。", 12),
        ("18\n\nShe sells 9 eggs at $2.", 18),
        ("She sells 9 eggs at $2.\n\n18", 18),
        ("(B) might fit, and (A) is possible. The answer is (F)", "F"),
        ("As (B) is not possible, the answer is (C).", "C"),
        (
            "Answer: C\nExplanation: one might count six sides, but that omits the short one.",
            "C",
        ),
        (r"The number of possible values is $\boxed{3}$.", 3),
        ("30°", r"30^\circ"),
        (r"$\boxed{30^{\circ}}$", "30 degrees"),
        (r"\boxed{-\dfrac{1}{2}}", -0.5),
        (r"The answer is $\dfrac{\sqrt{3}}{2}$.", r"\frac{\sqrt{3}}{2}"),
        ("B 不对，故选 AD", "AD"),
        ("故选：A、D。", "AD"),
        ("可能是 B，但 B 有六条边。故选：C", "C"),
        ("The answer is J. K. Rowling.", "J.K. Rowling"),
        ("The answer is (C) a heptagon.", "(C)"),
        ("C. heptagon", "C"),
        ("It has seven sides, so option C is correct.", "C"),
        ("The answer is C, not B.", "C"),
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
        ("The capital of France is Paris.", "Paris"),
        ("Paris is the capital of France.", "Paris"),
        ("The capital is Paris, which lies on the Seine.", "Paris"),
        ("Hamlet was written by William Shakespeare.", "William Shakespeare"),
        ("中国的首都是北京。", "北京"),
        ("The answer is } >.", "} >"),
        ("March 5th, 2024.", "2024-03-05"),
        ("The date is 12/25/2020.", "25 December 2020"),
    ],
    "ambiguous": [
        ("She ate half of the 12 apples", 12),
        ("12:12", 12),
        ("2,74", 2.74),
        ("5 in total", "5 km"),
        (r"\boxed{50}\%", 50),
        ("25%", 25),
        ("0.5 or 50%", 0.5),
        ("She has **18** left of the 20 she bought", 18),
        ("#### 1. Eggs\nShe has 18.", 18),
        ("She makes $18 a day from 9 eggs", 18),
        ("After 3 days, 12 are left.", 12),
        ("It takes 3 hours to drive 180 miles.", 3),
        ("18 (9 eggs at $2)", 18),
        ("It is 12. Ask if you need one more.", 12),
        ("**C) Heptagon**\n\n(B) has only six sides.", "C"),
        ("(B) is wrong. (C) is correct.", "C"),
        ("The total is 443 pens, packed into 17 boxes.", 443),
        ("The total is 443 pens, packed into 17 boxes.", 17),
        ("There are 443 pens, 17 of them red.", 443),
        ("She sold 48 and then 24, for a total of 72 clips.", 72),
        ("He had 9 and lost 4, leaving 5.", 5),
        ("He buys 3 packs and pays $18.", 18),
        ("The capital is **Paris**. It lies on the Seine.", "Paris"),
        (") )", ")"),
        ("The answer is not (C).", "C"),
        ("No one knows.", "no"),
        ("It is not true.", "true"),
        ("7 km/h", "7 km"),
        ("The capital is Lyon, not Paris.", "Paris"),
        ("She ate 4 of the 12 apples", 12),
        ("She has 8 left. She started with 12.", 12),
        ("I don't think the answer is 12.", 12),
        ("Maybe the answer is 12.", 12),
        ("The answer is 12. Actually, 13.", 12),
        ("The answer is 12?", 12),
        ("The answer is 13. Wait, it is 12.", 12),
        (r"\boxed{11} and \boxed{12}", 12),
        (r"\sqrt{2}", 2),
        ("2π", 2),
        ("4x", 4),
        ("2 dozen", 2),
        ("at least 12", 12),
        ("50%", 50),
        ("50", "50%"),
        ("5 degrees colder", "5 degrees warmer"),
        ("Bob has 3", "Alice has 3"),
        ("120 minutes", "2 hours"),
        (r"\sqrt{8}", r"2\sqrt{2}"),
        ("x+1*2", "(x+1)*2"),
        ("Shakespeare", "William Shakespeare"),
        ("DA", "AD"),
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
        (r"\boxed{5} miles", "5 km"),
        ("3 分钟", "3 小时"),
        ("€5", "$5"),
        ("故选 A", "AD"),
        ("故选 ABD", "AD"),
        ("She has 8 apples left.", 12),
        ("It might be 12. The answer is 13.", 12),
        ("Lyon", "Paris"),
        ("] >", "} >"),
        ("A heptagon", "A"),
        ("(B), because (C) has seven sides", "C"),
        ("5 miles", "5 m"),
        ("12 or 13", 14),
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


def test_a_percent_sign_may_be_left_out_where_a_percentage_is_asked_for():
    assert assess("50%", 50, "What percentage is left?") == "right"


@pytest.mark.parametrize(("reply", "score"), [(1, 1), (0, 0), (0.5, 0), ("unreadable", 0)])
def test_a_judge_asks_its_model_only_about_an_ambiguous_answer(serve, reply, score):
    grader = serve(lambda _: f'{{"score": "{reply}", "feedback": "It is 12."}}')
    judge = match_judge(12, grading_model=grader.model())
    assert [judge("How many?", answer).score for answer in ("12", "13")] == [1, 0]
    assert not grader.requests
    verdict = judge("How many?", "12 of the 16")
    assert verdict.score == score
    assert "12" not in verdict.feedback


def test_a_grading_model_counts_in_the_run_and_leaves_no_step(serve, invoke):
    grader = serve({"score": 1, "feedback": "As expected."})
    judge = match_judge(12, grading_model=grader.model())
    result = invoke(reflexion(serve("Final Answer: 12 of the 16").model(), judge=judge), "Count")
    assert (result["status"], result["usage"]["model_calls"]) == ("done", 2)
    assert "As expected" not in str(result["steps"])


def test_a_comparison_has_a_model_grade_only_the_ambiguous_answers(serve):
    answers = ["12", "13", "12 of 16", "4 of 12", "12 or so"]
    grades = {"12 of 16": {"score": 1}, "4 of 12": {"score": 0}}
    grader = serve(lambda r: next((v for k, v in grades.items() if k in r.text), "Hmm."))
    found = compare(
        [(answer, 12) for answer in answers],
        ["direct"],
        model=serve(lambda request: request.last).model(),
        grading_model=grader.model(),
    )
    assert [t.grade for t in found.trials] == ["correct", "wrong", "correct", "wrong", "wrong"]
    assert [trial.number for trial in found.ambiguous] == [5]
    assert grader.answered == 4  # The unreadable grade is asked for twice.
    with pytest.raises(ValueError, match="either"):
        compare(["Hi"], judge=match_judge(1), grading_model=grader.model())
