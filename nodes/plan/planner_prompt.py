"""What the planner is told: the form of a plan, the tools, and where the work stands."""

from collections.abc import Sequence
from datetime import date

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.nodes.plan.lines import write_lines
from mullover.nodes.plan.report import earlier_report, report
from mullover.nodes.plan.stages import goes_on, stage, standing
from mullover.parsing.text import as_text, clip
from mullover.runtime.run import Excerpts, Run, Tools
from mullover.state.learned import Work
from mullover.state.plan.items import StepRecord, and_items
from mullover.state.plan.records import PlanState, reusable, with_status
from mullover.state.plan.steps import Plan
from mullover.state.short_program import NOTES, SHORT_FORM
from mullover.state.turns import TODAY

PLANNER_PROMPT = (
    "Break the task into the few steps that it needs. Independent steps run in parallel. Plan no "
    "step for writing the final answer: that follows by itself."
)
FORM = """Reply with one JSON object, such as:
{"steps": [
 {"id": "s1", "description": "...", "tool": "NAME", "args": {"n": 5}, "depends_on": []},
 {"id": "s2", "tool": "NAME", "for_each": "${s1}", "when": "${item.owed} > 100", \
"args": {"id": "${item.id}"}},
 {"id": "s3", "description": "Work that needs judgement, given ${s2[*].name}"}],
 "more": false}
A step with a tool is one call of it. A step without one is given to an agent.
${s1} is the result of step s1, ${s1.field} a field of it, ${s1[0]} an element, and \
${s1[*].field} that field of every element. Use only fields that the tool's return type, after \
->, has. A step waits for those that it refers to or lists in depends_on. $${x} is the text ${x}.
"for_each" is a reference to a list: the step runs for each ${item}, in parallel, and its result \
is the list of their results.
"when" is a condition in Python's syntax, with no quotes around references. If it is false, the \
item is left out, or the step is skipped, as are steps whose depends_on, args or for_each name it. \
A step that joins branches lists them in "after", not in depends_on: it waits for them, and runs \
even if they were skipped.
"more": true means that you need these results, such as a schema or a search, to plan the rest. \
You will be asked again with them. Use it rather than guess.
If the task needs no steps, reply {"steps": []}."""
_CALLS_SHOWN = 6
GO_ON = (
    "You asked to see these results before planning on. List only the steps to add, with new ids. "
    'They may refer to the steps above. If nothing is left to do, reply {"steps": []}.'
)
FAILED = "To run a failed step again, or to correct it, list it under the same id."
LAST_STAGE = 'This is the last stage that you can plan: with "more": true the task ends unfinished.'
REPLACE = (
    "List only the new steps that take the place of those removed. They may reuse the removed "
    "ids, and may refer to the steps that stay."
)
FOLLOW_UP = (
    "Every step that you list will run, even if it repeats one of these. To use one of these "
    "results without running its step again, refer to it by its id, as in ${ID}, and give your "
    "own steps other ids."
)
REUSE = (
    "A call that finished in the last plan keeps its result and is not made again, unless a step "
    'that it depends on runs. Add "fresh": true to a step that must run again.'
)


def planner_form(tools: Tools, constrained: bool) -> list[str]:
    today = TODAY.format(day=date.today())
    return [SHORT_FORM, today] if constrained else [f"Tools:\n{tools.typed_listing}", FORM, today]


def preface(tools: Tools, constrained: bool) -> str:
    return f"Functions:\n{tools.typed_listing}\n\n" if constrained else ""


def example_turns(constrained: bool, work: Work) -> list[BaseMessage]:
    if not (plan := work.get("plan")):
        return []
    steps, reply = Plan.from_dict(plan).to_dict()["steps"], as_text(plan)
    if constrained:
        reply = f"```python\n{work['code']}\n```" if "code" in work else write_lines(steps)
    return [HumanMessage(f"Task: {work['task']}"), AIMessage(reply)] if reply else []


def planner_text(
    state: PlanState,
    run: Run,
    tools: Tools,
    earlier: list[StepRecord],
    excerpts: Excerpts,
    constrained: bool,
    refused: Sequence[str] = (),
) -> str:
    parts = [run.history.stated_task, *_situation(state, run, earlier, excerpts, constrained)]
    parts += ["\n".join([NOTES, *dict.fromkeys(refused)])] if refused else []
    if not constrained and stage(state) >= run.settings.max_stages:
        parts.append(LAST_STAGE)
    return preface(tools, constrained) + "\n\n".join(parts)


def _situation(
    state: PlanState, run: Run, earlier: list[StepRecord], excerpts: Excerpts, constrained: bool
) -> list[str]:
    current, parts = state["plan"], []
    if earlier:
        parts += [
            f"Steps of earlier tasks:\n{earlier_report(run, earlier, excerpts)}",
            FOLLOW_UP,
        ]
    for number, repair in enumerate(current["repairs"]):
        if constrained and not current["steps"]:  # It copies the steps that it is shown.
            ran = (r for r in and_items(repair["replaced"]) if r["tool"] and "items" not in r)
            calls = [_outcome(r) for r in ran if r["status"] in ("done", "failed")]
            parts.append("\n".join([NOTES, *calls[-_CALLS_SHOWN:], repair["feedback"]]))
            continue
        tried = report(run, repair["replaced"], excerpts, f"tried {number}")
        parts.append(f"Tried and removed:\n{tried}\nReview: {repair['feedback']}")
    for number, removal in enumerate(state.get("overruled", ())):
        gone = report(run, removal["replaced"], excerpts, f"removed {number}")
        parts.append(f"Removed:\n{gone}\n{removal['feedback']}")
    steps = report(run, current["steps"], excerpts, "steps")
    if state["objection"]:
        parts.append(f"The user turned this plan down:\n{steps}")
        stay = ", ".join(record["id"] for record in standing(state))
        wanted = f"Only {stay} will stay. {REPLACE}" if stay else "Write the whole plan again."
        parts.append(f"They said: {state['objection']}\n{wanted}")
    elif goes_on(state):
        parts += [f"Steps so far:\n{steps}", GO_ON]
        parts += [FAILED] if with_status(current["steps"], "failed") else []
    elif current["steps"]:
        parts += [f"Steps that stay:\n{steps}", REPLACE]
    elif current["repairs"] and not constrained:
        parts.append("Write a new plan.")
    if not constrained and (reusable(state) or (state["objection"] and current["repairs"])):
        parts.append(REUSE)
    return parts


def _outcome(record: StepRecord) -> str:
    came = record["result"] if record["status"] == "done" else record["error"]
    args = ", ".join(f"{key}={value!r}" for key, value in record["args"].items())
    return f"{record['id']} = {record['tool']}({args}) -> {clip(as_text(came), 300)}"
