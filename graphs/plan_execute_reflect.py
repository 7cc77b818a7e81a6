"""Plan-execute-reflect: make a plan, run it at its critical path, repair only what broke."""

from collections.abc import Iterable
from functools import partial
from operator import itemgetter
from typing import Unpack

from langgraph.graph import START

from mullover.graphs.react import react
from mullover.graphs.shared import SharedWithTools, builder
from mullover.nodes.plan.answer import answer
from mullover.nodes.plan.computing import Computer
from mullover.nodes.plan.executor import Executor
from mullover.nodes.plan.planner import Planner
from mullover.nodes.plan.reflector import Reflector
from mullover.nodes.plan.stages import following
from mullover.nodes.program.build import is_installed
from mullover.nodes.program.dry_run import dry_run
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.pattern import Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.plan.records import PlanInput, PlanResult, PlanState, with_ready_plan


@builder("plan")
def plan_execute_reflect(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    planner: ModelLike = None,
    reflector: ModelLike = None,
    executor: Subgraph | None = None,
    judge: Judge | None = None,
    review_plan: bool = False,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Make a plan, run each step as soon as it can run, review the results, and repair what broke.

    Args:
        planner: The model that plans. By default it is `model`, which also writes the answer.
        reflector: The model that reviews the results. By default it is `model`.
        executor: The pattern or agent that runs the steps with no tool. By default it is ReAct.
        judge: `judge(task, answer)`, whose score replaces the reflector's.
        review_plan: Pause for a person's decision before each new plan runs.
    """
    model, tools = Model.of(model), list(tools)
    running = Executor(executor or react(model, tools))
    computer = Computer(dry_run) if is_installed() else None
    planning = Planner(model.unless(planner), review_plan, running, computer)
    reflecting = Reflector(model.unless(reflector), judge is not None, computer)

    graph = Pattern(
        model=model,
        tools=tools,
        state=PlanState,
        begin=planning.begin,
        input=PlanInput,
        read_input=with_ready_plan,
        result=PlanResult,
        roles=["planner", "reflector", "answer"],
        run_only=True,
        **shared,
    )
    graph.add_node("planner", planning.planner)
    graph.add_node("executor", running.executor, runs=running.agent)
    graph.add_node("reflector", reflecting.reflector)
    graph.add_node("answer", partial(answer, judge, shared.get("output_type") is not None))

    chosen = itemgetter("next")
    graph.add_edge(START, "planner")
    graph.add_conditional_edges(
        "planner", chosen, [*(["review"] if review_plan else []), "executor", "answer"]
    )
    if review_plan:
        graph.add_node("review", planning.review)
        graph.add_conditional_edges("review", chosen, ["executor", "planner", "answer"])
    graph.add_conditional_edges("executor", following, ["reflector", "planner", "answer"])
    graph.add_conditional_edges("reflector", following, ["answer", "executor", "planner"])
    graph.add_conditional_edges("answer", chosen, ["executor", "planner"] if judge else [])
    return graph.compile()
