"""A plan's state as text, for the models that plan, review and answer."""

from collections.abc import Iterable, Iterator
from typing import Any

from mullover.parsing.text import as_text
from mullover.runtime.run import Entry, Excerpts, Run
from mullover.state.plan.items import StepRecord, item_records, tally
from mullover.state.plan.records import PlanState, removals

_SHORT = 2000  # Characters of an error, or of an argument that is a long result.
_SAMPLE = 5  # How many of a loop's results a review is shown.
_FAILURES = 20  # How many of a loop's failures are shown, those with a new error first.
_ABOVE = "done; its result is in the conversation above"
_REMOVED = (
    "Steps that were removed from the plan. Those that finished did take effect. The work of the "
    "others is not done, unless a step above did it:"
)


def report(
    run: Run, records: Iterable[StepRecord], excerpts: Excerpts, name: str, calls: bool = False
) -> str:
    """A line for each step and item. With `calls`, for a review, there is one for each call that
    an agent made, and only a sample of a loop's results. `name` tells a request's lists apart."""
    entries = []
    for record in _listed(records, _SAMPLE if calls else None):
        run.results.add_images(record.get("images", {}))  # They may be from before a resume.
        entries.append(_entry(run, record))
        for call, text in run.results.value(record.get("calls", ())) if calls else ():
            entries.append(
                Entry(f"  The agent of {record['id']} called {run.shown(call, 1000)}", text)
            )
    return excerpts.text(name, entries) or "(no steps)"


def earlier_report(run: Run, records: Iterable[StepRecord], excerpts: Excerpts) -> str:
    """The steps of earlier tasks, without the results that the conversation shows."""
    said, entries = "".join(f"{message.text}\n" for message in run.history.earlier_turns()), []
    for record in _listed(records, None):
        run.results.add_images(record.get("images", {}))
        entry = _entry(run, record)
        if record["tool"] and f") -> {entry.text}\n" in said:
            entry = Entry(entry.label, _ABOVE, is_result=False)
        entries.append(entry)
    return excerpts.text("earlier", entries)


def _listed(records: Iterable[StepRecord], sample: int | None) -> Iterator[StepRecord]:
    for record in records:
        items = item_records(record)
        done = [item for item in items if item["status"] == "done"][:sample]
        failed = [item for item in items if item["status"] == "failed"]
        firsts = {as_text(item["error"]): item["index"] for item in reversed(failed)}
        failed.sort(key=lambda item: firsts[as_text(item["error"])] != item["index"])
        shown = sorted([*done, *failed[:_FAILURES]], key=lambda item: item["index"])
        left_out = sum(item["status"] in ("done", "failed") for item in items) - len(shown)
        yield record | {"left_out": left_out} if left_out else record
        yield from shown


def _entry(run: Run, record: StepRecord) -> Entry:
    call = f"{record['tool']}({as_text(shown_args(run, record))})" if record["tool"] else ""
    about = record["description"]
    if "index" in record:  # Its loop has the description.
        about, call = "", call if "call" in record else as_text(record["input"])
    rules = [f"({key} {record[key]})" for key in ("for_each", "when") if key in record]
    rules += [f"({record['note']})"] if "note" in record else []
    what = " ".join(filter(None, [f"{record['id']}:", about, call, *rules]))
    if "items" in record:
        text = f"FAILED: {tally(record)}" if record["status"] == "failed" else tally(record)
        if "left_out" in record:
            text += f" ({record['left_out']} of those that ran are not listed)"
        return Entry(what, text, stays=True)
    if record["status"] == "skipped":
        return Entry(what, f"SKIPPED, as planned: {record['reason']}", stays=True)
    if record["status"] == "done":
        if record.get("reused"):
            source = "an earlier task's" if record.get("earlier") else "an earlier"
            what += f" ({source} result; not run again)"
        return Entry(what, shown_result(run, record))
    if record["status"] == "failed":
        return Entry(what, f"FAILED: {run.shown(record['error'], _SHORT)}", stays=True)
    needs = f" (needs {', '.join(record['depends_on'])})" if record["depends_on"] else ""
    return Entry(what, f"NOT RUN{needs}", stays=True)


def result_of(run: Run, record: StepRecord) -> Any:
    """A step's whole result. That of a loop holds a reference for each long one in it."""
    result = record["result"]
    return (
        list(map(run.results.value, result)) if type(result) is list else run.results.value(result)
    )


def shown_result(run: Run, record: StepRecord, limit: int | None = None) -> str:
    result = result_of(run, record) if type(record["result"]) is list else record["result"]
    return run.shown(result, limit)


def shown_args(run: Run, record: StepRecord) -> dict[str, Any]:
    """A step's arguments, with the long ones cut."""
    args = record["input" if "input" in record else "args"].items()
    return {k: run.shown(v, _SHORT) if run.results.is_reference(v) else v for k, v in args}


def results(run: Run, state: PlanState, excerpts: Excerpts, calls: bool = False) -> str:
    """All that was done for the task, and all that was given up."""
    records = state["plan"]["steps"]
    parts = [run.history.stated_task, f"Results:\n{report(run, records, excerpts, 'steps', calls)}"]
    shown = {record.get("call") for record in records if record.get("reused")}
    for number, removal in enumerate(removals(state)):
        gone = [r for r in removal["replaced"] if "call" not in r or r["call"] not in shown]
        if gone:
            why = run.shown(removal["feedback"] or removal["fault"])
            listed = report(run, gone, excerpts, f"removed {number}", calls)
            parts.append(f"{_REMOVED}\n{listed}\nWhy they were removed: {why}")
    return "\n\n".join(parts)
