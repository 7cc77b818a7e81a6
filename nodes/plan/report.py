"""A plan's state as text, for the models that plan, review and answer."""

from collections.abc import Iterable

from mullover.parsing.text import as_text, clip
from mullover.runtime.run import Run
from mullover.state.planning import StepRecord


def report(run: Run, records: Iterable[StepRecord], room: int | None) -> str:
    limit = run.settings.max_observation if room is None else max(room, 50)
    return "\n".join(_line(record, limit) for record in records) or "(no steps)"


def _line(record: StepRecord, limit: int) -> str:
    args = clip(as_text(record.get("input", record["args"])), limit)
    call = f"{record['tool']}({args})" if record["tool"] else ""
    what = " ".join(filter(None, [record["description"], call]))
    if record["status"] == "done":
        what += " (an earlier result; not run again)" if record.get("reused") else ""
        return f"{record['id']}: {what} -> {clip(as_text(record['result']), limit)}"
    if record["status"] == "failed":
        return f"{record['id']}: {what} -> FAILED: {clip(record['error'], limit)}"
    needs = f" (needs {', '.join(record['depends_on'])})" if record["depends_on"] else ""
    return f"{record['id']}: {what} -> NOT RUN{needs}"


def results(run: Run, records: Iterable[StepRecord], room: int | None) -> str:
    return f"Task: {run.task}\n\nResults:\n{report(run, records, room)}"
