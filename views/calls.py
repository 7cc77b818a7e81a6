"""Tool calls among a run's steps: which result is whose, and what became of a call."""

from collections.abc import Mapping, Sequence
from typing import Any

MEANINGS = {
    "reused": "not run again; this is an earlier call's outcome",
    "held": "not run, because an earlier try made the same call",
}


def event(step: Mapping[str, Any]) -> str:
    """`reused`, `held`, `edited` or `withdrawn`, if the step tells of such a call or request."""
    match step["kind"], step.get("data"):
        case "observation", {"tool": _, "reused": True}:
            return "reused"
        case "observation", {"tool": _, "status": "held"} | {"tool": _, "held": True}:
            return "held"
        case "warning", {"asked": _, "edited": _}:
            return "edited"
        case "warning", {"withdrawn": _}:
            return "withdrawn"
    return ""


def call_id(step: Mapping[str, Any]) -> str | None:
    """The id of the call that a step makes, answers or remarks on."""
    match step["kind"], step.get("data"):
        case "action" | "observation" | "correction" | "warning", {"id": str(id_), "tool": _}:
            return id_
    return None


def paired(entries: Sequence[Any]) -> list[Any]:
    """`entries` with each call's result right after the call. A result brings along the nested
    graphs just before it, which its tool ran."""
    bundles: list[list[Any]] = []
    waiting: dict[str | None, list[Any]] = {}
    inner: list[Any] = []
    for entry in entries:
        if not isinstance(entry, Mapping):
            inner.append(entry)
            continue
        id_ = call_id(entry)
        if entry["kind"] != "action" and id_ in waiting:
            waiting[id_].extend([*inner, entry])
            if entry["kind"] != "warning":
                del waiting[id_]
        else:
            bundles += [inner, [entry]]
            if id_ and entry["kind"] == "action":
                waiting[id_] = bundles[-1]
        inner = []
    return [entry for bundle in (*bundles, inner) for entry in bundle]
