"""A plan: steps, and which need which."""

import graphlib
import heapq
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from mullover.parsing.conditions import check_condition
from mullover.parsing.errors import FormatError
from mullover.parsing.references import ITEM, is_one_reference, referenced_steps
from mullover.parsing.text import as_text, plain
from mullover.state.mermaid import mermaid_label
from mullover.state.plan.keys import ignored_keys

MAX_STEPS = 5000  # The items of loops count too.
_FOR_EACH = '"for_each" must be one reference to a list, such as "${s1}" or "${s1.rows}"'
_ITEM_ID = re.compile(r"(.+)\[(\d{1,9})\]")


@dataclass(frozen=True)
class PlanStep:
    id: str
    description: str = ""
    tool: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    depends_on: list[str] = field(default_factory=list)
    for_each: str | None = None
    when: str | None = None
    after: list[str] = field(default_factory=list)  # Dependencies that may have been skipped.


def step_dict(step: PlanStep) -> dict[str, Any]:
    """`step` as JSON, with `for_each`, `when` and `after` only if they are set."""
    optional = ("for_each", "when", "after")
    return {key: v for key, v in asdict(step).items() if v or key not in optional}


def steps_named(step: PlanStep, ids: Container[str]) -> list[str]:
    """The steps that `step` refers to. In a loop, `${item}` is no step."""
    inside = referenced_steps([step.description, step.args, step.when], ids)
    named = [id_ for id_ in inside if id_ != ITEM or not step.for_each]
    return [*referenced_steps(step.for_each, ids), *named]


def item_id(id_: str, index: int) -> str:
    return f"{id_}[{index}]"


def split_item_id(name: str) -> tuple[str, int | None]:
    """`debt[3]` as the loop's id and the item's index."""
    return (match[1], int(match[2])) if (match := _ITEM_ID.fullmatch(name)) else (name, None)


class Plan:
    """A validated plan. An invalid one raises ValueError, which says what is wrong.

    Args:
        steps: The plan's steps. To make a plan from JSON, use `from_dict`.
        more: Whether the planner adds further steps once these have run.
    """

    def __init__(self, steps: Iterable[PlanStep], more: bool = False) -> None:
        self.more = more
        self.steps: dict[str, PlanStep] = {}
        self._ignored: dict[str, list[str]] = {}
        for step in steps:
            if step.id in self.steps:
                raise FormatError(f"duplicate id: two steps are called {step.id!r}")
            self.steps[step.id] = step
        self._dependants: dict[str, list[str]] = {id_: [] for id_ in self.steps}
        branches = any(step.when for step in self.steps.values())
        for step in list(self.steps.values()):
            stated = [id_ for id_ in step.depends_on if id_ != step.id]
            _check(step, self.steps)
            implied = steps_named(step, self.steps)
            after = [id_ for id_ in step.after if id_ != step.id]
            needs = list(dict.fromkeys([*stated, *after, *implied]))
            if branches:  # A text or a condition can make sense of a result that is missing.
                required = {*stated, *referenced_steps([step.args, step.for_each], self.steps)}
                after += [id_ for id_ in implied if id_ not in required]
            for id_ in needs:
                if id_ not in self.steps:
                    raise FormatError(f"step {step.id} needs the unknown step {id_!r}")
                self._dependants[id_].append(step.id)
            self.steps[step.id] = replace(step, depends_on=needs, after=list(dict.fromkeys(after)))
        try:
            sorter_for(self)
        except graphlib.CycleError as error:
            raise FormatError(f"the steps form a cycle: {' -> '.join(error.args[1])}") from None

    @classmethod
    def from_dict(cls, plan: Mapping[str, Any]) -> Self:
        """Read `plan`, which is `{"steps": [...]}`, and fix mistakes that are unambiguous."""
        steps, ignored = read_plan(plan)
        made = cls(steps)
        made.more = wants_more(plan)
        made._ignored = ignored
        return made

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON, in the form that `from_dict` reads."""
        steps = [step_dict(step) for step in self.steps.values()]
        return {"steps": steps, "more": True} if self.more else {"steps": steps}

    def groups(self) -> list[list[str]]:
        """Ids in groups that can run in parallel, once the groups before have finished."""
        sorter, groups = sorter_for(self), []
        while ready := sorter.get_ready():
            groups.append(list(ready))
            sorter.done(*ready)
        return groups

    def order(self) -> list[str]:
        """Ids, each after those that it depends on."""
        return [id_ for group in self.groups() for id_ in group]

    def subtree(self, *ids: str) -> set[str]:
        """The given step `ids`, and the ids of all steps that depend on them."""
        found, waiting = set(ids), list(ids)
        while waiting:
            new = set(self._dependants[waiting.pop()]) - found
            found |= new
            waiting += new
        return found

    def to_mermaid(self) -> str:
        """The plan as a Mermaid flowchart, with shapes of their own for loops and conditions."""
        names = {id_: f"n{number}" for number, id_ in enumerate(self.steps)}
        lines = ["flowchart TD"]
        for step in self.steps.values():
            label = mermaid_label(f"{step.id}: {step.description or step.tool}")
            for words, clause in (("for each", step.for_each), ("when", step.when)):
                if clause:
                    label = f"{label[:-1]}<br>{mermaid_label(f'{words} {clause}')[1:]}"
            shape = "[[%s]]" if step.for_each else "{{%s}}" if step.when else "[%s]"
            lines.append(f"    {names[step.id]}{shape % label}")
            lines += [f"    {names[id_]} --> {names[step.id]}" for id_ in step.depends_on]
        return "\n".join(lines)


def _check(step: PlanStep, steps: Mapping[str, PlanStep]) -> None:
    try:
        if step.for_each is not None and not is_one_reference(step.for_each):
            raise FormatError(f"{_FOR_EACH}, not {step.for_each!r}")
        if step.when is not None:
            check_condition(step.when)
        if ITEM not in steps and ITEM in steps_named(step, steps):
            raise FormatError('${item} exists only in a step that has "for_each", for each element')
        loop, index = split_item_id(step.id)
        if index is not None and loop in steps and steps[loop].for_each:
            raise FormatError(f"its id is that of an item of step {loop}")
    except FormatError as fault:
        raise FormatError(f"step {step.id}: {fault}") from None


def sorter_for(plan: Plan, alone: Container[str] = ()) -> graphlib.TopologicalSorter[str]:
    """A step that runs `alone` follows those before it, and is followed by those after it."""
    # The ids go in first, so that steps that are ready together keep the plan's order.
    sorter = graphlib.TopologicalSorter(dict.fromkeys(plan.steps, ()))
    for step in plan.steps.values():
        sorter.add(step.id, *step.depends_on)
    barrier: list[str] = []
    since: list[str] = []
    for id_ in _as_listed(plan) if alone else ():
        sorter.add(id_, *barrier, *(since if id_ in alone else ()))
        barrier, since = ([id_], []) if id_ in alone else (barrier, since)
        since += [] if id_ in alone else [id_]
    sorter.prepare()
    return sorter


def _as_listed(plan: Plan) -> Iterator[str]:
    """The ids in the plan's order, but each after those that it needs."""
    sorter, ranks = sorter_for(plan), {id_: rank for rank, id_ in enumerate(plan.steps)}
    ready: list[tuple[int, str]] = []
    while sorter.is_active():
        for id_ in sorter.get_ready():
            heapq.heappush(ready, (ranks[id_], id_))
        sorter.done(id_ := heapq.heappop(ready)[1])
        yield id_


