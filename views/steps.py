"""A run's flat list of steps, arranged for reading."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mullover.parsing.text import as_text, plain
from mullover.views.calls import MEANINGS, call_id, event, paired
from mullover.views.labels import confidence
from mullover.views.loops import FEW_ITEMS, loop_of
from mullover.views.samples import with_answers

Steps = Sequence[Mapping[str, Any]]

_SEARCH = {"id", "parent", "state", "score", "fate"}
# For each built-in kind of step, the data that its text or a drawing already shows.
_BUILT_IN_DATA = {
    "thought": {"sample", "details", *_SEARCH},
    "action": {"id", "tool", "args"},
    "observation": {"id", "tool", "status", "started", "seconds"},
    "correction": {"id", "tool", "status", "sample", "reply"},
    "review": {"score", "attempt", "fault", "feedback", "failed_steps", "answer"},
    "lesson": {"attempt", "recalled"},
    "vote": {"agreement", "answers"},
    "choice": {"pattern"},
    "attempt": {"number"},
    "start": {"id"},
    "compaction": {"ids", "cut", "notes", "upto", "last_call"},
}
# Text that may be long, which the page shows under its step, by the kinds that have it.
_TEXTS = {
    "review": ("answer",),
    "correction": ("answer", "reply"),
    "warning": ("answer", "lesson"),
    "compaction": ("notes",),
}


_FEW_STEPS = 8  # More than these, between a block's code and its output, start folded.


@dataclass
class Group:
    """The steps of one nested graph, with the groups inside it."""

    name: str
    items: list["Group | Mapping[str, Any]"] = field(default_factory=list)
    folded: bool = False
    # A group may be one block of a program instead. Its items are then what the code did.
    code: Mapping[str, Any] | None = None
    output: Mapping[str, Any] | None = None

    @property
    def size(self) -> int:
        inner = (i.size if isinstance(i, Group) else bool(i["number"]) for i in self.items)
        return bool(self.code) + bool(self.output) + sum(inner)

    @property
    def turns(self) -> list[Mapping[str, Any]]:
        """The steps that open this graph's own turns."""
        return [item for item in self.items if not isinstance(item, Group) and item["turn"]]


@dataclass
class Attempt:
    name: str
    review: Mapping[str, Any] | None = None
    lesson: str = ""


def drawn_as(step: Mapping[str, Any]) -> str:
    """The drawing that a step is part of, if any. By its data too: a pattern may use any kind."""
    match step["kind"], step.get("data"):
        case "plan", {"steps": [*steps]}:
            keys = {"id", "depends_on", "description", "status"}
            if all(isinstance(each, dict) and each.keys() >= keys for each in steps):
                return "plan"
        case "thought", {"id": int(), "score": int() | float() | None, "fate": str(), "parent": _}:
            return "search"
        case "prune", {"fates": dict()}:
            return "search"
        case "code", {"block": int()}:
            return "code"
        case "attempt", {"number": number} if step["text"] == f"Attempt {number}":
            return "attempts"
    return ""


def texts(step: Mapping[str, Any]) -> dict[str, str]:
    """The answer, reply or notes that a step is about."""
    data = step.get("data") or {}
    names = _TEXTS.get(step["kind"], ())
    return {name: data[name] for name in names if data.get(name) and isinstance(data[name], str)}


def notes(step: Mapping[str, Any], shown: Container[str] = ()) -> list[str]:
    """A step's data in a few words. What a pattern of the user's own adds is given by name."""
    data, found = step.get("data") or {}, []
    known = data.keys() if drawn_as(step) else _BUILT_IN_DATA.get(step["kind"], ())
    if (word := event(step)) in MEANINGS:
        found.append(f"{word}: {MEANINGS[word]}")
    elif word or (step["kind"] == "warning" and call_id(step)):
        known = data.keys()
    for name, value in data.items():
        match name, value:
            case _ if name in shown or name == word or (name, word) == ("status", "held"):
                pass
            case "score", int() | float():
                found.append(f"score {value:.2f}")
            case (
                ("score", None) | ("status", "ok" | "done") | ("fault", "none") | ("sample", 1)
            ) if name in known:
                pass
            case "status" | "fault" | "sample" | "score", _:
                found.append(f"{name}: {as_text(plain(value))}")
            case "confidence", float() if step["kind"] == "vote":
                found.append(f"confidence {confidence(value)}")
            case "rounds", int() if step["kind"] == "vote":
                found.append(f"{value} round{'s' * (value != 1)}")
            case "block", int():
                found.append(f"block {value}")
            case "more", True if drawn_as(step) == "plan":
                found.append("more to come")
            case "id", str() if step["kind"] == "observation" and "started" in data:
                found += [] if loop_of(step) else [value]
            case "step" | "item", _ if loop_of(step):
                found += [data["id"]] if name == "item" and step["kind"] != "start" else []
            case "recalled" | "reused", True:
                found.append(name)
            case _ if name not in known:
                found.append(f"{name}: {as_text(plain(value))}")
    return found


