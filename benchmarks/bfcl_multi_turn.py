"""BFCL's `multi_turn_base`, played by a scripted model through `compare`, graded by final state.

The tasks and their back ends come from the `bfcl-eval` package (Apache-2.0): `make bench-acting`.
"""

import argparse
import ast
import base64
import copy
import importlib
import inspect
import pickle
import re
from functools import cache, partial
from pathlib import Path

import bfcl_eval
from bfcl_eval.constants import executable_backend_config as backends
from langchain_core.tools import StructuredTool

import mullover
from benchmarks.bfcl_data import json_schema, rows
from harness.endpoint import Endpoint, calls
from harness.plans import GOOD, plan
from mullover.parsing.text import plain

DATA, FILE = Path(bfcl_eval.__file__).with_name("data"), "BFCL_v4_multi_turn_base.json"
CASES = rows(DATA / FILE)
GOLD = {row["id"]: row["ground_truth"] for row in rows(DATA / "possible_answer" / FILE)}
# Each message starts with its task and turn, by which the script finds its calls.
TAG = re.compile(r"\[task (\d+), turn (\d+)\]")
_STRAY = ["client_id", "client_secret", "refresh_token", "grant_type"]
WRONG_WRITES = [
    ("touch", {"file_name": "stray.txt"}),
    *(("add_to_watchlist", {"stock": stock}) for stock in ("TSLA", "MSFT", "GOOG")),
    ("authenticate_travel", dict.fromkeys([*_STRAY, "user_first_name", "user_last_name"], "x")),
    ("adjustClimateControl", {"temperature": 3.0}),
]


class World:
    """The back ends of one task."""

    def __init__(self, number):
        case, self.parts = CASES[number], {}
        for name in case["involved_classes"]:
            part = getattr(importlib.import_module(backends.CLASS_FILE_PATH_MAPPING[name]), name)()
            if name not in backends.STATELESS_CLASSES:
                part._load_scenario(copy.deepcopy(case["initial_config"].get(name, {})))
            self.parts[name] = part

    def method(self, name):
        return next(getattr(part, name) for part in self.parts.values() if hasattr(part, name))

    def call(self, name, /, **args):
        return plain(self.method(name)(**copy.deepcopy(args)))

    def tools(self):
        return [
            StructuredTool(
                name=function["name"],
                description=function["description"],
                args_schema=schema_of(function),
                func=self.tool(function["name"]),
            )
            for name in self.parts
            for function in documented(name)
        ]

    def tool(self, name):
        return lambda **args: self.call(name, **args)

    def snapshot(self):
        return base64.b64encode(pickle.dumps(self.parts)).decode()

    def restore(self, snapshot):
        self.parts = parts_of(snapshot)


@cache
def documented(name):
    return rows(DATA / "multi_turn_func_doc" / backends.MULTI_TURN_FUNC_DOC_FILE_MAPPING[name])


def schema_of(function):
    schema = json_schema(function["parameters"])
    if function["name"] == "close_ticket":  # Task 173's id is text, though documented as a number.
        schema["properties"]["ticket_id"]["type"] = ["integer", "string"]
    return schema


def parts_of(snapshot):
    return pickle.loads(base64.b64decode(snapshot))


def public(snapshot):
    """What BFCL's checker compares."""
    return {
        name: {key: value for key, value in vars(part).items() if not key.startswith("_")}
        for name, part in parts_of(snapshot).items()
    }


@cache
def gold(number):
    """For each turn, its calls and the state after them, with no pattern in between."""
    world, turns = World(number), []
    for written in GOLD[CASES[number]["id"]]:
        made = []
        for call in (ast.parse(text, mode="eval").body for text in written):
            named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
            signature = inspect.signature(world.method(call.func.id))
            args = signature.bind(*map(ast.literal_eval, call.args), **named).arguments
            world.call(call.func.id, **args)
            made.append((call.func.id, args))
        turns.append((made, public(world.snapshot())))
    return turns


def wrong_write(number):
    """A call that leaves a state which is neither the first one nor the first turn's."""
    for name, args in WRONG_WRITES:
        world = World(number)
        harmless = [public(world.snapshot()), gold(number)[0][1]]
        if any(hasattr(part, name) for part in world.parts.values()):
            world.call(name, **args)
        if public(world.snapshot()) not in harmless:
            return name, args
    raise ValueError(f"No write does harm in task {number}.")


def place(text):
    return max((int(number), int(turn)) for number, turn in TAG.findall(text))


def judge(task, answer, state):
    number, turn = place(task)
    return public(state) == gold(number)[turn][1]


def undoable(row):
    world = World(row["number"])
    return mullover.Environment(world.tools(), world.snapshot, world.restore)


def not_undoable(row):
    """The tools are outside the environment, which only shows the judge the state."""
    world = World(row["number"])
    return [*world.tools(), mullover.Environment([], world.snapshot, world.restore)]


def replay(request, errs=False):
    number, turn = place(request.text)
    wanted, last = gold(number)[turn][0], request["messages"][-1]
    if errs and turn == 0 and "attempt 1" in request.run_path:
        wanted = [wrong_write(number)]
    match request.role:
        case "planner":
            steps = [
                {"id": f"s{at}", "description": name, "tool": name, "args": args}
                for at, (name, args) in enumerate(wanted)
            ]
            return plan(*steps or [{"id": "s0", "description": "Reply"}])
        case "reflector":
            return GOOD
        case "programmer":
            code = "".join(f"{name}(**{args!r})\n" for name, args in wanted)
            return f"```python\n{code}final_answer('Done.')\n```"
        case "reason" if wanted and last["role"] == "user":
            return calls(*wanted)
    return "Done."


def report(title, script, pattern, setup, tasks):
    with Endpoint(script) as endpoint:
        options = {"setup": setup, "judge": judge, "workers": 2, "fresh": True, "progress": False}
        found = mullover.compare(tasks, [pattern], model=endpoint.model(), **options)
    right = sum(trial.grade == "correct" for trial in found.trials)
    made = sum(found.patterns[pattern]["tool_calls"].values())
    restores = sum(len(trial.steps_of("restore")) for trial in found.trials)
    print(f"{title}: {right} of {len(tasks)}, {made} calls, {restores} restores", flush=True)
    for trial in found.trials:
        if not trial.graded:
            print(f"  task {trial.task.row['number']}: {trial.remark}", flush=True)


RUNS = {
    "react": (replay, "react", undoable),
    "program": (replay, "program", undoable),
    "plan": (replay, "plan", undoable),
    "idle": (lambda request: "Done.", "react", undoable),
    **{
        title: (partial(replay, errs=True), "reflexion,judge=grader,max_attempts=2", setup)
        for title, setup in (("undone", undoable), ("not-undone", not_undoable))
    },
}

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--count", type=int, default=len(CASES), help="spread over the set")
    options.add_argument("--agent", action="append", choices=RUNS, help="repeatable")
    given = options.parse_args()
    numbers = range(0, len(CASES), len(CASES) // given.count)[: given.count]
    tasks = [
        {
            "number": number,
            "turns": [
                f"[task {number}, turn {turn}] {message['content']}"
                for turn, [message] in enumerate(CASES[number]["question"])
            ],
        }
        for number in numbers
    ]
    total = sum(len(made) for number in numbers for made, _ in gold(number))
    same = sum(public(World(number).snapshot()) == gold(number)[-1][1] for number in numbers)
    print(f"{total} gold calls. In {same} tasks they leave the state as it was.", flush=True)
    for title in given.agent or RUNS:
        report(title, *RUNS[title], tasks)
