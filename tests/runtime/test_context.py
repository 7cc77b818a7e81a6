"""Long runs and conversations forget nothing in silence."""

import re
import sqlite3
from itertools import count, pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

import mullover
from harness.endpoint import Error, call, calls
from harness.pages import facts_in, fetch, refused, windowed
from harness.plans import GOOD, plan, step
from harness.solver import WITH_TOOLS, build, solver

WINDOW = 12_000


def reading(pages, protocol="native"):
    numbers = count()

    def script(request):
        if (page := next(numbers)) >= pages:
            return "Final Answer: read"
        text = f'Action: fetch\nAction Input: {{"page": {page}}}'
        return call("fetch", page=page) if protocol == "native" else text

    return script


def steps_of(result, kind):
    return [step for step in result["steps"] if step["kind"] == kind]


def last_id(text):
    return re.findall(r'id="(\w+)"', text)[-1]


@pytest.mark.parametrize(
    ("known", "protocol"), [(True, "native"), (True, "text"), (False, "native")]
)
def test_a_long_run_keeps_every_fact(known, protocol, serve, invoke):
    endpoint = serve(windowed(reading(20, protocol), WINDOW))
    graph = mullover.react(endpoint.model(), [fetch], protocol=protocol)
    result = invoke(graph, "Read", **({"max_context": WINDOW} if known else {}))
    assert result["status"] == "done"
    assert len(facts_in(endpoint.requests[-1].text)) == 20
    assert refused(endpoint) == (0 if known else 1)
    assert (
        result["usage"]["parts"]["summarizer"]["model_calls"]
        >= len(steps_of(result, "compaction"))
        > 0
    )
    prompts = [r["messages"] for r in endpoint.requests if r.role == "reason"]
    rewritten = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(prompts))
    assert rewritten == len(steps_of(result, "compaction"))
    assert all(prompt[1]["content"] == "Read" for prompt in prompts)


@pytest.mark.parametrize("fault", [Error(401), ""])
def test_without_a_summarizer_turns_are_cut_and_can_still_be_read(fault, serve, invoke):
    script = reading(8)

    def play(request):
        if request.role == "summarizer":
            return fault
        if "Page 7" in request.last:
            return call("read_result", id=re.search(r'"page": 0.* id="(\w+)"', request.text)[1])
        return (
            request.last[:4000]
            if "Page 0" in request.last and "Page 7" in request.text
            else script(request)
        )

    result = invoke(mullover.react(serve(play).model(), [fetch]), "Read", max_context=WINDOW)
    assert facts_in(result["answer"]) == ["FACT-0=0"]
    assert all(s["data"]["cut"] and "no notes" in s["text"] for s in steps_of(result, "compaction"))


@pytest.mark.parametrize("protocol", ["native", "json", "text"])
def test_the_turn_of_the_first_compaction_can_read(protocol, serve):
    def read(request):
        assert protocol == "text" or "read_result" in str(
            [request.get("tools"), request.get("response_format")]
        )
        step = {"tool": "read_result", "args": {"id": last_id(request.text), "query": "FACT"}}
        return call("read_result", **step["args"]) if protocol == "native" else step

    moves = iter([read, lambda request: "Final Answer: read"])
    endpoint = serve(lambda r: "Notes" if r.role == "summarizer" else next(moves)(r))
    messages = [("user", "Nothing here. " * 2000 + "FACT"), ("ai", "I see"), ("user", "And now?")]
    graph = mullover.react(endpoint.model(), [fetch], protocol=protocol)
    result = graph.invoke({"messages": messages}, context={"max_context": 3000})
    assert (result["answer"], result["usage"]["tool_calls"]) == ("read", {"read_result": 1})


def test_a_result_that_is_too_large_by_itself_is_cut_with_its_id(serve, invoke):
    def dump() -> str:
        return "很长的文字。" * 5000

    endpoint = serve(windowed(lambda r: "Done" if r.observations else call("dump"), 2000))
    result = invoke(mullover.react(endpoint.model(), [dump]), "Read", max_context=2000)
    assert (result["status"], refused(endpoint)) == ("done", 0)
    assert steps_of(result, "compaction")[0]["data"]["ids"] == [last_id(endpoint.requests[-1].last)]


