"""What a step's agent is asked: the step, and once each result that the step depends on."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mullover.nodes.plan.report import shown_result
from mullover.parsing.references import ITEM, referenced_steps, resolve
from mullover.parsing.text import as_text, clip
from mullover.runtime.run import Entry, Run
from mullover.state.plan.items import StepRecord, item_records
from mullover.state.plan.records import pending
from mullover.state.plan.steps import PlanStep

STEP_TASK = "Do only this step of the task below: {step}"
TRUE_OR_FALSE = "A condition reads this step's answer, so it must be one word: true or false."
NEEDS = "Results that this step needs:"
_REFERENCE = re.compile(r"(?<!\$)\$\{([^{}$]+)\}")
_INLINE = 2000  # Characters of results in the step's own text, which notes can never replace.


class StepTask(NamedTuple):
    text: str
    notes: str
    listed: list[Entry]  # The results that `text` and `notes` do not hold.


def step_task(
    run: Run, step: StepRecord, needs: list[StepRecord], results: Mapping[str, Any], tested: bool
) -> StepTask:
    """A `tested` step must give true or false. Raises FormatError if a reference names nothing."""
    room = min(_INLINE, run.settings.max_observation)
    inline: set[str] = set()
    fields: dict[str, dict[str, Any]] = {}  # By step, those that are too long for the text.

    def placed(match: re.Match[str]) -> str:
        nonlocal room
        name, value = match[1].strip(), resolve(match[0], results)
        if (length := len(as_text(value))) <= room:
            room -= length
            inline.add(name)
            return match[0]
        if name not in results:
            fields.setdefault(next(referenced_steps(match[0], results)), {})[name] = value
        return f"[the result of {name}]"

    text, args = resolve(_replaced([step["description"], step["args"]], placed), results)
    listed = []
    for need in _with_item(step, needs, results) if "for_each" in step else needs:
        id_ = need["id"]
        for each in (need, *need.get("items", ())):
            run.results.add_images(each.get("images", {}))  # They may be from before a resume.
        if need["status"] == "skipped":
            listed.append(Entry(_label(need), f"SKIPPED: {need['reason']}"))
        elif id_ in fields:
            listed += [Entry(name, run.shown(value)) for name, value in fields[id_].items()]
            listed.append(Entry(_label(need), shown_result(run, need, 0)))
        elif id_ not in inline:
            done = [item for item in item_records(need) if item["status"] == "done"]
            listed += [Entry(_label(each), shown_result(run, each)) for each in done or [need]]
    notes = [f"With: {as_text(args)}"] if args else []
    notes += [re.sub("^Task:", "The whole task:", run.history.stated_task)]
    notes += [TRUE_OR_FALSE] if tested else []
    return StepTask(STEP_TASK.format(step=as_text(text)), "\n\n".join(notes), listed)


def _with_item(
    step: StepRecord, needs: list[StepRecord], results: Mapping[str, Any]
) -> list[StepRecord]:
    """An item's agent gets its own element in place of the whole list."""
    hidden = set(referenced_steps(step["for_each"], results))
    hidden -= set(referenced_steps([step["description"], step["args"]], results))
    item = pending(PlanStep(ITEM, "the element that this step is for"))
    item |= {"status": "done", "result": results[ITEM]}
    return [item, *(need for need in needs if need["id"] not in {ITEM, *hidden})]


def _label(need: StepRecord) -> str:
    """What a step was, without the results that went into it."""
    if "index" in need:
        return f"{need['id']}: {need['tool'] or ''}({clip(as_text(need['input']), 200)})"
    planned = [need["description"], need["args"]]
    text, args = _replaced(planned, lambda match: f"[the result of {match[1]}]")
    call = f"{need['tool']}({as_text(args)})" if need["tool"] else ""
    return " ".join(filter(None, [f"{need['id']}:", text, call]))


def _replaced(value: Any, by: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, by) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, by) for item in value]
    return _REFERENCE.sub(by, value) if isinstance(value, str) else value
