"""A guarded model is asked once about an argument that looks like one of its usual slips."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool

from mullover import Profile, react, with_profile
from mullover.testing import scripted_model

QUEUE = {"type": "string", "description": "The queue's id, such as 'IT-OPS'.", "default": "ALL"}
FIELDS = {
    "title": {"type": "string", "description": "For example 'Broken screen'."},
    "queue": QUEUE,
    "site": {"type": "string", "description": "In the form 'Town, Country', e.g. 'Bern, CH'."},
    "day": {"type": "string", "description": "日期，格式为“YYYY-MM-DD”"},
    "building": {"type": "string", "description": "楼名，例如“北楼一号”"},
    "language": {"type": "string", "description": "A code, such as 'fr'."},
    "file": {"type": "string", "description": "A path, such as 'logs/app.txt'."},
    "order": {"type": "string", "description": "Either 'newest' or 'none'."},
    "urgent": {"type": "boolean"},
    "copy": {"type": "object", "properties": {"queue": QUEUE}},
}


def run(*arguments, task="File a ticket.", guarded=True, **settings):
    """The arguments with which the tool ran, and the corrections."""
    ran = []
    tool = StructuredTool(
        name="ticket",
        description="Opens a ticket.",
        args_schema={"type": "object", "properties": FIELDS, "required": ["title"]},
        func=lambda **args: ran.append({k: v for k, v in args.items() if k != "title"}) or "ok",
    )
    calls = [
        AIMessage("", tool_calls=[{"name": "ticket", "args": {"title": "Jam"} | args, "id": "c"}])
        for args in arguments
    ]
    model = with_profile(scripted_model(*calls, "Filed."), Profile(guarded=guarded))
    result = react(model, [tool]).invoke({"task": task}, context=settings)
    return ran, [step["text"] for step in result["steps"] if step["kind"] == "correction"]


@pytest.mark.parametrize(
    ("slip", "said", "mended"),
    [
        ({"queue": "IT-OPS"}, "leave queue out", {}),
        ({"queue": "null"}, "leave queue out", {}),
        ({"building": "北楼一号"}, "leave building out", {}),
        ({"copy": {"queue": "IT-OPS"}}, "leave queue out", {}),
        ({"site": "Lyon"}, "'Town, Country'", {"site": "Lyon, FR"}),
        ({"day": "3月4日"}, "YYYY-MM-DD", {"day": "2027-03-04"}),
    ],
)
def test_a_doubtful_call_goes_back_once_and_the_reply_stands(slip, said, mended):
    ran, [correction] = run(slip, mended)
    assert ran == [mended] and said in correction
    assert run(slip, slip)[0] == [slip]
    assert run(slip, guarded=False) == ([slip], [])


@pytest.mark.parametrize(
    ("args", "more"),
    [
        ({"queue": "IT-OPS"}, {"task": "File it with IT ops."}),
        ({"queue": "IT-OPS"}, {"instructions": "Tickets go to IT-OPS."}),
        ({"building": "北楼一号"}, {"task": "北楼一号的打印机坏了"}),
        ({"queue": "ALL", "language": "fr", "file": "README", "order": "none", "site": ""}, {}),
        ({"order": "newest", "site": "里昂，法国"}, {}),
        ({"queue": "IT-OPS"}, {"max_steps": 1}),  # There is no turn left in which to ask.
        ({"queue": "IT-OPS"}, {"max_model_calls": 2}),
    ],
)
def test_other_calls_run_at_once(args, more):
    assert run(args, **more) == ([args], [])


def test_a_required_argument_may_equal_its_example():
    assert run({"title": "Broken screen"}) == ([{}], [])


def test_the_text_null_leaves_out_an_argument_that_is_no_text():
    assert run({"urgent": "null"}, guarded=False) == ([{}], [])


@pytest.mark.parametrize(
    ("after", "calls"),
    [("\n\nIt is ticket 7.", 1), ('\n{"name": "ticket", "arguments": {"title": "Ink"}}', 2)],
)
def test_a_bare_call_runs_and_a_made_up_result_after_it_is_no_answer(after, calls):
    def ticket(title: str) -> str:
        """Opens a ticket."""
        return title

    model = scripted_model('{"name": "ticket", "arguments": {"title": "Jam"}}' + after, "Filed.")
    result = react(model, [ticket]).invoke({"task": "File a ticket."})
    assert (result["answer"], result["usage"]["tool_calls"]) == ("Filed.", {"ticket": calls})
    assert "ticket 7" not in str(model.requests[1])
