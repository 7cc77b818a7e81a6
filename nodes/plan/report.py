"""A plan's state as text, for the models that plan, review and answer."""

from collections.abc import Iterable

from mullover.parsing.text import as_text, clip
from mullover.runtime.run import Run
from mullover.state.planning import PlanState, StepRecord, removals

_REMOVED = (
    "Steps that were removed from the plan. Those that finished did take effect. The work of the "
    "others is not done, unless a step above did it:"
)


def report(run: Run, records: Iterable[StepRecord], room: int | None) -> str:
    limit, records = _limit(run, room), list(records)
    for record in records:  # They may be from before a resume.
        run.session.images.update(record.get("images", {}))
    return "\n".join(_line(record, limit) for record in records) or "(no steps)"


def _line(record: StepRecord, limit: int) -> str:
    args = clip(as_text(record.get("input", record["args"])), limit)
    call = f"{record['tool']}({args})" if record["tool"] else ""
    what = " ".join(filter(None, [record["description"], call]))
    if record["status"] == "done":
        if record.get("reused"):
            source = "an earlier task's" if record.get("earlier") else "an earlier"
            what += f" ({source} result; not run again)"
        return f"{record['id']}: {what} -> {clip(as_text(record['result']), limit)}"
    if record["status"] == "failed":
        return f"{record['id']}: {what} -> FAILED: {clip(record['error'], limit)}"
    needs = f" (needs {', '.join(record['depends_on'])})" if record["depends_on"] else ""
    return f"{record['id']}: {what} -> NOT RUN{needs}"


def results(run: Run, state: PlanState, room: int | None) -> str:
    """All that was done for the task, and all that was given up."""
    records = state["plan"]["steps"]
    parts = [f"Task: {run.task}", f"Results:\n{report(run, records, room)}"]
    shown = {record.get("call") for record in records if record.get("reused")}
    for removal in removals(state):
        gone = [r for r in removal["replaced"] if "call" not in r or r["call"] not in shown]
        if gone:
            why = clip(removal["feedback"] or removal["fault"], _limit(run, room))
            parts.append(f"{_REMOVED}\n{report(run, gone, room)}\nWhy they were removed: {why}")
    return "\n\n".join(parts)


def _limit(run: Run, room: int | None) -> int:
    return run.settings.max_observation if room is None else max(room, 50)
