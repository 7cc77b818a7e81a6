"""Tool calls that a server left in the text, in the formats of many models."""

import pytest

from mullover import Profile, chain_of_thought, react, with_profile
from mullover.testing import scripted_model
from mullover.tools import calculator

ARGS = '{"code": "x"}'
OBJECT = f'{{"name": "execute", "arguments": {ARGS}}}'
KIMI = f"<|tool_calls_section_begin|><|tool_call_begin|>functions.execute:0<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>"  # noqa: E501
DSML = '<|DSML|function_calls>\n<|DSML|invoke name="execute">\n<|DSML|parameter name="code" string="true">%s</|DSML|parameter>\n</|DSML|invoke>\n</|DSML|function_calls>'  # noqa: E501
QWEN = (
    "<tool_call>\n<function=execute>\n<parameter=code>\n%s\n</parameter>\n</function>\n</tool_call>"
)
GLM = "<tool_call>execute\n<arg_key>code</arg_key>\n<arg_value>%s</arg_value>\n</tool_call>"
CALLS = [
    KIMI,
    f"Let me check. {KIMI}",
    (DSML % "x").replace("|", " | "),
    f"<|channel|>commentary to=functions.execute <|constrain|>json<|message|>{ARGS}<|call|>",
    f"<|start|>assistant to=functions.execute<|channel|>commentary json<|message|>{ARGS}",
    f"analysisWe need it.assistantcommentary to=functions.execute json{ARGS}",
    f"[TOOL_CALLS]execute[CALL_ID]a1[ARGS]{ARGS}",
    f"<|python_tag|>{OBJECT}<|eom_id|>",
    f"<|tool_call|>[{OBJECT}]",
    f"<tool_calls>[{OBJECT}]</tool_calls>",
    (QWEN % "x").replace("tool_call", "seed:tool_call"),
    (DSML % "x").replace("|DSML|", "").replace("function_calls", "minimax:tool_call"),
    '<|tool_call_start|>[execute(code="x")]<|tool_call_end|>',
    '<|tool_call>call:execute{code:<|"|>x<|"|>}<tool_call|>',
    "<start_function_call>call:execute{code:<escape>x<escape>}<end_function_call>",
    f"<tools>\n{OBJECT}\n</tools>",
    *((DSML % "x").replace("|", bar) for bar in ("‖", "｜｜", "│", "¦", "丨", "")),
    (DSML % "x").replace("function_calls", " calls"),
]


def run(reply, **options):
    got = []

    def execute(code: str) -> str:
        """Run code."""
        got.append(code)
        return "ok"

    model = scripted_model(reply, "Final Answer: done")
    return react(model, [execute], **options).invoke({"task": "Go"})["answer"], got


@pytest.mark.parametrize("protocol", ["native", "json", "text"])
@pytest.mark.parametrize("reply", CALLS)
def test_the_tool_runs(reply, protocol):
    assert run(reply, protocol=protocol) == ("done", ["x"])


@pytest.mark.parametrize("form", [QWEN, GLM, DSML])
@pytest.mark.parametrize("code", ["    a\n\n\tb\n", "  a ", "a = '</function>'"])
def test_a_parameter_arrives_unchanged(form, code):
    assert run(form % code) == ("done", [code])


@pytest.mark.parametrize("reply", [KIMI[:60], f"I will look.{KIMI[:60]}", CALLS[3][:-14]])
def test_unreadable_markup_is_no_answer(reply):
    assert run(reply) == ("done", [])


@pytest.mark.parametrize("reply", CALLS[:6])
def test_markup_is_no_answer_of_a_role_without_tools(reply):
    model = scripted_model(reply, "Final Answer: 4")
    assert chain_of_thought(model).invoke({"task": "Go"})["answer"] == "4"


@pytest.mark.parametrize(
    "reply",
    [
        f"Kimi writes `{KIMI}`.",
        "<tool_call> is the tag that Qwen uses.",
        "<tools><tool>hammer</tool></tools>",
        f"It writes commentary to=functions.execute json{ARGS} for a call.",
    ],
)
def test_shown_markup_is_an_answer(reply):
    assert run(reply) == (reply, [])


@pytest.mark.parametrize(
    ("after", "calls"), [("\n\nIt is ticket 7.", 1), ("\n" + OBJECT.replace('"x"', '"y"'), 2)]
)
def test_a_small_model_may_leave_out_the_tags(after, calls):
    def execute(code: str) -> str:
        """Run code."""
        return code

    model = with_profile(scripted_model(OBJECT + after, "Done."), Profile.small())
    result = react(model, [execute]).invoke({"task": "Go"})
    assert (result["answer"], result["usage"]["tool_calls"]) == ("Done.", {"execute": calls})
    assert ("ticket 7" in str(result["steps"])) == (calls == 1)


def test_a_small_model_that_repeats_a_call_as_text_has_not_answered():
    def execute(code: str) -> str:
        """Run code."""
        raise AssertionError(code)

    model = with_profile(scripted_model(lambda request: f"It is {OBJECT}"), Profile.small())
    result = react(model, [execute]).invoke({"task": "Go"})
    assert (result["status"], result["usage"]["tool_calls"]) == ("exhausted", {})


@pytest.mark.parametrize("thinks", [True, False])
def test_a_small_model_thinks_first_if_it_has_only_a_calculator(thinks, serve):
    def look_up(name: str) -> str:
        """Look a name up."""
        return name

    tools = [calculator] if thinks else [calculator, look_up]
    endpoint = serve("It is 4.")
    react(with_profile(endpoint.model(), Profile.small()), tools).invoke({"task": "2 + 2?"})
    assert ("Think first" in endpoint.requests[0].text) == thinks
