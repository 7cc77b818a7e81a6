"""Awkward replies. Those in data/replies.jsonl are model-written and model-labelled."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.endpoint import Endpoint, Reply
from mullover import react
from tests.shared_data import shared

LINES = (Path(__file__).parents[2] / "data" / "replies.jsonl").read_text(encoding="utf-8")
CASES = [json.loads(line) for line in LINES.splitlines()]
FINISH = "Final Answer: finished"
OSLO = {"calls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}
BIKES = {"calls": [{"name": "book", "args": {"item": "bike", "count": 2}}]}
RETRY = {"retry": True}
TAGGED = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
BARE = '{"name": "get_weather", "arguments": {"city": "Oslo"}}'
# JSON from a model with native calls may or may not be meant to run, so the model is asked.
ASKED = ("leaked-call-2", "looks-like-call-3")
CASES = [case | {"expect": RETRY} if case["id"] in ASKED else case for case in CASES]
ACTION = 'Action: get_weather\nAction Input: {"city": "Oslo"}'


def raw(name, arguments, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


def search(query):
    return {"calls": [{"name": "search", "args": {"query": query}}]}


# An expectation of None means that the whole reply is the answer.
MORE = [
    ("text", "### Action:\nget_weather\n### Action Input:\n{'city': 'Oslo'}", OSLO),
    ("text", "- **Action**: **get_weather**\n- **Action Input**: `Oslo`", OSLO),
    ("text", "**Action: get_weather**\n**Action Input: Oslo**", OSLO),
    ("text", 'Action: get_weather\r\nAction Input: {"city": "Oslo"}\r\n', OSLO),
    ("text", 'Action: get_weather Action Input: {"city": "Oslo"}', OSLO),
    ("text", 'Action: get_weather {"city": "Oslo"}', OSLO),
    ("text", "Action: [get_weather]\nAction Input: Oslo", OSLO),
    ("text", "Thought: I must look. Action: get_weather\nAction Input: Oslo", OSLO),
    ("text", 'Action:\n```json\n{"action": "get_weather", "action_input": "Oslo"}\n```', OSLO),
    ("text", "【行动】：get_weather\n【行动输入】：{“city”：“Oslo”}\n观察：晴", OSLO),
    ("text", "Action: get_weather\nAction Input: Oslo\nObservation", OSLO),
    ("text", 'Action: get_weather\nAction Input: {"city": "Oslo"} and then I will answer', OSLO),
    ("text", f"Thought: I should check.\n```\n{ACTION}\n```", OSLO),
    ("text", "Action: book('bike', count='2')", BIKES),
    ("text", 'Action: book\nAction Input: item="bike", count=2.0', BIKES),
    ("text", 'Action: book[{item: "bike", count: 2}]', BIKES),
    ("text", "Action: search\nAction Input: 3.10", search("3.10")),
    ("text", "Action: search\nAction Input: 'tis the season", search("'tis the season")),
    ("text", 'Action: search\nAction Input: {"query": "a\nAction: now"}', search("a\nAction: now")),
    ("text", 'Action: search\nAction Input: {"query": "a </think> b"}', search("a </think> b")),
    ("text", "Action: search[list[int] syntax]", search("list[int] syntax")),
    ("text", f"{ACTION}\nFinal Answer: sunny", OSLO),
    ("text", f"{ACTION}\nAction: book\nAction Input: {{'item': 'bike', 'count': 2}}", {"calls": OSLO["calls"] + BIKES["calls"]}),
    ("text", "Thought: Easy. Final Answer: 4", {"answer": "4", "not": "Easy"}),
    ("text", "**Final Answer: four**", {"answer": "four", "not": "*"}),
    ("text", "Action: Final Answer\nAction Input: four", {"answer": "four", "not": "Input"}),
    ("text", "Action: N/A (no tool needed)\nFinal Answer: four", {"answer": "four", "not": "N/A"}),
    ("text", f"Thought: Like so:\n```\n{ACTION}\n```\nFinal Answer: so", {"answer": "so"}),
    ("text", 'Action: search\nAction Input: {"query": "cheap fli', RETRY),
    ("text", 'Action: search\nAction Input: "cheap fli', RETRY),
    ("text", "Action: search[cheap fli", RETRY),
    ("text", 'Action: book(item="bike", count=2', RETRY),
    ("text", 'Action: book(item=__import__("os").getcwd(), count=2)', RETRY),
    ("text", "Action: book\nAction Input: bike", RETRY),
    ("text", "Thought: I should look this up.", RETRY),
    ("text", "Final Answer:", RETRY),
    ("text", f"<think>\n{ACTION}", RETRY),
    ("native", "<think>\n\n</think>\n</think>\n", RETRY),
    ("json", '```json\n{"thought": "t", "tool": "get_weather", "args": {"city": "Oslo"}}\n```', OSLO),
    ("json", 'I will look.\n{"tool": "get_weather", "args": {"city": "Oslo"}}', OSLO),
    ("json", json.dumps({"answer": TAGGED}), RETRY),
    ("text", f"Thought: It goes like so:\n```\n{ACTION}\n```", RETRY),
    ("json", 'Here: {"action": "get_weather", "action_input": {"city": "Oslo"}}', RETRY),
    ("json", '{"tool": "get_weather", "args": {"city": "Oslo"}}\n{"answer": "Sunny"}', OSLO),
    ("json", '{"thought": "t", "tool": null, "answer": 0}', {"answer": "0"}),
    ("json", '{"tool": "book", "args": {"item": "bike", "count": 2}', RETRY),
    ("json", '{"tool": "book", "args": {"item": "bike", "count": true}}', RETRY),
    ("json", '{"tool": "book", "args": {"item": "bike", "count": 2.5}}', RETRY),
    ("json", '{"answer": ' + "[" * 5000, RETRY),
    ("native", f"Let me check.\n{TAGGED}", OSLO),
    ("native", '[TOOL_CALLS][{"name": "get_weather", "arguments": {"city": "Oslo"}}]', OSLO),
    ("native", '<function=get_weather>{"city": "Oslo"}</function>', OSLO),
    ("native", '<｜DSML｜invoke name="get_weather"><｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter></｜DSML｜invoke>', OSLO),
    ("native", "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>", OSLO),
    ("native", '<tool_call>{"name": "search", "arguments": {"query": "chea', RETRY),
    ("native", '{"name": "search", "arguments": {"query": "chea', RETRY),
    ("native", "<tool_call>\n<function=search>\n<parameter=query>\nchea", RETRY),
    ("native", f"Qwen writes `{TAGGED}` for a call.", None),
    ("native", "Action: print the posters\nOwner: design", None),
    ("native", "Answer: yes\nAnswer: no", None),
    ("native", "Close the block with `</think>` at its end.", None),
    ("native", '{"name": "search", "founded": 1998}', None),
    ("native", [raw("book", '{"item": "bike", "count": 2')], RETRY),
    ("native", [raw("book", "[1]")], RETRY),
    ("native", [raw("get_weather", '{"city": "Oslo"}', id=1)], OSLO),
    ("native", "Thought: Go.\nAction: fly\nAction Input: {}", RETRY),
    ("native", [raw("", "{}")], RETRY),
    ("native", [raw("book", '{"item": "bike", "count": 2, "free": true}')], RETRY),
    ("native", [raw("book", "{'item': 'bike', 'count': 2,}")], BIKES),
    ("native", [raw("now", None), raw("nope", "{}")], {"calls": [{"name": "now", "args": {}}]}),
    ("native", [raw("get_weather", '{"city": "Oslo"}', index=0), raw("book", '{"item": "bike", "count": 2}', index=0)], {"calls": OSLO["calls"] + BIKES["calls"]}),
]  # fmt: skip
CASES += [
    {
        "id": f"more-{number}",
        "protocol": protocol,
        "message": {"content": body} if isinstance(body, str) else {"tool_calls": body},
        "finish_reason": "stop",
        "expect": expect or {"answer": body},
    }
    for number, (protocol, body, expect) in enumerate(MORE)
]


def agent(endpoint, protocol):
    ran = []

    def record(name, **args):
        ran.append({"name": name, "args": args})
        return "ok"

    def get_weather(city: str):
        return record("get_weather", city=city)

    def search(query: str):
        return record("search", query=query)

    def book(item: str, count: int):
        return record("book", item=item, count=count)

    def now():
        return record("now")

    return react(endpoint.model(), [get_weather, search, book, now], protocol=protocol), ran


@pytest.fixture(scope="module")
def play():
    """`play(protocol, reply, streamed)` gives the result, the calls that ran and the requests."""
    with Endpoint() as endpoint:
        agents = {name: agent(endpoint, name) for name in ("native", "json", "text", "brackets")}

        def run(protocol, reply, streamed=False):
            graph, ran = agents[protocol]
            endpoint.script, endpoint.requests = [reply, FINISH], []
            ran.clear()
            modes = ["values", "messages"] if streamed else ["values"]
            events = graph.stream({"task": "Go."}, stream_mode=modes)
            result = [value for mode, value in events if mode == "values"][-1]
            assert all(request["stream"] == streamed for request in endpoint.requests)
            return result, ran, endpoint.requests

        yield run


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reply(case, streamed, play):
    reply, expect = Reply(case["message"], case["finish_reason"]), case["expect"]
    result, ran, requests = play(case["protocol"], reply, streamed)
    assert sorted(ran, key=str) == sorted(expect.get("calls", []), key=str)
    assert result["status"] == "done"
    if "answer" in expect:
        assert len(requests) == 1
        assert expect["answer"] in result["answer"]
        assert "not" not in expect or expect["not"] not in result["answer"]
    else:
        assert (len(requests), result["answer"]) == (2, "finished")


@pytest.mark.parametrize(
    ("protocol", "reply", "words"),
    [
        ("text", 'Action: book\nAction Input: {"item": "bike"}', "'count' is a required"),
        ("text", "Action: fly\nAction Input: {}", "no tool 'fly' (the tools are: get_weather,"),
        (
            "native",
            Reply({"tool_calls": [raw("book", '{"item": "a", "count": "x"}')]}),
            "count: 'x'",
        ),
        ("native", Reply({"content": "It is"}, "length"), "cut off"),
        ("native", "", "empty"),
    ],
)
def test_a_correction_says_what_was_wrong(protocol, reply, words, play):
    assert words in play(protocol, reply)[2][1].last


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        f"[{BARE}]",
        f"{BARE}\nThat is the call.",
        f"调用如下：{BARE}",
        f"```json\n{BARE}\n```",
        f"I will look.\n```json\n{BARE}\n```\nIt is sunny.",
        f"`{BARE}`",
        json.dumps({"tool_calls": [raw("get_weather", '{"city": "Oslo"}')]}),
        '{"name": "now"}',
        'get_weather(city="Oslo")',
        '```python\nget_weather(\n    city="Oslo",\n)\n```',
        f"```xml\n{TAGGED}\n```",
        f"For example:\n{TAGGED}",
        f"Here is one.\n{TAGGED}\nChange the city.",
        f"Thought: Check.\n{ACTION}",
        f"The format is:\n{ACTION}",
    ],
)
def test_text_that_may_be_a_call_is_made_one_or_given_again(text, serve):
    made = Reply({"tool_calls": [raw("get_weather", '{"city": "Oslo"}')]})
    for script, answer, calls in (([text], text, []), ([made, "Sunny"], "Sunny", OSLO["calls"])):
        graph, ran = agent(endpoint := serve(text, *script), "auto")
        result = graph.invoke({"task": "Go."})
        assert (result["status"], result["answer"], ran) == ("done", answer, calls)
        assert len(endpoint.requests) == 1 + len(script)
        assert "nothing was run" in endpoint.requests[1].last


@pytest.mark.parametrize(
    ("protocol", "call"),
    [
        ("native", TAGGED),
        ("json", BARE),
        ("text", BARE),
        ("text", ACTION),
        ("text", f"{ACTION}\nObservation:"),
        ("text", f"Action: {BARE}"),
        ("text", 'Action: get_weather(city="Oslo")'),
        ("brackets", "Action 1: get_weather[Oslo]"),
    ],
)
def test_a_step_has_the_prose_after_a_call(protocol, call, play):
    for after in ("", "\nIt is sunny there"):
        result, ran, requests = play(protocol, call + after)
        warnings = [step["text"] for step in result["steps"] if step["kind"] == "warning"]
        assert ["It is sunny there" in text for text in warnings] == [True] * bool(after)
        assert ran == OSLO["calls"] and "sunny" not in requests[1].text


def test_every_recorded_episode_replays_call_for_call(serve):
    endpoint, ran = serve(), []

    def answer(tool, argument):
        ran.append((tool, argument))
        return episode["calls"][len(ran) - 1]["observation"]

    def Search(entity: str):
        return answer("Search", entity)

    def Lookup(keyword: str):
        return answer("Lookup", keyword)

    graph = react(endpoint.model(), [Search, Lookup], protocol="brackets")
    for episode in map(json.loads, shared("react-episodes.jsonl").splitlines()):
        endpoint.script = list(episode["replies"])
        ran.clear()
        result = graph.invoke({"task": episode["question"]})
        assert ran == [(call["tool"], call["argument"]) for call in episode["calls"]]
        assert (result["status"], result["answer"]) == ("done", episode["answer"])


PIECES = ["Action:", "Action Input:", "Final Answer:", "Thought:", "search", "book", "```", "\n"]
PIECES += ["<tool_call>", "</tool_call>", "<think>", "</think>", '"name"', '"tool"', "\ud800"]
PIECES += [*"{}[]()\"':,\\ *1", "<function=", "<parameter=", '"args"', '"answer"', "null"]
protocols = st.sampled_from(["native", "json", "text", "brackets"])


@settings(max_examples=150)
@given(protocols, st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_reply_crashes_a_run(play, protocol, reply):
    result, _, _ = play(protocol, reply)
    assert result["status"] == "done"
    assert result["answer"]


@settings(max_examples=60)
@given(protocols, st.text(), st.data())
def test_a_whole_call_arrives_unchanged_and_a_cut_one_never_runs(play, protocol, item, data):
    args = {"item": item, "count": 12}
    whole = json.dumps(args, ensure_ascii=False)
    cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
    for text, expected in ((whole, [{"name": "book", "args": args}]), (cut, [])):
        reply = {
            "native": Reply({"tool_calls": [raw("book", text)]}),
            "json": '{"tool": "book", "args": ' + text + ("}" if expected else ""),
        }.get(protocol, f"Action: book\nAction Input: {text}")
        assert play(protocol, reply, streamed=True)[1] == expected
