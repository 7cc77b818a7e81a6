"""Cases of the Berkeley Function Calling Leaderboard, graded by the rules of its AST checker.

The data is read from the `bfcl-eval` package (Apache-2.0), which is never imported.
"""

import importlib.util
import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

from langchain_core.tools import StructuredTool

from benchmarks import tuning_calls

REPORTED, TUNING = ("multiple", "live_simple"), ("simple_python", "own")
READ = 30  # The first cases of each reported category, whose wrong calls have been read.
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
PYTHON_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


@dataclass(frozen=True)
class Case:
    id: str
    messages: list
    functions: list
    answer: dict  # {function: {parameter: possible values}}, where "" allows leaving it out.

    def tools(self):
        return [
            StructuredTool(
                name=function["name"],
                description=function["description"],
                args_schema=function["parameters"],
                func=lambda **_: "ok",
            )
            for function in self.functions
        ]

    def fault(self, name, args):
        """Why the call is wrong, or "" if it is right."""
        [(wanted, answers)] = self.answer.items()
        if name not in (wanted, wanted.replace(".", "_")):
            return "wrong function"
        schema = next(f["parameters"] for f in self.functions if f["name"] == wanted)
        for key in [*schema["required"], *(k for k in answers if "" not in answers[k])]:
            if key not in args:
                return f"missing parameter: {key}"
        for key, value in args.items():
            if key not in schema["properties"] or key not in answers:
                return f"unexpected parameter: {key}"
            if why := value_fault(value, schema["properties"][key], answers[key]):
                return f"{why}: {key}"
        return ""


def cases(category, count):
    """The first `count` of a fixed shuffle, so a smaller count is a prefix of a larger one."""
    if category == "own":
        return [own_case(n, *case) for n, case in enumerate(tuning_calls.CASES[:count])]
    if (package := importlib.util.find_spec("bfcl_eval")) is None:
        raise SystemExit("The BFCL data is missing: pip install --no-deps bfcl-eval==2026.3.23")
    data, file = Path(package.submodule_search_locations[0], "data"), f"BFCL_v4_{category}.json"
    answers = {row["id"]: row["ground_truth"][0] for row in rows(data / "possible_answer" / file)}
    found = []
    for row in rows(data / file):
        functions = [f | {"parameters": json_schema(f["parameters"])} for f in row["function"]]
        found.append(Case(row["id"], row["question"][0], functions, answers[row["id"]]))
    random.Random(0).shuffle(found)
    return found[READ if category in REPORTED else 0 :][:count]


def own_case(number, request, name, answers):
    function = {"name": name, **tuning_calls.TOOLS[name]}
    fields = function["parameters"]["properties"]
    for key in (key for key in fields if "default" in fields[key]):
        if "" in (given := answers.get(key, [""])):
            answers = answers | {key: [*given, fields[key]["default"]]}
    return Case(f"own_{number}", [("user", request)], [function], {name: answers})


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def json_schema(node):
    kind = node.get("type", "any")
    schema = node | {"type": JSON_TYPES.get(kind, kind)}
    if "properties" in node:
        schema["properties"] = {k: json_schema(v) for k, v in node["properties"].items()}
    if "items" in node:
        schema["items"] = json_schema(node["items"])
    return schema


def value_fault(value, schema, answers):
    kind = PYTHON_TYPES[schema["type"]]
    inner = PYTHON_TYPES[schema["items"]["type"]] if kind is list else None
    if kind is float and type(value) is int:
        value = float(value)
    given = answer_type(answers, kind)
    if type(value) not in (kind, given):
        return "wrong type"
    # As in BFCL, an int is no float inside a list, unless the parameter may be left out.
    if type(value) is kind is list and not any(items_fit(value, inner, a) for a in answers):
        return "wrong type"
    if given is not kind:  # Such as a variable's name for a list, which must match exactly.
        right = value in answers
    elif kind is dict:
        right = any(dict_fits(value, answer) for answer in answers)
    elif inner is dict:
        right = any(len(a) == len(value) and all(map(dict_fits, value, a)) for a in answers)
    elif kind is list:
        right = any([*map(standard, value)] == [*map(standard, a)] for a in answers)
    else:
        right = standard(value) in map(standard, answers)
    return "" if right else "wrong value"


def answer_type(answers, declared):
    return next((type(answer) for answer in answers if answer != ""), declared)


def items_fit(items, kind, answer):
    return type(answer) is not list or {*map(type, items)} <= {kind, answer_type(answer, kind)}


def dict_fits(value, answer):
    return (
        type(value) is type(answer) is dict
        and all(standard(v) in map(standard, answer.get(k, [])) for k, v in value.items())
        and all(key in value or "" in possible for key, possible in answer.items())
    )


def standard(value):
    """A string without the case, spaces and punctuation that BFCL ignores."""
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./_*^-]", "", value).lower().replace("'", '"')
