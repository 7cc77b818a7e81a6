"""No way to a model carries what PIIMiddleware redacts, whole or in pieces."""

import json
import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIDetectionError, PIIMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

from harness.endpoint import call
from harness.solver import PATTERNS, add, build, solver
from mullover import Memory, chain_of_thought, program, react, reflexion

CARD = "4539 1488 0343 6467"
TASK = f"20 plus 22? My card is {CARD}."


def pii(**options):
    return {"middleware": [PIIMiddleware("credit_card", **options)]}


def assert_clean(*requests):
    text = json.dumps(requests, ensure_ascii=False)
    assert "[REDACTED_CREDIT_CARD]" in text
    assert not re.findall(r".{0,40}(?<!\w)(?:4539|1488|0343|6467)(?![a-z\d]).{0,40}", text, re.A)


def lookup() -> dict:
    """Look the customer up."""
    return {"card": CARD, "note": f"card:\n{CARD}", "zh": f"卡号{CARD}已绑定"}


def used(result):
    asked = AIMessage("", tool_calls=[{"name": "lookup", "args": {"card": CARD}, "id": "c"}])
    return [asked, ToolMessage(result, tool_call_id="c"), AIMessage("Done.")]


RECORDED = {"mullover_calls": [[f'lookup("{CARD}")', CARD]]}
HISTORIES = {
    "Chinese": [HumanMessage(f"我的卡号是{CARD}请记住"), AIMessage("好")],
    "system": [SystemMessage(f"The customer's card is {CARD}.")],
    "answer": [HumanMessage(CARD), AIMessage([{"type": "text", "text": f"Noted: {CARD}"}])],
    "calls": [HumanMessage(CARD), *used(f"{CARD} is valid")],
    "recorded": [HumanMessage(CARD), AIMessage("Done.", response_metadata=RECORDED)],
}


@pytest.mark.parametrize("name", PATTERNS)
def test_earlier_turns(name, serve):
    endpoint = serve(solver)
    for history in HISTORIES.values():
        build(name, endpoint.model(), **pii()).invoke({"messages": history, "task": TASK})
    assert_clean(*endpoint.requests)


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_an_earlier_result_under_a_rule_for_results(protocol, serve, invoke):
    endpoint = serve("Final Answer: ok")
    options = pii(apply_to_input=False, apply_to_tool_results=True)
    graph = react(endpoint.model(), [lookup], protocol=protocol, **options)
    invoke(graph, {"messages": [HumanMessage("Look."), *used(CARD)], "task": "Again."})
    assert_clean(*endpoint.requests)


@pytest.mark.parametrize("options", [{}, {"apply_to_input": False, "apply_to_tool_results": True}])
def test_what_a_program_printed_and_its_follow_up(options, serve, invoke, thread):
    endpoint = serve("```python\nprint(lookup())\n```", "Done.")
    graph = program(endpoint.model(), [lookup], checkpointer=InMemorySaver(), **pii(**options))
    invoke(graph, "Look.", thread)
    messages = invoke(graph, "Again.", thread)["messages"]
    invoke(react(endpoint.model(), [lookup], **pii(**options)), {"messages": messages, "task": "?"})
    assert_clean(*endpoint.requests)


@pytest.mark.parametrize("shift", range(0, 21, 4))
def test_wherever_a_result_is_cut(shift, serve):
    def cards() -> str:
        return "x" * shift + f" {CARD};" * 100

    endpoint = serve("Action: cards\nAction Input: {}", "Final Answer: ok")
    graph = react(endpoint.model(), [cards], protocol="text", **pii())
    graph.invoke({"task": "Go"}, context={"max_observation": 300})
    assert "truncated" in endpoint.requests[-1].text
    assert_clean(*endpoint.requests)