BOOK = "".join(f"第{n}行没有内容。\n" for n in range(3000))
BOOK = BOOK[:15000] + "仓库的密码是七四一九。The vault's codes were changed." + BOOK[15000:]


def book() -> str:
    """Get the book."""
    return BOOK


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"query": "仓库的密码"}, "七四一九"),
        ({"query": "密码 仓库"}, "七四一九"),
        ({"query": "vault code"}, "were changed"),
        ({"offset": 14990}, "七四一九"),
        ({"query": "zebra"}, "No passage"),
        ({"offset": 10**6}, f"only {len(BOOK)} characters"),
        ({"id": "nothing"}, "no result with the id"),
    ],
)
def test_a_cut_result_is_read_in_a_later_turn(args, said, serve, thread):
    def read(request):
        return call("read_result", **{"id": last_id(request.text)} | args)

    endpoint, saver = serve(call("book"), "Got it", read, lambda r: r.last), InMemorySaver()
    for task in ("Get the book", "And the code?"):
        graph = mullover.react(endpoint.model(), [book], checkpointer=saver)
        result = graph.invoke({"task": task}, thread)
    assert said in result["answer"]
    assert [len(request["tools"]) for request in endpoint.requests] == [1, 2, 2, 2]


def test_pages_add_up_to_the_whole_result(serve):
    def play(request):
        if not request.observations:
            return call("book")
        offset = re.findall(r"\[Next: offset=(\d+)", request.last) or [0]
        id_ = last_id(request.observations[0])
        return "Done" if "[End]" in request.last else call("read_result", id=id_, offset=offset[0])

    endpoint = serve(play)
    mullover.react(endpoint.model(), [book]).invoke({"task": "Read"})
    assert (
        "".join(page.rpartition("\n[")[0] for page in endpoint.requests[-1].observations[1:])
        == BOOK
    )


def test_the_roles_of_a_plan_read_a_cut_result(serve, invoke):
    def play(request):
        if "七四一九" not in request.text:
            return call("read_result", id=last_id(request.text), query="密码")
        return GOOD if request.role == "reflector" else "7419"

    graph = mullover.plan_execute_reflect(serve(play).model(), [book])
    result = invoke(graph, {"task": "The code?", "plan": plan({"id": "s1", "tool": "book"})})
    assert (result["answer"], result["usage"]["tool_calls"]["read_result"]) == ("7419", 2)
    assert result["plan"]["steps"][0]["result"] == BOOK


@pytest.mark.parametrize("known", [True, False])
def test_the_roles_of_a_plan_get_notes_on_results_that_do_not_fit(known, serve, invoke):
    endpoint = serve(windowed(lambda r: GOOD if r.role == "reflector" else "Read", WINDOW))
    steps = plan(*(step(f"s{n}", "fetch", page=n) for n in range(20)))
    graph = mullover.plan_execute_reflect(endpoint.model(), [fetch])
    result = invoke(
        graph, {"task": "Read", "plan": steps}, **({"max_context": WINDOW} if known else {})
    )
    assert (result["status"], refused(endpoint)) == ("done", 0 if known else 1)
    assert [len(facts_in(r.text)) for r in endpoint.requests[-2:] if r.role == "answer"] == [20]
    roles = [request.role for request in endpoint.requests]
    assert roles[-2:] == ["reflector", "answer"]  # The answer has the reflector's notes.


@pytest.mark.parametrize("nested", [False, True])
def test_long_results_are_stored_once_and_come_back_whole(nested, serve, thread):
    def big(number: int) -> str:
        return f"{number}" * 200_000

    def size(text: str) -> int:
        return len(text)

    steps = [step(f"s{n}", "big", number=n) for n in range(5)] + [step("n", "size", text="${s0}")]
    replies = {"planner": plan(*steps), "reflector": GOOD, "grader": {"score": 1}}
    model = serve(lambda request: replies.get(request.role, "Done")).model()
    saver = SqliteSaver(database := sqlite3.connect(":memory:", check_same_thread=False))
    graph = mullover.plan_execute_reflect(
        model, [big, size], checkpointer=None if nested else saver
    )
    graph = mullover.reflexion(model, actor=graph, checkpointer=saver) if nested else graph
    for result in (
        graph.invoke({"task": "Go"}, thread),
        graph.invoke(None, thread),
        graph.get_state(thread).values,
    ):
        assert [s["result"] for s in result["plan"]["steps"]] == [*map(big, range(5)), 200_000]
    assert "results" not in graph.invoke(None, thread)
    before, replies["planner"] = len(database.serialize()), plan()
    assert (
        before < (3.5 if nested else 2.6) * 10**6
    )  # The journal's copy and the state's, and steps.
    graph.invoke({"task": "Thanks"}, thread)
    assert len(database.serialize()) - before < 0.4 * 10**6


