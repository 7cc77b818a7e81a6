"""What to ask differently when a server refuses part of a request, and what to tell the user."""

from dataclasses import replace
from typing import Any

from mullover.models.errors import Fault
from mullover.models.traits import OPTIONAL, Traits
from mullover.runtime.model_calls.cache_marks import MARK, takes_marks
from mullover.runtime.model_calls.request import Request
from mullover.runtime.running.node_run import NodeRun


def to_leave_out(
    fault: Fault, request: Request, chat: Any, traits: Traits, refused: set[str]
) -> str | None:
    """The first of the fault's features that the request had. `refused` is as it was then."""
    for feature in fault.features:
        if feature == "response_format":
            feature = "json_object" if "json_schema" in refused else "json_schema"
            used = bool(request.json_schema())
        elif feature == "tools":
            used = bool(request.tool_specs())
        elif feature == "chat_completions":
            used = traits.provider is not None and "responses" not in refused
        elif feature == MARK:
            used = takes_marks(chat, replace(traits, refused=refused))
        elif feature == "responses":
            used = "chat_completions" in refused
        elif feature == "thinking_with_tools":
            used = _option("reasoning_effort", request, chat) is None
        else:
            used = True
        if used and feature not in refused:
            return feature
    return None


def note_left_out(run: NodeRun, request: Request, chat: Any, traits: Traits) -> None:
    """A step, once in a run, for each of the user's options that a call went without."""
    if traits.provider is None:  # Only our client leaves options out.
        return
    for name in OPTIONAL:
        lacking = name in traits.refused or (name == "stop" and traits.moved_to_responses)
        if lacking and (value := _option(name, request, chat)) is not None:
            text = f"The server refuses {name}={value!r}, so calls were sent without it."
            earlier = (run.state.get("steps") or (), run.steps)
            if not any(step["text"] == text for steps in earlier for step in steps):
                run.note("correction", text, option=name)


def _option(name: str, request: Request, chat: Any) -> Any:
    """What the user has set: through middleware, `bind` or the model's constructor."""
    for attribute in ("kwargs", "extra_body", "model_kwargs"):
        if name in (given := {**(getattr(chat, attribute, None) or {}), **request.options}):
            return given[name]
    return getattr(chat, name, None)
