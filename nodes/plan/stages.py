"""Planning in stages: a plan with `more` goes back to the planner once its steps have run."""

from mullover.parsing.text import digest
from mullover.state.plan.items import StepRecord, and_items
from mullover.state.plan.records import PlanState, plan_of, with_status


def goes_on(state: PlanState) -> bool:
    """Whether a stage has run to its end, and the planner wants its results."""
    return state["next"] == "reflector" and state.get("more", False)


def following(state: PlanState) -> str:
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


def findings(state: PlanState) -> list[str]:
    """With those of the stage that has just run. They stay the same if it only repeated work."""
    if not goes_on(state):
        return []
    found = {
        digest(r["tool"] or r["description"], r.get("input"), r.get("result"), r.get("error"))
        for r in and_items(state["plan"]["steps"])
    }
    return [*state.get("findings", ()), digest(sorted(found))]
