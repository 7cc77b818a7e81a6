"""Patterns by the names that the command line and the server use."""

from collections.abc import Callable
from functools import partial

from mullover.graphs.auto import auto
from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.deliberate import deliberate
from mullover.graphs.direct import direct
from mullover.graphs.plan_execute_reflect import plan_execute_reflect
from mullover.graphs.program import program
from mullover.graphs.react import react
from mullover.graphs.reflexion import reflexion
from mullover.graphs.tree_of_thoughts import tree_of_thoughts
from mullover.runtime.graph.compiled import CompiledPattern

# A pattern is registered here alone. tests/graphs/test_catalog.py names what else it needs.
SERVED: dict[str, Callable[..., CompiledPattern]] = {
    "cot": chain_of_thought,
    "react": react,
    "plan": plan_execute_reflect,
    "tree": tree_of_thoughts,
    "reflexion": reflexion,
    "deliberate": deliberate,
    "auto": auto,
    "program": program,
}
# With the baselines of a comparison.
BUILDERS = SERVED.copy()
BUILDERS.update(direct=direct, act=partial(react, thoughts=False))