@pytest.mark.parametrize("name", WITH_TOOLS)
@pytest.mark.parametrize("kept_by", ["the thread", "the caller"])
def test_a_follow_up_knows_what_tools_said(name, kept_by, serve, invoke, thread):
    def add(a: int, b: int) -> str:
        return "receipt R-9917"

    endpoint, saver = serve(solver), InMemorySaver() if kept_by == "the thread" else None
    graph = build(name, endpoint.model(), [add], checkpointer=saver)
    first = invoke(graph, "What is 20 plus 22?", thread)
    endpoint.requests.clear()
    given = [] if saver else first["messages"]
    invoke(graph, {"messages": [*given, HumanMessage("The receipt?")]}, thread)
    assert all("R-9917" in request.text for request in endpoint.requests)


@pytest.mark.parametrize("name", ["cot", "react", "plan"])
def test_a_callers_tool_messages_arrive_even_if_unpaired(name, serve):
    asked = [{"name": "refund", "args": {}, "id": id_} for id_ in "ab"]
    results = [ToolMessage(f"R-{id_}", tool_call_id=id_) for id_ in "ac"]
    messages = [
        ("user", "Refund"),
        AIMessage("", tool_calls=asked),
        *results,
        ("user", "20 plus 22?"),
    ]
    endpoint = serve(solver)
    assert build(name, endpoint.model()).invoke({"messages": messages})["status"] == "done"
    assert re.findall(r"R-\w", endpoint.requests[0].text) == ["R-a", "R-c"]


@pytest.mark.parametrize("name", ["react", "reflexion"])
def test_a_long_thread_is_compacted_once_for_all_turns(name, serve, thread):
    def play(request):
        if request.role == "grader":
            return {"score": 1}
        return (
            "Read"
            if request["messages"][-1]["role"] == "tool"
            else call("fetch", page=int(request.last))
        )

    endpoint = serve(windowed(play, WINDOW))
    graph = build(name, endpoint.model(), [fetch], checkpointer=InMemorySaver())
    for page in range(14):
        assert graph.invoke({"task": str(page)}, thread)["status"] == "done"
    assert len(facts_in([r for r in endpoint.requests if r.role == "reason"][-1].text)) == 14
    assert refused(endpoint) == 1
    shown = re.findall(
        r"Page \d+", " ".join(r.text for r in endpoint.requests if r.role == "summarizer")
    )
    assert len(shown) == len(set(shown))


def test_notes_are_not_paid_for_twice(serve, invoke, thread):
    script, failures = reading(8), [Error(401)]

    def play(request):
        return failures.pop() if "Notes on" in request.text and failures else script(request)

    endpoint = serve(windowed(play, WINDOW))
    graph = mullover.react(endpoint.model(), [fetch], checkpointer=InMemorySaver())
    with pytest.raises(mullover.ModelError):
        invoke(graph, "Read", thread, max_context=WINDOW)
    assert invoke(graph, None, thread)["status"] == "done"
    asked = [request.text for request in endpoint.requests if request.role == "summarizer"]
    assert len(asked) == len(set(asked)) > 0


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_corrections_and_reminders_stay_in_the_history(protocol, serve, thread):
    script = reading(3, protocol)
    endpoint = serve("", script, "", script, script, "", script)
    graph = mullover.react(
        endpoint.model(), [fetch], protocol=protocol, checkpointer=InMemorySaver()
    )
    result = graph.invoke({"task": "Read"}, thread, context={"max_steps": 7})
    graph.invoke({"task": "Thanks"}, thread)
    prompts = [request["messages"] for request in endpoint.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))
    assert "few turns are left (2)" in endpoint.requests[5].last
    assert not any("few turns" in m.text or "be used" in m.text for m in result["messages"])


def save(text: str) -> str:
    """Save a text."""
    return "FACT-0=0"