def nested(steps: Steps) -> Group:
    # An attempt's own step is left out: the group that follows is named after it.
    shown = [step for step in steps if drawn_as(step) != "attempts"]
    loops = {(*(step.get("path") or ()), loop) for step in shown if (loop := loop_of(step))}
    turn_of: dict[tuple[object, ...], int] = {}  # By path; and by path and id, for each call.
    numbered = []
    for number, (step, turn) in enumerate(zip(shown, _turns(shown), strict=True), 1):
        entry = {"data": {}, **step, "number": number, "turn": turn}
        where, data = tuple(step.get("path") or ()), entry["data"]
        turn_of[where, None] = turn = turn or turn_of.get((where, None), 0)
        if id_ := call_id(step):
            turn_of.setdefault((where, id_), turn)
            if (*where, id_) in loops:  # Its time would count the wait for a repair.
                entry["data"] = {name: data[name] for name in data if name != "seconds"}
        elif step["kind"] == "compaction" and isinstance(last := data.get("last_call"), str):
            entry["replaced"] = turn_of.get((where, last))
        numbered.append(entry)
    return _with_blocks(_with_loops_folded(_grouped(with_answers(numbered))))


def _grouped(steps: Steps) -> Group:
    opened = [Group("")]
    for step in steps:
        path = list(step.get("path") or ())
        while [group.name for group in opened[1:]] != path[: len(opened) - 1]:
            opened.pop()
        for name in path[len(opened) - 1 :]:
            opened[-1].items.append(group := Group(name))
            opened.append(group)
        opened[-1].items.append(step)
    return opened[0]


def _with_blocks(group: Group) -> Group:
    """Each block of code becomes a group, which ends with its output if it ran to its end."""
    arranged, block = Group(group.name, folded=group.folded), None
    for entry in paired(group.items):
        if isinstance(entry, Group):
            (block or arranged).items.append(_with_blocks(entry))
        elif drawn_as(entry) == "code":
            arranged.items.append(block := Group(f"Block {entry['data']['block']}", code=entry))
        elif block and entry["kind"] == "observation" and "block" in entry["data"]:
            block.output, block = entry, None
        else:
            (block or arranged).items.append(entry)
        if block:
            block.folded = len(block.items) > _FEW_STEPS
    return arranged


def _with_loops_folded(group: Group) -> Group:
    """The steps and agents of a long loop's items go into one closed group, where it began."""
    # A review ends a round, so the items that a repair runs are folded and counted apart.
    rounds: list[list[Group | Mapping[str, Any]]] = [[]]
    for entry in group.items:
        rounds[-1].append(entry)
        if not isinstance(entry, Group) and entry["kind"] == "review":
            rounds.append([])
    return Group(group.name, [entry for each in rounds for entry in _folded(each).items])


def _folded(entries: list[Group | Mapping[str, Any]]) -> Group:
    items: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if not isinstance(entry, Group) and (loop := loop_of(entry)):
            items[loop].add(entry["data"]["id"])
    folds: dict[str, Group] = {}
    for loop, ids in items.items():
        if len(ids) > FEW_ITEMS:
            folds |= dict.fromkeys(ids, Group(f"{loop}: {len(ids):,} items", folded=True))
    arranged = Group("")
    for entry in entries:
        if isinstance(entry, Group):
            entry, fold = _with_loops_folded(entry), folds.get(entry.name)
        else:
            fold = folds.get(entry["data"]["id"]) if loop_of(entry) else None
        if fold and not fold.items:
            arranged.items.append(fold)
        (fold or arranged).items.append(entry)
    return arranged


def _turns(steps: Steps) -> Iterator[int | None]:
    """For each step, the number of the agent's turn that it opens, if it opens one.

    A turn is a reply and the results of its calls. Plans and programs make no turns.
    """
    paths = [tuple(step.get("path") or ()) for step in steps]
    pairs = list(zip(paths, steps, strict=True))
    agents = {path for path, step in pairs if step["kind"] == "action"}
    agents -= {path for path, step in pairs if drawn_as(step) in ("plan", "code")}
    turns: Counter[tuple[str, ...]] = Counter()
    replying: set[tuple[str, ...]] = set()
    for path, step in pairs:
        kind = step["kind"]
        of_reply = kind in ("thought", "action") or "reply" in (step.get("data") or {})
        if opens := path in agents and of_reply and path not in replying:
            turns[path] += 1
            replying.add(path)
        if kind in ("observation", "correction"):
            replying.discard(path)
        yield turns[path] if opens else None


def attempts(steps: Steps) -> list[Attempt]:
    found: list[Attempt] = []
    latest: dict[tuple[str, ...], Attempt] = {}
    for step in steps:
        path = tuple(step.get("path") or ())
        if drawn_as(step) == "attempts":
            latest[path] = Attempt(" / ".join([*path, step["text"]]))
            found.append(latest[path])
        elif path in latest and "attempt" in step.get("data", {}):
            if step["kind"] == "review":
                latest[path].review = step
            elif step["kind"] == "lesson":
                latest[path].lesson = step["text"]
    return found
