import pytest

from harness.endpoint import Reply
from mullover import chain_of_thought


@pytest.mark.parametrize(
    "reply",
    [
        "1. Half is 13.\n2. Twice that.\nFinal Answer: 26",
        "Step 1: Half is 13.\nStep 2: Twice that.\n\n**Answer:** 26",
        "<think>27?</think>1、Half is 13.\n2、Twice that.\n最终答案：26",
        {"steps": ["Half is 13.", "Twice that."], "answer": 26},
    ],
)
def test_reasoning_stays_out_of_the_answer(reply, serve):
    result = chain_of_thought(serve(reply).model()).invoke({"task": "Age?"})
    assert result["answer"] == "26"
    reasoning = ["27?"] if "27?" in str(reply) else []
    assert [step["text"] for step in result["steps"]] == [*reasoning, "Half is 13.", "Twice that."]


def test_the_vote_joins_forms_of_one_answer(serve, invoke):
    endpoint = serve(*[f"Final Answer: {text}" for text in ("27", "27", "26", "26.0", "26 years")])
    result = invoke(chain_of_thought(endpoint.model()), "Age?", samples=5, max_concurrency=1)
    assert (result["answer"], result["steps"][-1]["data"]["agreement"]) == ("26", 0.6)


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"content": "Final Answer: 2"}, "length"),
        "1. The answer is unclear.\n2. Then",
        "",
        {"steps": ["Add"]},
        Reply({"content": "2"}, "abort"),
    ],
)
def test_an_unfinished_chain_is_no_answer(reply, serve):
    result = chain_of_thought(serve(reply).model()).invoke({"task": "Age?"})
    assert (result["status"], result["answer"]) == ("exhausted", "")


def test_a_template_takes_the_task_as_text(serve):
    endpoint = serve("26")
    chain_of_thought(endpoint.model(), template="Work backwards {x}: {task}").invoke(
        {"task": "{task}?"}
    )
    chain_of_thought(endpoint.model(), template="Work backwards.").invoke({"task": "Age?"})
    assert endpoint.requests[0].last == "Work backwards {x}: {task}?"
    assert "Work backwards." in endpoint.requests[1].system
