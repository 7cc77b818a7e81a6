"""Reasoning patterns as LangGraph graphs with one input, one result and one budget."""

import ast
from importlib import import_module
from typing import TYPE_CHECKING, Any

# The public names. Each loads at first use, from the module given here: LangGraph takes a second
# to import, and `mullover --help` needs none.
if TYPE_CHECKING:
    from mullover.server.app import create_app as create_app
    from mullover.views.view import view as view
    from mullover.evals.comparison import compare as compare
    from mullover.evals.learning import Learned as Learned
    from mullover.evals.learning import learn as learn
    from mullover.graphs.auto import auto as auto
    from mullover.graphs.cascade import cascade as cascade
    from mullover.graphs.vote import vote as vote
    from mullover.graphs.chain_of_thought import chain_of_thought as chain_of_thought
    from mullover.graphs.deliberate import deliberate as deliberate
    from mullover.graphs.judges import match_judge as match_judge
    from mullover.graphs.judges import rubric_judge as rubric_judge
    from mullover.graphs.plan_execute_reflect import plan_execute_reflect as plan_execute_reflect
    from mullover.graphs.program import program as program
    from mullover.runtime.graph.compiled import CompiledPattern as CompiledPattern
    from mullover.runtime.tool_calls.tool import ToolInfo as ToolInfo
    from mullover.graphs.react import react as react
    from mullover.graphs.reflexion import reflexion as reflexion
    from mullover.graphs.tree_of_thoughts import tree_of_thoughts as tree_of_thoughts
    from mullover.models.errors import ModelError as ModelError
    from mullover.models.profile import Profile as Profile
    from mullover.models.providers import load_model as load_model
    from mullover.models.providers import with_profile as with_profile
    from mullover.runtime.context.memory import Memory as Memory
    from mullover.state.contract import Verdict as Verdict
    from mullover.state.plan.steps import Plan as Plan
    from mullover.state.problem import Problem as Problem
    from mullover.state.settings import Limits as Limits
    from mullover.state.settings import Settings as Settings
    from mullover.runtime.pattern import Pattern as Pattern
    from mullover.runtime.run import Run as Run
    from mullover.tools.environment import Environment as Environment
    from mullover.runtime.run import BudgetExceeded as BudgetExceeded
    from mullover.runtime.run import Entry as Entry
    from mullover.runtime.run import Excerpts as Excerpts
    from mullover.runtime.run import Question as Question
    from mullover.runtime.run import ToolCall as ToolCall
    from mullover.parsing.errors import FormatError as FormatError
    from mullover.state.contract import Input as Input
    from mullover.state.contract import Result as Result
    from mullover.runtime.run import ToolError as ToolError
    from mullover.state.contract import State as State
    from mullover.runtime.nesting.as_tool import as_tool as as_tool
    from mullover.state.tree import tree_to_mermaid as tree_to_mermaid
else:
    _MODULES = {
        alias.name: node.module
        for node in ast.walk(ast.parse(__spec__.loader.get_source(__name__)))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mullover.")
        for alias in node.names
    }
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'mullover' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
