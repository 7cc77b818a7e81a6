"""Whether a model's first tool call is right, on the Berkeley Function Calling Leaderboard."""

import sys
from functools import partial

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

import mullover
from benchmarks import bfcl_data, live

THREAD = {"configurable": {"thread_id": "case"}}


def first_of_ours(builder, model, case):
    """The run pauses for approval before its first call. A reply that it refuses costs a retry."""
    tools = case.tools()
    graph = builder(model, tools, approve=[t.name for t in tools], checkpointer=InMemorySaver())
    result = graph.invoke({"messages": case.messages}, THREAD, context={"max_model_calls": 7})
    if (replies := result["usage"]["model_calls"]) > 1:
        print(f"retried {case.id}: {replies} replies", file=sys.stderr)
    calls = [step["data"] for step in result["steps"] if step["kind"] == "action"]
    return (calls[0]["tool"], calls[0]["args"]) if calls else (None, result["answer"])


def first_of_peer(model, case):
    graph = create_agent(model, case.tools(), interrupt_before=["tools"])
    reply = graph.invoke({"messages": case.messages})["messages"][-1]
    calls = reply.tool_calls
    return (calls[0]["name"], calls[0]["args"]) if calls else (None, reply.text)


AGENTS = {"react": partial(first_of_ours, mullover.react), "create_agent": first_of_peer}


def solve(agent, model, case):
    name, args = agent(model, case)
    fault = case.fault(name, args) if name else "no call"
    print(f"WRONG {case.id}: {fault}: {name} {args}" if fault else f"ok {case.id}", file=sys.stderr)
    return not fault


def main():
    options = live.parser(__doc__, AGENTS, count=30)
    categories = (*bfcl_data.REPORTED, *bfcl_data.TUNING)
    options.add_argument("--category", action="append", choices=categories)
    args = options.parse_args()
    model = live.model(args)
    for name in args.agent or AGENTS:
        marks = []
        for category in args.category or bfcl_data.REPORTED:
            cases = bfcl_data.cases(category, args.count)
            marks += (new := live.run_all(partial(solve, AGENTS[name], model), cases, args.workers))
            print(f"{name}, {category}: {live.share(new)}", flush=True)
        print(f"{name}, in all: {live.share(marks)}", flush=True)


if __name__ == "__main__":
    main()
