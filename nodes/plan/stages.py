"""Planning in stages: a plan with `more` goes back to the planner once its steps have run."""

from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import PlanState, plan_of, with_status


def goes_on(state: PlanState) -> bool:
    """Whether a stage has run to its end, and the planner wants its results."""
    return state["next"] == "reflector" and state.get("more", False)


def after_executor(state: PlanState) -> str:
    return "planner" if goes_on(state) else state["next"]


def stage(state: PlanState) -> int:
    """The number of the stage that the planner is asked for. A repair starts no new one."""
    return state.get("stage", 1) + goes_on(state)


def standing(state: PlanState) -> list[StepRecord]:
    """The steps that the planner adds to. A person who turns a stage down keeps those before it."""
    records: list[StepRecord] = state["plan"]["steps"]
    if not state["objection"]:
        return records
    if stage(state) == 1:
        return []
    new = plan_of(records).subtree(*with_status(records, "pending"))
    return [record for record in records if record["id"] not in new]
