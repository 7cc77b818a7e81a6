"""What a pause shows and how its answer is read: in our form, and in that of LangChain's
`HumanInTheLoopMiddleware`, which Agent Chat UI speaks too."""

import json
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt
from pydantic import BaseModel, ConfigDict, ValidationError

from mullover.parsing.text import as_text

Pause = dict[str, Any]

_ALLOWED = {
    "tool": ["approve", "edit", "reject", "respond"],
    "plan": ["approve", "edit", "reject"],
    "question": ["respond", "edit", "reject"],  # Agent Chat UI has no "respond".
}


class PauseError(ValueError):
    """A pause cannot be made, or was answered wrongly."""


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: Literal["approve", "edit", "reject", "respond"]
    args: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None
    feedback: str | None = None
    message: Any = None


def pause(request: Pause, args_schema: dict[str, Any] | None = None) -> Decision:
    """Interrupt the graph until `request` is answered."""
    action, schema = _action(request), _response_schema(request, args_schema)
    review = {"action_name": action["name"], "allowed_decisions": list(_ALLOWED[request["kind"]])}
    shown = request | {"action_requests": [action], "review_configs": [review]}
    try:
        answer = interrupt(shown, response_schema=schema)
    except GraphInterrupt as raised:
        id_ = raised.args[0][0].id
        with_id = Interrupt({"id": id_, **shown}, id_, response_schema=schema)
        raise GraphInterrupt((with_id,)) from None
    return _decision(request, answer)


def together(waiting: Sequence[Interrupt]) -> tuple[Interrupt, ...]:
    """`waiting`, of which the first lists the actions of all. Agent Chat UI sends the decisions
    for one interrupt's actions and no id, so only a list for all of them says what it means."""
    if len(waiting) < 2 or not all(map(_is_ours, waiting)):
        return tuple(waiting)
    keys = ("action_requests", "review_configs")
    listed = {key: [each.value[key][0] for each in waiting] for key in keys}
    return (replace(waiting[0], value=waiting[0].value | listed), *waiting[1:])


def is_approval(each: Interrupt, tool: str) -> bool:
    """Whether it asks about one call of `tool`, and lists no other."""
    value = each.value if _is_ours(each) else {}
    return value.get("tool") == tool and len(value["action_requests"]) == 1


def _is_ours(each: Interrupt) -> bool:
    return isinstance(each.value, dict) and each.value.keys() >= {"id", "kind", "action_requests"}


def by_position(decisions: list[Any], waiting: Sequence[Interrupt]) -> dict[str, Any] | None:
    """`decisions` dealt out to the pauses by id, if there is one for each action."""
    answers, start = {}, 0
    for each in waiting:
        if not (isinstance(each.value, dict) and (actions := each.value.get("action_requests"))):
            return None
        end = start + (1 if _is_ours(each) else len(actions))
        answers[each.id], start = {"decisions": decisions[start:end]}, end
    return answers if start == len(decisions) else None


def editable(request: Pause) -> str:
    return "plan" if request["kind"] == "plan" else "args"


def _action(request: Pause) -> dict[str, Any]:
    if request["kind"] == "plan":
        return {"name": "plan", "args": request["plan"], "description": "Review the plan."}
    if request["kind"] == "question":
        question = request["question"]
        args = {"question": question, "answer": ""}  # A form offers a field for each.
        return {"name": "ask_user", "args": args, "description": question}
    name = request["tool"]
    about = request.get("why") or f"Approve the call of {name}."
    return {"name": name, "args": request["args"], "description": about}


def _response_schema(request: Pause, args_schema: dict[str, Any] | None) -> dict[str, Any]:
    if request["kind"] == "question":
        return {"type": "string", "title": "Answer", "description": request["question"]}
    key = editable(request)
    edited = {"type": "object", **(args_schema or {}), "default": request[key]}
    fields = {
        "decision": {"type": "string", "enum": list(_ALLOWED[request["kind"]])},
        key: edited | {"description": "For edit: what runs instead."},
        "feedback": {"type": "string", "description": "For reject: what the model is told."},
    }
    if request["kind"] == "tool":
        fields["message"] = {"type": "string", "description": "For respond: the call's result."}
    return {"type": "object", "title": "Decision", "properties": fields, "required": ["decision"]}


def _decision(request: Pause, answer: Any) -> Decision:
    kind, given = request["kind"], answer
    if isinstance(given, dict) and "decisions" in given:
        if not (isinstance(listed := given["decisions"], list) and len(listed) == 1):
            raise PauseError(f'This pause takes a list of one in "decisions", not {listed!r}.')
        given = _in_our_form(request, listed[0])
    elif isinstance(given, dict) and given.get("type") in _ALLOWED["tool"]:
        given = _in_our_form(request, given)
    elif kind == "question" and not (isinstance(given, dict) and "decision" in given):
        return Decision(decision="respond", message=as_text(given))
    try:
        decision = Decision.model_validate(given)
    except ValidationError:
        raise PauseError(
            f'Answer a pause with Command(resume={{id: {{"decision": {" | ".join(_ALLOWED[kind])}, '
            '"args"?, "plan"?, "feedback"?, "message"?}}), or with {"decisions": [{"type": ...}]} '
            f"in place of the decision, not with {reprlib.repr(answer)}."
        ) from None
    needed = {"edit": editable(request), "respond": "message"}.get(decision.decision)
    if kind == "question" and decision.decision not in ("respond", "reject"):
        raise PauseError(f'Answer a question with text, not with "{decision.decision}".')
    if needed and getattr(decision, needed) is None:
        raise PauseError(f'The decision "{decision.decision}" needs "{needed}".')
    if kind != "tool" and decision.message is not None:
        decision.message = as_text(decision.message)
    if kind == "plan" and decision.decision == "respond":  # Words about a plan are feedback.
        return Decision(decision="reject", feedback=decision.message)
    return decision


def _in_our_form(request: Pause, given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {}
    ours = {"decision": given.get("type")}
    if ours["decision"] != "edit":
        return ours | {
            "feedback" if ours["decision"] == "reject" else "message": given.get("message")
        }
    action, name = given.get("edited_action"), _action(request)["name"]
    if not (isinstance(action, dict) and isinstance(action.get("args"), dict)):
        raise PauseError('The decision "edit" needs "edited_action": {"name": ..., "args": {...}}.')
    if action.get("name", name) != name:
        raise PauseError(f"An edit cannot replace {name} with {action['name']!r}: reject it.")
    args = dict(action["args"])
    if request["kind"] == "question":
        if "answer" not in args or args.get("question") not in (None, request["question"]):
            raise PauseError('Write your reply in "answer", and leave "question" as it is.')
        return {"decision": "respond", "message": as_text(args["answer"])}
    if request["kind"] == "plan" and isinstance(args.get("steps"), str):
        with suppress(ValueError, RecursionError):  # Agent Chat UI sends an edited field as text.
            args["steps"] = json.loads(args["steps"])
    return ours | {editable(request): args}
