"""The runs that each release stored. Those releases and today's code all import this file.

Every reply depends on its request alone, so a run can be taken up at any point.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from langgraph.graph import START
from langgraph.types import Command

import mullover
import mullover.tools
from harness.endpoint import calls
from harness.solver import build, solver
from mullover.graphs.direct import direct

THREAD = {"configurable": {"thread_id": "stored"}}
TASK, FOLLOW_UP = {"task": "What is 20 plus 22?"}, {"task": "And 20 plus 5?"}


@dataclass(frozen=True)
class Scenario:
    pattern: str
    options: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    answer: str = "42"
    slow: str = ""  # A call that ends after those beside it. Without one, calls take turns.


APPROVE, PATH = {"approve": ["add"]}, "t2\nt22\nt222"
SCENARIOS = {
    "direct": Scenario("direct"),
    "cot": Scenario("cot", settings={"samples": 3}),
    "react": Scenario("react"),
    "react, approval": Scenario("react", APPROVE),
    "plan": Scenario("plan"),
    "plan, approval": Scenario("plan", APPROVE),
    "plan, review": Scenario("plan", {"review_plan": True} | APPROVE),
    "reflexion": Scenario("reflexion", APPROVE),
    "deliberate": Scenario("deliberate", APPROVE),
    "auto": Scenario("auto", APPROVE),
    "nest": Scenario("nest", APPROVE),
    "tree": Scenario("tree"),
    "tree, votes": Scenario("tree", settings={"scoring": "vote", "score_samples": 2}),
    "tree, second tries": Scenario("tree", settings={"instructions": "Stumble."}),
    "tree, slow proposal": Scenario("tree", slow="proposer t2"),
    "tree, slow score": Scenario("tree", slow="evaluator t21"),
    "tree, problem": Scenario("problem", answer=PATH),
    "tree, own functions": Scenario("functions", answer=PATH),
    "tree, slow function": Scenario("functions", answer=PATH, slow="propose t2"),
    "tree, nested": Scenario("nested tree"),
}
CONFIDENT, ONCE = {"confidence": 0.9}, {"once": ["add"]}
LATER_SCENARIOS = {
    "program": Scenario("program"),
    "program, approval": Scenario("program", APPROVE),
    "program, loop": Scenario("program", APPROVE, {"instructions": "Loop."}),
    "program, once": Scenario("program", ONCE, {"instructions": "Loop."}),
    "program, judge": Scenario("program", {"judge": lambda task, answer: True}),
    "cot, confidence": Scenario("cot", settings=CONFIDENT),
    "vote": Scenario("vote", APPROVE, {"samples": 3}),
    "vote, confidence": Scenario("vote", APPROVE, CONFIDENT),
    "cascade": Scenario("cascade", APPROVE),
    "cascade, judge": Scenario("cascade", {"judge": lambda task, answer: answer != "A guess"}),
    "react, once": Scenario("react", ONCE | APPROVE),
    "react, question": Scenario("question"),
    "react, pattern as tool": Scenario("as tool", APPROVE),
    "react, typed": Scenario("react", {"output_type": int}),
    "plan, loop": Scenario("plan", APPROVE, {"instructions": "Loop.", "max_observation": 100}),
    "plan, judge": Scenario("plan", {"judge": lambda task, answer: True}),
    "reflexion, judge": Scenario("reflexion", {"judge": lambda task, answer: answer != "A guess"}),
    "own": Scenario("own", APPROVE),
}
# By the commit of each release.
RELEASES = {"58d7cd1": SCENARIOS, "023c62c": SCENARIOS | LATER_SCENARIOS}
LOOP = "```python\nsums = [add(a=a, b={b}) for a in (18, 19, 20)]\nprint(sums[-1])\n```"


def fixture(release):
    return Path(__file__).with_name(f"{release}.json.xz")


class World:
    """A scenario's model, tool and Problem. `on_call` hears each call's name as it starts, and
    may return a reply to give in the model's place."""

    def __init__(self, scenario, on_call):
        self.scenario, self.on_call = scenario, on_call
        self.settings = {"max_concurrency": 8 if scenario.slow else 1, **scenario.settings}

    def graph(self, model, saver):
        def add(a: int, b: int) -> int:
            """Add two numbers."""
            self.on_call(f"add {a} {b}")
            return a + b

        def numbers() -> dict:
            """List some numbers."""
            self.on_call("numbers")
            return {"some": [18, 19, 20], "about": "A long result. " * 20}

        def propose(state):
            self.on_call(f"propose {state}")
            return [f"{state}1", f"{state}2"]

        def score(state):
            self.on_call(f"score {state}")
            return _score(state) / 10

        pattern, options = self.scenario.pattern, {"checkpointer": saver, **self.scenario.options}
        if pattern == "reflexion" and hasattr(mullover.tools, "read_only"):
            add = mullover.tools.read_only(add)  # Each attempt calls it, as in those releases.
        if pattern == "direct":
            return direct(model, **options)
        if pattern == "nested tree":
            return mullover.reflexion(model, actor=mullover.tree_of_thoughts(model), **options)
        if pattern == "vote":
            voters = mullover.chain_of_thought(model), mullover.react(model, [add])
            return mullover.vote(*voters, **options)
        if pattern == "cascade":
            weak = mullover.react(model, [add], settings=mullover.Settings(max_steps=1))
            return mullover.cascade(weak, mullover.program(model, [add]), **options)
        if pattern == "question":
            return mullover.react(model, [mullover.tools.ask_user], **options)
        if pattern == "as tool":
            inner = mullover.as_tool(mullover.react(model, [add]), "delegate", "Hand over a task.")
            return mullover.react(model, [inner], **options)
        if pattern == "own":
            return _own(model, add, **options)
        if pattern in ("problem", "functions"):
            problem = mullover.Problem(
                start=lambda task: "t",
                apply=lambda state, thought: thought,
                solved=lambda state: state == "t222",
                **({"propose": propose, "score": score} if pattern == "functions" else {}),
            )
            return mullover.tree_of_thoughts(model, problem=problem, **options)
        looping = pattern == "plan" and self.settings.get("instructions") == "Loop."
        return build(pattern, model, [add, numbers] if looping else [add], **options)

    def reply(self, request):
        # A thought is named by its path: t21 is the first child of t2.
        thought = (re.findall(r"\bt[12]+\b", request.text.rpartition("plus")[2]) or [""])[-1]
        return self.on_call(f"{request.role} {thought}".strip()) or self._reply(request, thought)

    def _reply(self, request, thought):
        b = int(re.findall(r"plus (\d+)", request.text)[-1])
        if "Stumble." in request.text and thought in ("t1", "t21") and "{oops" not in request.text:
            return "{oops"
        offered = [tool["function"]["name"] for tool in request.get("tools", ())]
        match request.role:
            case "programmer" if "Loop." in request.system and "sums" not in request.last:
                return solver(request) if "sums" in request.text else LOOP.format(b=b)
            case "planner" if "Loop." in request.system:
                args = {"a": "${item}", "b": b}
                listed = {"id": "list", "tool": "numbers", "args": {}}
                loop = {"id": "sums", "tool": "add", "for_each": "${list.some}", "args": args}
                return {"steps": [listed, loop | {"when": "${item} > 18"}]}
            case "reason" if "ask_user" in offered and not request.observations:
                return calls(("ask_user", {"question": "In digits?"}))
            case "reason" if "delegate" in offered and not request.observations:
                return calls(("delegate", {"task": f"What is 20 plus {b}?"}))
            case "reason" if self.scenario.pattern == "cascade" and not offered:
                return "A guess"
            case "proposer" if len(thought) == 3 and self.scenario.pattern != "problem":
                return {"answer": str(20 + b)}
            case "proposer":
                return {"thoughts": [f"{thought or 't'}{n}" for n in (1, 2)]}
            case "evaluator" if "best" in request.fields:
                return {"best": 2}
            case "evaluator" if thought:
                return {"score": _score(thought)}
            case "planner":
                sums = [
                    {"id": f"s{a}", "description": "Add", "tool": "add", "args": {"a": a, "b": b}}
                    for a in (19, 20)
                ]
                return {"steps": [*sums, {"id": "check", "description": "Check ${s20}"}]}
            case "reason" if not request.observations:
                return calls(("add", {"a": 1, "b": b}), ("add", {"a": 2, "b": b}))
            case "reason" if self.scenario.pattern == "reflexion" and "careful" not in request.text:
                return "A guess"  # Until it has the critic's lesson.
            case "grader" if "A guess" in request.last:
                return {"score": 0, "feedback": "That is no sum."}
        return solver(request)


