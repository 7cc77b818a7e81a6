"""The embedded model on tool tasks: `python -m benchmarks.small_model [--held-out] [AGENT...]`."""

import re
import sys
from collections import Counter

from langchain.agents import create_agent

import mullover
from benchmarks import held_out_tasks, tool_tasks
from mullover.parsing.answers import matches


def is_right(answer, expected):
    """A number is graded by value. A name may stand in a sentence."""
    if re.fullmatch(r"-?\d+", expected):
        return bool(matches(answer, expected))
    return expected.lower() in answer.lower()


def run_create_agent(model, tools, task):
    messages = create_agent(model, tools).invoke({"messages": [("user", task)]})["messages"]
    calls = sum(message.type == "ai" for message in messages)
    return {"answer": messages[-1].text, "status": "done", "usage": {"model_calls": calls}}


def run_react(model, tools, task):
    return mullover.react(model, tools).invoke({"task": task}, context={"max_steps": 6})


def run_plan(model, tools, task):
    graph = mullover.plan_execute_reflect(model, tools)
    return graph.invoke({"task": task}, context={"max_replans": 1})


AGENTS = {"react": run_react, "plan": run_plan, "create_agent": run_create_agent}


def main(suite, names):
    model = mullover.load_model("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", max_tokens=300)
    for name in names:
        right, endings, calls = Counter(), Counter(), 0
        for tools, task, expected, hops in suite.TASKS:
            result = AGENTS[name](model, suite.TOOLS[tools], task)
            right[hops] += (good := is_right(result["answer"], expected))
            endings[result["status"]] += 1
            calls += result["usage"]["model_calls"]
            print(f"{'ok   ' if good else 'WRONG'} {task} -> {result['answer']!r}", file=sys.stderr)
            for step in () if good else result.get("steps", ()):
                print(f"        {step['kind']}: {step['text']}", file=sys.stderr)
        totals = Counter(hops for *_, hops in suite.TASKS)
        by_hops = ", ".join(f"{right[n]}/{totals[n]} with {n}" for n in sorted(totals))
        print(f"{name}: {right.total()}/{len(suite.TASKS)} right ({by_hops}), {calls} model calls,")
        print(f"  ended {dict(endings)}", flush=True)


if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if name != "--held-out"]
    main(held_out_tasks if "--held-out" in sys.argv else tool_tasks, chosen or AGENTS)
