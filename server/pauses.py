"""A paused run: what the client is asked, and how its next request answers that."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from langgraph.types import Interrupt
from pydantic import BaseModel, Field

from mullover.parsing.text import as_text, digest
from mullover.server.errors import ApiError, invalid
from mullover.server.jobs import Call, Job, Json, Reply
from mullover.server.patterns import CLIENT_CALL

# A call's id names its run and its turn, so any worker can find both. OpenAI allows 40 characters.
_CALL_ID = re.compile(r"(?:call|mcpr)_([0-9a-f]{20})_(\d{1,7})_\d{1,7}")
QUESTION = "question"  # In place of a call's id.


class PausedRun(BaseModel):
    """What is saved of a run besides its checkpoints. A turn lasts from a request to its reply."""

    id: str = Field(default_factory=lambda: secrets.token_hex(10))
    label: str
    system: str
    tools: list[Json]
    answer_schema: Json | None
    budget: Json
    turn: int = 0
    waiting: dict[str, list[str]] = {}  # By a call's id, the interrupts that its result answers.
    reply: Reply = Reply()  # The last, for a request that comes twice.
    answered: dict[int, str] = {}  # The last turn that has results, and their digest.

    def take_changes(self, job: Job) -> None:
        """A tool that is no longer offered stays known, since the run's past names it."""
        if job.label != self.label:
            raise invalid("model", f"These results belong to a run of the model {self.label!r}.")
        if job.tools is not None:
            gone = {tool["name"]: tool | {"withdrawn": True} for tool in self.tools}
            self.tools = list((gone | {tool["name"]: tool for tool in job.tools}).values())
        self.answer_schema = self.answer_schema if job.schema is None else job.schema
        self.budget |= job.budget

    def resume_with(self, results: dict[str, Json]) -> dict[str, Any]:
        """The value of `Command(resume=...)`."""
        if unknown := sorted(results.keys() - self.waiting.keys()):
            raise invalid("tool_call_id", f"The run made no call {unknown[0]}.")
        if missing := [id_ for id_ in self.waiting if id_ not in results]:
            message = f"The results of {', '.join(missing)} are missing. Send all in one request."
            raise invalid("tool_call_id", message, "missing_results")
        answers = {id_: _answer(id_, result) for id_, result in results.items()}
        return {each: answers[id_] for id_, ids in self.waiting.items() for each in ids}

    def pause(self, interrupts: Sequence[Interrupt], job: Job) -> Reply:
        """Go on to the next turn. Whatever this reply leaves out keeps waiting."""
        self.turn += 1
        asked: dict[str, tuple[Json, list[str]]] = {}
        for each in interrupts:
            value = each.value if isinstance(each.value, dict) else {}
            if value.get("kind") == CLIENT_CALL or "review_configs" in value:
                same = digest(value["tool"], value["args"]) if value.get("shared") else each.id
                if value.get("kind") != QUESTION:
                    asked.setdefault(same, (value, []))[1].append(each.id)
        if not asked:
            first = interrupts[0].value
            self.waiting = {QUESTION: [interrupts[0].id]}
            ours = isinstance(first, dict) and first.get("kind") == QUESTION
            return Reply(text=as_text(first.get("question", first) if ours else first))
        listed = list(asked.values())[: None if job.parallel else 1]
        calls = [self._call(value, number, job) for number, (value, _) in enumerate(listed)]
        self.waiting = {call.id: ids for call, (_, ids) in zip(calls, listed, strict=True)}
        return Reply(calls=calls)

    def _call(self, value: Json, number: int, job: Job) -> Call:
        id_ = f"{self.id}_{self.turn}_{number}"
        if value.get("kind") == CLIENT_CALL:
            arguments = as_text(value["args"])
            return Call(kind="function", id=f"call_{id_}", name=value["tool"], arguments=arguments)
        action = value["action_requests"][0]
        name, arguments = action["name"], as_text(action["args"])
        if not job.approves:
            raise cannot_approve(f"{name}({arguments}): {action.get('description', '')}")
        why = value.get("why", "")
        return Call(kind="approval", id=f"mcpr_{id_}", name=name, arguments=arguments, why=why)


def cannot_approve(what: str) -> ApiError:
    message = f"Only /v1/responses can ask for a decision, and this run needs one for {what}"
    return invalid("model", message, "approval_required")


def unknown_run(id_: str) -> ApiError:
    message = f"No run is waiting for {id_}: it has expired, or is not yours. Send a new message."
    return ApiError(404, "run_not_found", message, "tool_call_id")


def results_in(messages: Sequence[Json]) -> tuple[str, int, dict[str, Json]]:
    """The run and turn that the last message answers, and all results of that turn, by id."""
    last = messages[-1]["tool_call_id"]
    if not (place := _place(last)):
        raise unknown_run(last)
    results: dict[str, Json] = {}
    trailing = True
    for message in reversed(messages):
        trailing &= message["role"] == "tool"
        id_ = message.get("tool_call_id", "")
        if (other := _place(id_)) == place:
            result: Json = {key: message[key] for key in ("content", "approve") if key in message}
            if results.setdefault(id_, result) != result:
                raise invalid("tool_call_id", f"The call {id_} has two different results.")
        elif trailing and not (other and other[0] == place[0] and other[1] < place[1]):
            raise invalid("tool_call_id", f"{id_} and {last} are not calls of the same reply.")
    return *place, results


def _place(id_: str) -> tuple[str, int] | None:
    return (found[1], int(found[2])) if (found := _CALL_ID.fullmatch(id_)) else None


def _answer(id_: str, result: Json) -> Any:
    if id_ == QUESTION:
        return result["content"]
    if ("approve" in result) != id_.startswith("mcpr_"):
        wanted = "a tool's result" if "approve" in result else "an mcp_approval_response"
        raise invalid("input", f"Answer {id_} with {wanted}.")
    if "approve" not in result:
        return {"result": result["content"]}
    if result["approve"]:
        return {"decision": "approve"}
    return {"decision": "reject", "feedback": result["content"] or None}
