"""Plan-execute-reflect: make a plan, run it at its critical path, repair only what broke."""

from collections.abc import Iterable
from functools import partial
from operator import itemgetter

from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.graphs.react import react
from mullover.nodes.plan.answer import answer
from mullover.nodes.plan.executor import Executor
from mullover.nodes.plan.planner import Planner
from mullover.nodes.plan.reflector import Reflector
from mullover.runtime import nesting
from mullover.runtime.model import Model, ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring, names
from mullover.runtime.toolbox import Toolbox, ToolLike
from mullover.state.planning import PlanInput, PlanResult, PlanState
from mullover.state.settings import Settings


def plan_execute_reflect(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    planner: ModelLike = None,
    reflector: ModelLike = None,
    executor: nesting.Graph | None = None,
    judge: nesting.Judge | None = None,
    review_plan: bool = False,
    once: Iterable[str] = (),
    approve: Iterable[str] = (),
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """`executor` runs the steps that have no tool; `review_plan` pauses before a plan runs."""
    model, tools = Model.of(model), list(tools)
    once, approve = names(once), names(approve)
    # The user's own executor may have tools that these lists name.
    toolbox = Toolbox(tools, () if executor else once | approve)
    planning = Planner(model.unless(planner), toolbox, review_plan)
    running = Executor(toolbox, executor or react(model, tools))
    reflecting = Reflector(model.unless(reflector), has_judge=judge is not None)

    graph = Wiring(
        PlanState,
        planning.fresh,
        model,
        output_type,
        settings,
        once=once,
        approve=approve,
        input=PlanInput,
        result=PlanResult,
    )
    graph.node("planner", planning.planner)
    graph.node("executor", running.executor, runs=running.agent)
    graph.node("reflector", reflecting.reflector)
    graph.node("answer", partial(answer, judge))

    following = itemgetter("next")
    graph.edge("begin", "planner")
    graph.then("planner", "review" if review_plan else "executor", "answer", by=following)
    if review_plan:
        graph.node("review", planning.review)
        graph.then("review", "executor", "planner", "answer", by=following)
    graph.then("executor", "reflector", "answer", by=following)
    graph.then("reflector", "answer", "executor", "planner", by=following)
    graph.then("answer", *(("executor", "planner") if judge else ()), by=following)
    return graph.compile("plan", checkpointer, store)
