"""A person's answers to a paused run: asked for on stdin, or given as flags."""

import json
import sys
from typing import Any

from mullover.cli.terminal import tell
from mullover.parsing.text import plain
from mullover.tools.pauses import Pause, editable
from mullover.views.loops import clauses

Answers = dict[str, Any]


class Person:
    """Whoever is at stdin."""

    def read(self, prompt: str) -> str:
        tell(prompt, end="")
        line = sys.stdin.readline() if sys.stdin else ""
        if not (line and sys.stdin.isatty()):
            tell("")  # No echo has ended the prompt's line.
        if not line:
            raise EOFError
        return line.strip()

    def gave_no_decision(self, line: str) -> None:
        """The question is asked again, unless this raises."""


def as_request(id_: str, value: Any) -> Pause:
    """A request of ours as it is; the value of a node's own `interrupt()` as kind `input`."""
    is_approval = isinstance(value, dict) and value.get("id") == id_
    return value if is_approval else {"id": id_, "kind": "input", "value": plain(value)}


def takes_answer(request: Pause) -> bool:
    """Whether it waits for an answer rather than a decision."""
    return request["kind"] in ("input", "question")


def ask(requests: list[Pause], person: Person) -> Answers:
    """The answers given before the input ends. Every request is shown even so."""
    answers: Answers = {}
    listening = True
    for request in requests:
        tell(_described(request))
        if listening:
            try:
                answers[request["id"]] = _ask(request, person)
            except EOFError:
                listening = False
    return answers


def from_flags(
    requests: list[Pause],
    decision: str | None,
    ids: list[str],
    edit: str | None,
    feedback: str | None,
    message: str | None,
    answer: str | None,
) -> Answers:
    if (decision == "edit") != (edit is not None):
        raise ValueError("--decision edit and --edit JSON go together.")
    if (decision == "respond") != (message is not None):
        raise ValueError("--decision respond and --message TEXT go together.")
    if feedback is not None and decision != "reject":
        raise ValueError("--feedback goes with --decision reject.")
    if decision is not None and answer is not None:
        raise ValueError("Give either --decision or --answer, not both.")
    if decision is None and answer is None:
        if ids:
            raise ValueError("--request needs --decision or --answer.")
        return {}
    what = "answer" if decision is None else "decision"
    waiting = {r["id"]: r for r in requests if takes_answer(r) == (what == "answer")}
    if not waiting:
        raise ValueError(f"The run waits for no {what}: leave --{what} out.")
    if unknown := [id_ for id_ in ids if id_ not in waiting]:
        raise ValueError(f"No request {unknown[0]} is waiting; these are: {', '.join(waiting)}.")
    ids = ids or list(waiting)
    if answer is not None:
        return {id_: _answer(waiting[id_], answer) for id_ in ids}
    if edit is None and message is None:
        return {id_: {"decision": decision, "feedback": feedback} for id_ in ids}
    if len(ids) > 1:
        given = "A result" if edit is None else "An edit"
        raise ValueError(f"{given} is for one request: give --request one of {', '.join(ids)}.")
    if edit is None:
        return {ids[0]: {"decision": decision, "message": message}}
    return {ids[0]: _edited(waiting[ids[0]], edit)}


def _answer(request: Pause, typed: str) -> Any:
    if request["kind"] == "question":  # As typed: 1.10 is not 1.1.
        return plain(typed)
    try:
        return plain(json.loads(typed))
    except (ValueError, RecursionError):
        return plain(typed)


def _ask(request: Pause, person: Person) -> Any:
    if takes_answer(request):
        prompt = "Answer, as JSON or text: " if request["kind"] == "input" else "Answer: "
        return _answer(request, person.read(prompt))
    respond = " re[s]pond with its result," if "why" in request else ""
    while True:
        line = person.read(f"[a]pprove,{respond} [e]dit or [r]eject? ")
        match line.lower():
            case "respond" | "s":
                return {"decision": "respond", "message": person.read("Result: ")}
            case "approve" | "a" | "yes" | "y":
                return {"decision": "approve"}
            case "reject" | "r" | "no" | "n":
                try:
                    return {"decision": "reject", "feedback": person.read("Feedback (optional): ")}
                except EOFError:
                    return {"decision": "reject"}
            case "edit" | "e":
                key = editable(request)
                tell(f"Now: {json.dumps(request[key], ensure_ascii=False)}")
                try:
                    return _edited(request, person.read(f"New {key}, as JSON on one line: "))
                except ValueError as fault:
                    tell(str(fault))
            case _:
                person.gave_no_decision(line)


def _edited(request: Pause, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The edit is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise ValueError("The edit must be a JSON object.")
    return {"decision": "edit", editable(request): value}


def _described(request: Pause) -> str:
    """In full, and each value as JSON: nobody should approve what they were not shown."""

    def quoted(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    if request["kind"] == "input":
        return f"\nRequest {request['id']}: {quoted(request['value'])}"
    if request["kind"] == "question":
        return f"\nRequest {request['id']}: {quoted(request['question'])}"
    if request["kind"] != "plan":
        why = f"\n{request['why']}" if "why" in request else ""
        return f"\nRequest {request['id']}: call {request['tool']} {quoted(request['args'])}{why}"
    lines = [f"\nRequest {request['id']}: run this plan"]
    for step in request["plan"]["steps"]:
        call = f" with {step['tool']}" if step.get("tool") else ""
        args = f" {quoted(step['args'])}" if step.get("args") else ""
        after = f" after {', '.join(step['depends_on'])}" if step["depends_on"] else ""
        lines.append(f"  {step['id']}: {quoted(step['description'])}{call}{args}{after}")
        given = {key: quoted(step[key]) for key in ("for_each", "when") if step.get(key)}
        lines += [f"      {clause}" for clause in clauses(given)]
    if request["plan"].get("more"):
        lines.append("  The planner will add steps once it has these results.")
    return "\n".join(lines)
