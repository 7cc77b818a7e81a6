"""The graphs under limits, and who may use them: for the LangGraph server and for Aegra.

Both are in one file because Aegra serves everyone if its auth file fails to load, but does not
start if a graph's file does.
"""

import os
import re
import secrets
from collections.abc import Mapping
from typing import Any

from langgraph_sdk import Auth

from mullover.graphs.served import served_by_name
from mullover.runtime.context.memory import owner_label

LIMITS = {
    "max_model_calls": 200,
    "max_tokens": 500_000,
    "max_seconds": 600,
    "tool_timeout": 120,
    "max_observation": 20_000,
    "max_concurrency": 16,
    "max_steps": 50,
    "max_code_seconds": 10,
    "max_code_memory": 256,
    "max_code_output": 1_000_000,
    "max_code_calls": 1000,
    "samples": 10,
    "max_replans": 5,
    "max_stages": 5,
    "max_attempts": 5,
    "branches": 8,
    "beam_width": 8,
    "max_depth": 20,
    "max_nodes": 500,
    "score_samples": 5,
    "lookahead": 2,
}


def read_tokens(text: str) -> dict[bytes, str]:
    """Each token's user, from `name:token` pairs. No message here may show a token."""
    users: dict[bytes, str] = {}
    for place, pair in enumerate(text.replace(",", " ").split(), 1):
        name, _, token = pair.partition(":")
        # Aegra shows the assistants of the user "system" to everyone.
        if not re.fullmatch(r"[\w@.-]+", name) or name == "system" or len(token) < 16:
            raise ValueError(
                f"Entry {place} of MULLOVER_TOKENS must be name:token, with a token of at least "
                '16 characters and a name other than "system".'
            )
        if users.setdefault(token.encode(), name) != name:
            raise ValueError(f"Entry {place} of MULLOVER_TOKENS has another user's token.")
    if not users:
        raise ValueError("This server needs tokens: set MULLOVER_TOKENS=name:token,name:token.")
    return users


_USERS = read_tokens(os.environ.get("MULLOVER_TOKENS", ""))
globals().update(served_by_name(LIMITS))
auth = Auth()


@auth.authenticate
async def authenticate(headers: Mapping[Any, Any]) -> dict[str, str]:
    # The LangGraph server gives headers as bytes, and Aegra as text.
    header = headers.get(b"authorization") or headers.get("authorization", "").encode()
    scheme, _, given = header.partition(b" ")
    for token, name in _USERS.items():
        if scheme.lower() == b"bearer" and secrets.compare_digest(token, given):
            return {"identity": name, "shelf": owner_label(f"user:{name}")}
    raise Auth.exceptions.HTTPException(401, "Send your token as `Authorization: Bearer TOKEN`.")


@auth.on
async def refuse_the_rest(ctx: Auth.types.AuthContext, value: Any) -> bool:
    return False


@auth.on.assistants
async def read_only_assistants(ctx: Auth.types.AuthContext, value: Any) -> bool:
    return ctx.action in ("read", "search")


@auth.on.threads
async def own_threads(ctx: Auth.types.AuthContext, value: Any) -> Auth.types.FilterType:
    """A run belongs to its thread, so this covers runs too."""
    owner = {"owner": ctx.user.identity}
    if ctx.action in ("create", "create_run", "update"):
        if value.get("metadata") is None:
            value["metadata"] = {}
        value["metadata"].update(owner)  # In place: the server holds this very dict.
    return {**owner}


@auth.on.store
async def own_lessons(ctx: Auth.types.AuthContext, value: Any) -> bool:
    """Users read and delete what their runs have learned, and nothing else."""
    namespace = tuple(value.get("namespace") or value.get("namespace_prefix") or ())
    label = owner_label(f"user:{ctx.user.identity}")
    # Whole namespaces only: a store may match a prefix as text, and "ann" begins "anna".
    shelves = [("mullover", label, kind) for kind in ("lessons", "examples")]
    return ctx.action in ("get", "search", "delete") and namespace in shelves