def as_given(plan: Plan) -> dict[str, Any]:
    """`plan` as JSON that still names the keys which it ignored, so that a run reports them."""
    given = plan.to_dict()
    steps = [dict.fromkeys(plan._ignored.get(s["id"], ()), "") | s for s in given["steps"]]
    return given | {"steps": steps}


def read_plan(plan: Any, strict: bool = False) -> tuple[list[PlanStep], dict[str, list[str]]]:
    """The steps, and the ignored keys of each. `strict` is for a model, which can try again."""
    steps = read_steps(plan)
    given = {**plan, "steps": plain(plan["steps"])}
    return steps, ignored_keys(given, [step.id for step in steps], strict)


def wants_more(plan: Any) -> bool:
    more = plan.get("more")
    if more not in (True, False, None, "true", "false"):
        raise FormatError(f'"more" must be true or false, not {more!r}')
    return more in (True, "true")


def read_steps(plan: Any) -> list[PlanStep]:
    steps = plan.get("steps") if isinstance(plan, Mapping) else None
    if not isinstance(steps, list | tuple):
        raise FormatError('a plan is an object whose "steps" is a list')
    if len(steps) > MAX_STEPS:
        raise FormatError(f"a plan has at most {MAX_STEPS} steps, not {len(steps)}")
    return [_read_step(number, step) for number, step in enumerate(plain(steps), 1)]


def _read_step(number: int, step: Any) -> PlanStep:
    if not isinstance(step, dict):
        raise FormatError(f"step {number} must be an object")
    id_, tool = read_id(step.get("id", f"s{number}")), step.get("tool")
    args = step.get("args") or step.get("params") or step.get("arguments") or {}
    needs = step.get("depends_on") or step.get("dependencies") or []
    if not isinstance(args, dict):
        raise FormatError(f'step {id_}: "args" must be an object')
    if tool is not None and not isinstance(tool, str):
        raise FormatError(f'step {id_}: "tool" must be the name of one tool')
    tool = None if (tool or "").lower() in ("", "none", "null") else tool
    description = as_text(step.get("description") or "")
    if not (tool or description.strip()):
        raise FormatError(f'step {id_} needs a "tool" or a "description"')
    needs, after = _read_ids(needs), _read_ids(step.get("after") or [])
    for_each, when = step.get("for_each"), step.get("when")
    when = as_text(when) if isinstance(when, bool) else when
    if not isinstance(for_each, str | None):
        raise FormatError(f"step {id_}: {_FOR_EACH}")
    if not isinstance(when, str | None):
        raise FormatError(f'step {id_}: "when" must be a condition as text, such as "${{s1}} > 3"')
    for_each, when = ((text or "").strip() or None for text in (for_each, when))
    return PlanStep(id_, description, tool, args, needs, for_each, when, after)


def _read_ids(value: Any) -> list[str]:
    return [read_id(id_) for id_ in (value if isinstance(value, list) else [value])]


def read_id(value: Any) -> str:
    if type(value) not in (str, int, float) or not str(value).strip():
        raise FormatError(f"a step's id is text or a number, not {value!r}")
    return str(value).strip()