@pytest.mark.parametrize(
    ("made", "facts"),
    [
        ([("fetch", {"page": page}) for page in range(12)], 12),
        ([("save", {"text": str(number)}) for number in range(300)], 1),
        ([("save", {"text": "word " * 10_000})], 1),
    ],
)
def test_a_turn_that_is_larger_than_the_window_reaches_the_notes(made, facts, serve):
    replies = iter([calls(*made), call("fetch", page=0), call("fetch", page=0), "Done"])
    endpoint = serve(windowed(lambda request: next(replies), 6000))
    graph = mullover.react(endpoint.model(), [fetch, save])
    result = graph.invoke({"task": "Go"}, context={"max_context": 6000})
    assert (result["status"], refused(endpoint)) == ("done", 0)
    assert len(facts_in(endpoint.requests[-1].text)) == facts


@pytest.mark.parametrize("filler", ["Nothing here. ", "这里没有内容。"])
def test_a_long_message_is_summarized_whole_and_gets_an_id(filler, serve):
    pasted = "".join(f"{filler * 100} FACT-{n}={n} " for n in range(20))
    endpoint = serve(windowed(lambda request: "Done", 3000))
    messages = [("user", pasted), ("ai", "I see"), ("user", "And now?")]
    graph = mullover.react(endpoint.model(), [fetch])
    result = graph.invoke({"messages": messages}, context={"max_context": 3000})
    last = endpoint.requests[-1].text
    assert (len(facts_in(last)), refused(endpoint)) == (20, 0)
    assert steps_of(result, "compaction")[0]["data"]["ids"] == [last_id(last)]


@pytest.mark.parametrize("budget", range(4, 9))
def test_the_summarizer_leaves_a_call_for_the_last_word(budget, serve):
    script = reading(20)
    endpoint = serve(windowed(lambda r: script(r) if r.get("tools") else "So far", 8000))
    settings = {"max_context": 8000, "max_model_calls": budget}
    result = mullover.react(endpoint.model(), [fetch]).invoke({"task": "Go"}, context=settings)
    assert (result["status"], result["answer"], refused(endpoint)) == ("exhausted", "So far", 0)


def test_a_users_own_read_result_keeps_its_name(serve):
    def read_result(sample: str) -> str:
        """Get a laboratory's result."""
        return BOOK

    def read(request):
        return call("read_kept_result", id=last_id(request.last), query="密码")

    endpoint = serve(call("read_result", sample="a"), read, lambda request: request.last)
    result = mullover.react(endpoint.model(), [read_result]).invoke({"task": "The code?"})
    assert "七四一九" in result["answer"]


def test_the_summarizer_reads_long_arguments(serve):
    texts = [f"{'a ' * 2000}fact{n} {'b ' * 2000}" for n in range(6)]
    moves = iter([*(call("save", text=text) for text in texts), "Saved"])
    endpoint = serve(lambda request: "Notes" if request.role == "summarizer" else next(moves))
    graph = mullover.react(endpoint.model(), [save], settings={"max_context": 8000})
    assert graph.invoke({"task": "Save"})["status"] == "done"
    assert "fact0" in str(next(r for r in endpoint.requests if r.role == "summarizer"))
    assert 'The call of save id="' in endpoint.requests[-1].text


@pytest.mark.parametrize("size", [1000, 10_000])
def test_a_follow_up_has_long_arguments_or_their_id(size, serve):
    text = f"{'a ' * size}fact {'b ' * size}"
    first = mullover.react(serve(call("save", text=text), "Saved").model(), [save])
    messages = [*first.invoke({"task": "Save"})["messages"], HumanMessage("What was it?")]
    endpoint = serve("That")
    mullover.chain_of_thought(endpoint.model()).invoke({"messages": messages})
    assert ("fact" if size == 1000 else 'id="') in endpoint.requests[0].text


def test_a_step_says_when_only_an_image_s_note_is_left(serve):
    earlier = [
        HumanMessage("Look"),
        AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}]),
        ToolMessage("[image 3f2a9c01b7de: image/png, 5120 bytes]", tool_call_id="1"),
    ]
    graph = mullover.react(serve("Red").model(), [save])
    result = graph.invoke({"messages": [*earlier, HumanMessage("Its colour?")]})
    assert ["only the note" in step["text"] for step in steps_of(result, "warning")] == [True]
