"""A pattern is registered in graphs/catalog.py. This names whatever else it still needs."""

import json
import re
from pathlib import Path

import pytest

import mullover
from harness.solver import build, solver
from mullover.cli.run import _PATTERNS as HELP
from mullover.graphs.builders import Builder
from mullover.graphs.catalog import BUILDERS, SERVED
from mullover.graphs.descriptions import DESCRIPTIONS
from mullover.state.roles import ROLES

ROOT = Path(__file__).parents[2]
CONFIGS = {"langgraph.json": "./graphs/served.py", "deploy/langgraph.json": "./server.py"}


@pytest.mark.parametrize("name", SERVED)
def test_a_registered_pattern_has_all_that_it_needs(name, serve):
    to_do, builder = [], SERVED[name]
    for config, file in CONFIGS.items():
        graphs = json.loads((ROOT / config).read_text(encoding="utf-8"))["graphs"]
        entry = {"path": f"{file}:{name}", "description": DESCRIPTIONS[name]}
        if graphs.get(name) != entry:
            to_do.append(f'Add "{name}": {json.dumps(entry)} to the graphs of {config}.')
        to_do += [f"Remove {other} from {config}." for other in graphs.keys() - SERVED.keys()]
    if getattr(mullover, builder.__name__, None) is not builder:
        to_do.append(f"Import {builder.__name__} in src/mullover/__init__.py.")
    if name not in re.findall(r"\w+", HELP):
        to_do.append("Name it in the help for --pattern, in cli/run.py.")
    endpoint = serve(solver)
    result = build(name, endpoint.model()).invoke({"task": "What is 20 plus 22?"})
    if result["answer"] != "42":
        to_do.append(f"Script its replies in harness/solver.py: it answers {result['answer']!r}.")
    roles = {request.role for request in endpoint.requests}
    to_do += [f"Add the role {role!r} to state/roles.py." for role in roles - ROLES]
    assert not to_do, "\n".join([f"To finish registering {name}:", *to_do])


@pytest.mark.parametrize("build", [*BUILDERS.values(), mullover.vote, mullover.cascade])
@pytest.mark.parametrize("keyword", ["setings", "read_input", "roles", "shared"])
def test_a_builder_refuses_a_keyword_that_is_not_its_own(build, keyword):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        build(**{keyword: None})


def test_only_a_builder_with_tools_takes_the_rules_about_them():
    assert {name for name in BUILDERS if not Builder(name).takes("once")} == {
        "cot",
        "tree",
        "direct",
    }
    with pytest.raises(TypeError, match=r"chain_of_thought\(\).*'approve'"):
        mullover.chain_of_thought(approve=["send"])


@pytest.mark.parametrize("name", [name for name in BUILDERS if Builder(name).takes("judge")])
def test_a_judge_that_is_no_function_is_refused_at_once(name):
    with pytest.raises(TypeError, match="`judge` is a function"):
        BUILDERS[name](judge="strict")
