"""A small model on tasks over five typed tools, with seven model calls each."""

import re
from collections import Counter
from functools import partial

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ToolRetryMiddleware

import mullover
from benchmarks import gsm8k, library_tasks, live, practice_tasks, tuning_clinic, tuning_tasks
from mullover.parsing.answers.matching import matches
from mullover.tools import read_only

CALLS = 7
SETS = {
    "library": library_tasks,
    "haulage": practice_tasks,
    "tuning": tuning_tasks,
    "clinic": tuning_clinic,
}


def is_right(answer, expected):
    """A number is graded by value, and may stand at the end of a sentence. A name may stand in a
    sentence, but not in a dump of records."""
    if re.fullmatch(r"-?[\d.]+", expected):
        return bool(matches(answer, expected)) or gsm8k.is_right(answer, expected)
    return expected.lower() in answer.lower() and "{" not in answer


def run_peer(model, tools, task):
    """With the model's own tool calls. A tool's error goes back to the model."""
    middleware = [ModelCallLimitMiddleware(run_limit=CALLS), ToolRetryMiddleware(max_retries=0)]
    messages = create_agent(model, tools, middleware=middleware).invoke({"messages": task})[
        "messages"
    ]
    usage = Counter()
    for counts in filter(None, (getattr(m, "usage_metadata", None) for m in messages)):
        usage.update({key: counts[key] for key in ("input_tokens", "output_tokens")}, model_calls=1)
    status = "done" if getattr(messages[-1], "usage_metadata", None) else "exhausted"
    return {"answer": messages[-1].text, "status": status, "usage": usage}


def run_ours(builder, model, tools, task, learned=None, calls=CALLS):
    graph = builder(model, tools).with_learned(learned) if learned else builder(model, tools)
    return graph.invoke({"task": task}, context={"max_model_calls": calls})


def practise(agent, model, tools, args):
    """The tasks to test on are kept apart here, so `learn` holds none back."""
    return mullover.learn(
        agent,
        [case[1:] for case in practice_tasks.PRACTICE[: args.learn]],
        model=model,
        tools=tools,
        judge=lambda task, answer, expected: is_right(answer, expected),
        settings={"max_model_calls": 3},  # Later calls seldom save a run.
        holdout=0,
        rounds=2,
        workers=args.workers,
    )


AGENTS = {
    "auto": partial(run_ours, mullover.auto),
    "react": partial(run_ours, mullover.react),
    "plan": partial(run_ours, mullover.plan_execute_reflect),
    "program": partial(run_ours, mullover.program),
    "first_program": partial(run_ours, mullover.program, calls=1),
    "create_agent": run_peer,
}


def solve(agent, model, tools, case):
    kind, task, expected = case
    result = agent(model, tools, task)
    right = result["status"] == "done" and is_right(result["answer"], expected)
    live.show(right, f"{task} [{expected}]", result)
    return result | {"kind": kind, "right": right}


def main():
    options = live.parser(__doc__, AGENTS, count=30)
    options.add_argument("--tasks", choices=SETS, default="library")
    options.add_argument("--learn", type=int, metavar="N", help="practise on N haulage tasks")
    options.add_argument("--practise-with", choices=AGENTS, help="by default, the agent itself")
    args = options.parse_args()
    suite, model = SETS["haulage" if args.learn else args.tasks], live.model(args)
    tools = [*map(read_only, suite.TOOLS)]
    for name in args.agent or ("auto", "react"):
        agent = AGENTS[name]
        if args.learn:
            agent = partial(agent, learned=practise(args.practise_with or name, model, tools, args))
        each = partial(solve, agent, model, tools)
        results = live.run_all(each, suite.TASKS[: args.count], args.workers)
        wrong = sum(r["status"] == "done" and not r["right"] for r in results)
        print(f"{name}: {live.share([r['right'] for r in results])} right, {wrong} wrong but done")
        if name == "plan":
            reviews = (
                [s for s in r["steps"] if s["kind"] == "review"] for r in results if r["right"]
            )
            print(f"  {sum(len(each) > 1 for each in reviews)} of them were saved by a repair")
        kinds = Counter(r["kind"] for r in results if r["right"])
        print(f"  {live.cost(results)}; right by kind: {dict(kinds)}", flush=True)


if __name__ == "__main__":
    main()