def _own(model, add, **options):
    """A user's pattern that calls every method which saves its work."""
    inner = mullover.react(model, [add])

    class Own(mullover.State):
        sums: list[int]

    async def work(state, run):
        b = await run.save("b", lambda: int(re.findall(r"plus (\d+)", run.task)[-1]))
        await run.ask(run.task, role="opener")
        sums = await run.gather([run.call_tool("add", {"a": a, "b": b}) for a in (19, 20)])
        await run.run_graph(inner, run.task)
        reply = await run.ask_next(role="player")
        return {"sums": sums, "messages": run.turn(reply, "Go on.")}

    async def end(state, run):
        answer, verdict = await run.judge(lambda task, answer: True, state["sums"][-1])
        return await run.finish(answer, checked=verdict.score == 1)

    pattern = mullover.Pattern("own", model, [add], state=Own, **options)
    pattern.add_node("work", work).add_node("end", end)
    return pattern.add_edge(START, "work").add_edge("work", "end").compile()


def _score(thought):
    return 3 + 2 * thought.count("2") + thought.startswith("t2")


def approval(pauses, scenario):
    answer = "Yes." if scenario.pattern == "question" else {"decision": "approve"}
    return Command(resume=dict.fromkeys(pauses, answer))


def pauses_of(result):
    return [pause.id for pause in result.get("__interrupt__", ())]


def outcome(result):
    """What must not depend on where the run was stopped, nor on which release ended it."""
    nodes = (result.get("tree") or {}).get("nodes", ())
    steps = (result.get("plan") or {}).get("steps", ())
    return {
        "status": result["status"],
        "answer": result["answer"],
        "messages": [message.text for message in result["messages"]],
        "steps": [step["kind"] for step in result["steps"]],
        "tokens": [result["usage"][key] for key in ("input_tokens", "output_tokens")],
        "tool_calls": result["usage"]["tool_calls"],
        "tree": [[n[key] for key in ("id", "parent", "thought", "score", "fate")] for n in nodes],
        "plan": [[step[key] for key in ("id", "status", "result")] for step in steps],
    }
