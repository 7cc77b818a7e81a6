"""A plan and a search as trees of one line a node, built up from streamed steps."""

from collections import defaultdict
from typing import Any

from rich.text import Text

from mullover.cli.terminal import one_line
from mullover.state.contract import Step
from mullover.views.steps import drawn_as

_DEEPEST = 12  # Levels of indentation, after which a long chain would leave the screen.
_MARKS = {
    "running": ("▶", "cyan"),
    "done": ("✓", "green"),
    "solved": ("✓", "bold green"),
    "failed": ("✗", "red"),
    "rejected": ("✗", "red"),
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

    def _rows(self) -> dict[str, Text]:
        children: dict[str | None, list[str]] = defaultdict(list)
        for id_, node in self._nodes.items():
            children[node["parent"] if node["parent"] in self._nodes else None].append(id_)
        rows, stack = {}, [(id_, "", children[None][-1]) for id_ in reversed(children[None])]
        while stack:
            id_, guides, last = stack.pop()
            node, below = self._nodes[id_], children[id_]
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

    def take(self, step: Step) -> bool:
        data = step["data"]
        if drawn_as(step) == "plan":
            earlier, self._nodes = self._nodes, {}
            for planned in data["steps"]:
                id_, (*others, parent) = planned["id"], planned["depends_on"] or [None]
                text = f"{id_}: {planned['description'] or planned.get('tool')}"
                text += f" (also after {', '.join(others)})" if others else ""
                note = earlier.get(id_, {}).get("note", "") if planned["status"] == "done" else ""
                self._set(id_, parent=parent, text=one_line(text, 200))
                self._set(id_, state=planned["status"], note=note)
            self._latest = None
            return bool(self._nodes)
        if not isinstance(data.get("id"), str) or data["id"] not in self._nodes:
            return False
        if step["kind"] == "start":
            self._set(data["id"], state="running", note="")
        elif step["kind"] == "observation":
            note = f"{'(reused) ' if data.get('reused') else ''}→ {one_line(step['text'], 200)}"
            self._set(data["id"], state=data["status"], note=note)
        return step["kind"] in ("start", "action", "observation")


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