def test_where_a_programs_output_is_cut(serve, invoke):
    endpoint = serve("```python\nprint((lookup()['card'] + '; ') * 100)\n```", "Done.")
    invoke(program(endpoint.model(), [lookup], **pii()), "Look.", max_code_output=1002)
    assert "max_code_output" in endpoint.requests[-1].last
    assert_clean(*endpoint.requests)


@pytest.mark.parametrize("how", [{}, {"offset": 7}, {"offset": 12}, {"query": "card"}])
def test_a_compacted_message_is_summarized_and_read(how, serve, invoke):
    def script(request):
        if request.role == "summarizer":
            return "Cards were listed."
        if len(request.observations) != 1:
            return "Done." if request.observations else call("add", a=1, b=2)
        return call("read_result", id=re.findall(r'User id="(\w+)"', request.text)[0], **how)

    endpoint = serve(script)
    earlier = [HumanMessage(f"card {CARD} " * 500), AIMessage("Noted.")]
    graph = react(endpoint.model(), [add], **pii())
    invoke(graph, {"messages": earlier, "task": "Which?"}, max_context=1500, max_observation=500)
    assert_clean(endpoint.requests[-1].observations)
    assert_clean(*(request for request in endpoint.requests if request.role == "summarizer"))


def test_lessons_examples_and_their_embeddings(serve, invoke):
    def embed(texts):
        embedded.extend(texts)
        return [[1.0, 0.0] for _ in texts]

    embedded, store = [], InMemoryStore(index={"embed": embed, "dims": 2})
    endpoint = serve("41", f"Mind {CARD}.", call("lookup"), f"42 for {CARD}")
    graph = reflexion(
        endpoint.model(), [lookup], judge=lambda _, answer: "42" in answer, store=store, **pii()
    )
    assert invoke(graph, TASK, namespace="default")["status"] == "done"
    for kept in (embedded, Memory(store).lessons(), Memory(store).examples()):
        assert_clean(kept)


@pytest.mark.parametrize("builder", [react, chain_of_thought])
def test_examples_that_were_stored_in_full(builder, serve):
    endpoint = serve("Answer: 42")
    examples = [{"task": TASK, "steps": [{"thought": CARD}], "answer": CARD}]
    builder(endpoint.model(), examples=examples, **pii()).invoke({"task": "Go"})
    assert_clean(*endpoint.requests)


@pytest.mark.parametrize("actor", ["agent", "graph"])
def test_a_judge_and_a_graph_that_call_a_model_themselves(actor, serve, invoke):
    def work(state):
        return {"answer": model.invoke(str(state)).text, "status": "done"}

    model = (endpoint := serve("42")).model()
    plain = StateGraph(dict).add_node(work).add_edge(START, "work").compile()
    graph = reflexion(
        model,
        actor=create_agent(model) if actor == "agent" else plain,
        judge=lambda task, answer: bool(model.invoke(task)),
        **pii(),
    )
    invoke(graph, {"messages": HISTORIES["calls"], "task": TASK})
    assert len(endpoint.requests) == 2
    assert_clean(*endpoint.requests)


def test_what_a_rule_does_not_cover_stays(serve):
    endpoint = serve(call("lookup"), "Done.")
    react(endpoint.model(), [lookup], **pii()).invoke({"task": "Look."})
    assert CARD in endpoint.requests[-1].observations[0]
    react(endpoint.model(), **pii()).invoke({"task": "Go"}, context={"instructions": CARD})
    assert CARD in endpoint.requests[-1].system
    options = pii(apply_to_input=False, apply_to_tool_results=True)
    react(endpoint.model(), **options).invoke({"task": TASK})
    assert CARD in endpoint.requests[-1].last


def test_the_rules_strategy_is_used(serve):
    endpoint, task = serve("42"), {"task": f"卡号{CARD}"}
    react(endpoint.model(), **pii(strategy="mask")).invoke(task)
    assert "卡号**** **** **** 6467" in endpoint.requests[0].last
    with pytest.raises(PIIDetectionError):
        react(endpoint.model(), **pii(strategy="block")).invoke(task)
