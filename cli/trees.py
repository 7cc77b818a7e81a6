"""A plan and a search as trees of one line a node, built up from streamed steps."""

import re
from collections import defaultdict
from typing import Any

from rich.text import Text

from mullover.cli.terminal import one_line
from mullover.state.contract import Step
from mullover.views.loops import FEW_ITEMS, joins, loop_of, rules, state_of, tally
from mullover.views.stages import Stages
from mullover.views.steps import drawn_as

_DEEPEST = 12  # Levels of indentation, after which a long chain would leave the screen.
_ITEMS = re.compile(r"(\d+) items?\b")
_PROGRESS = ("start", "action", "observation")
_MARKS = {
    "running": ("▶", "cyan"),
    "done": ("✓", "green"),
    "solved": ("✓", "bold green"),
    "failed": ("✗", "red"),
    "reused": ("✓", "green"),
    "held": ("‖", "yellow"),
    "rejected": ("✗", "red"),
    "skipped": ("↷", "dim"),
    "expanded": ("●", ""),
    **dict.fromkeys(("pruned", "dropped", "too_deep"), ("✗", "dim")),
}


class LiveTree:
    title: str

    def __init__(self, where: str) -> None:
        self._where = where
        self._nodes: dict[str, dict[str, Any]] = {}
        self._latest: str | None = None

    def take(self, step: Step) -> bool:
        """Apply `step`, if it is one that this tree draws."""
        raise NotImplementedError

    def lines(self, height: int | None = None) -> list[Text]:
        """All the lines, or `height` of them around the latest change."""
        rows = self._rows()
        shown, title = list(rows.values()), Text(self._where + self.title, "bold")
        if height is not None and len(shown) >= height:
            room = max(height - 1, 1)
            at = list(rows).index(self._latest) if self._latest in rows else 0
            first = max(0, min(at - room // 2, len(shown) - room))
            title.append(f" ({first + 1}-{first + room} of {len(shown)})", "not bold dim")
            shown = shown[first : first + room]
        return [title, *shown]

    def _set(self, id_: object, **fields: Any) -> None:
        self._latest = str(id_)
        blank = {"parent": None, "text": "", "state": "", "note": ""}
        self._nodes.setdefault(self._latest, blank).update(fields)

    def _drawn(self) -> dict[str, dict[str, Any]]:
        return self._nodes

    def _rows(self) -> dict[str, Text]:
        nodes = self._drawn()
        children: dict[str | None, list[str]] = defaultdict(list)
        for id_, node in nodes.items():
            children[node["parent"] if node["parent"] in nodes else None].append(id_)
        rows, stack = {}, [(id_, "", children[None][-1]) for id_ in reversed(children[None])]
        while stack:
            id_, guides, last = stack.pop()
            node, below = nodes[id_], children[id_]
            mark, style = _MARKS.get(node["state"], ("○", ""))
            rows[id_] = Text.assemble(
                (guides + ("└─ " if id_ == last else "├─ "), "dim"),
                (f"{mark} {node['text']}", style),
                (f"  {node['note']}" if node["note"] else "", "dim"),
            )
            guides = (guides + ("   " if id_ == last else "│  "))[-3 * _DEEPEST :]
            stack += [(child, guides, below[-1]) for child in reversed(below)]
        return rows


class PlanTree(LiveTree):
    """A step hangs under the last of its dependencies, and names the others."""

    title = "Plan"

    def __init__(self, where: str) -> None:
        super().__init__(where)
        self._items: dict[str, dict[int, dict[str, Any]]] = {}  # For each loop, by index.
        self._stages = Stages()

    def take(self, step: Step) -> bool:
        data = step["data"]
        self._stages.take(step)
        if drawn_as(step) == "plan":
            self.title = "Plan (more to come)" if self._stages.more else "Plan"
            earlier, self._nodes, joined = self._nodes, {}, joins(data["steps"])
            for planned in data["steps"]:
                id_, (*others, parent) = planned["id"], planned["depends_on"] or [None]
                text = f"{id_}: {planned['description'] or planned.get('tool')}"
                text += f" (also after {', '.join(others)})" if others else ""
                text = f"[{stage}] {text}" if (stage := self._stages.label(id_)) else text
                ended = planned["status"] in ("done", "skipped", "failed")
                note = earlier.get(id_, {}).get("note", "") if ended else ""
                self._set(id_, parent=parent, text=one_line(text, 200))
                self._set(id_, rule=one_line(", ".join(rules(planned, joined)), 400))
                self._set(id_, state=planned["status"], note=note)
                if not ended:
                    self._items.pop(id_, None)
            self._latest = None
            return bool(self._nodes)
        if (loop := loop_of(step)) in self._nodes:
            return self._take_item(str(loop), step)
        if not isinstance(data.get("id"), str) or data["id"] not in self._nodes:
            return False
        if change := _change(step):
            self._set(data["id"], **change)
            if items := self._items.get(data["id"]):  # After a repair, its list may be shorter.
                size = int(counted[1]) if (counted := _ITEMS.match(str(step["text"]))) else 0
                self._items[data["id"]] = {n: item for n, item in items.items() if n < size}
        return step["kind"] in _PROGRESS

    def _take_item(self, loop: str, step: Step) -> bool:
        if change := _change(step):
            item = {"parent": loop, "text": one_line(step["data"]["id"], 200), **change}
            self._items.setdefault(loop, {})[step["data"]["item"]] = item
            self._set(loop, **(change if step["kind"] == "start" else {}))
        return step["kind"] in _PROGRESS

    def _drawn(self) -> dict[str, dict[str, Any]]:
        """A long loop is its counts, and its first few items that failed or are running."""
        nodes: dict[str, dict[str, Any]] = {}
        for id_, node in self._nodes.items():
            items = self._items.get(id_, {})
            note = tally(item["state"] for item in items.values()) if items else node["note"]
            # A skipped step's note says why. Counts come first, as a long line is cut.
            rule = "" if node["state"] == "skipped" else node["rule"]
            parts = (note, rule) if items else (rule, note)
            nodes[id_] = node | {"note": " · ".join(filter(None, parts))}
            shown = sorted(items)
            if len(shown) > FEW_ITEMS:
                shown = [
                    n
                    for s in ("failed", "held", "running")
                    for n in shown
                    if items[n]["state"] == s
                ]
            nodes |= {f"{id_}[{n}]": items[n] for n in shown[:FEW_ITEMS]}
        return nodes


def _change(step: Step) -> dict[str, str]:
    if step["kind"] == "start":
        return {"state": "running", "note": ""}
    if step["kind"] != "observation":
        return {}
    state = state_of(step["data"])
    lead = {"skipped": "", "reused": "(reused) → ", "held": "(held) → "}.get(state, "→ ")
    return {"state": state, "note": f"{lead}{one_line(step['text'], 200)}"}


class SearchTree(LiveTree):
    title = "Search"

    def take(self, step: Step) -> bool:
        data = step["data"]
        if drawn_as(step) != "search":
            return False
        if step["kind"] == "prune":
            for id_ in data["fates"].keys() & self._nodes.keys():
                self._nodes[id_]["state"] = data["fates"][id_]
        else:
            score = "" if data["score"] is None else f"{data['score']:.2f} "
            text = score + one_line(step["text"], 200)
            self._set(data["id"], parent=str(data["parent"]), text=text, state=data["fate"])
        return True
