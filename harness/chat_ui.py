"""What Agent Chat UI draws of a paused thread, and what its buttons send.

It follows `src/components/thread/` of langchain-ai/agent-chat-ui: `index.tsx`, `messages/ai.tsx`
and `agent-inbox/`.
"""

from typing import Any

Json = dict[str, Any]


def draws_pause(messages: list[Json]) -> bool:
    replies = [message for message in messages if message["type"] in ("ai", "tool")]
    last = messages[-1]
    return not replies or (last in replies and not last["id"].startswith("do-not-render-"))


def submit(tab: Json, *choices: Json) -> Json:
    """The `resume` for one interrupt's tab. A choice is a `type`, and any `message` or `fields`."""
    decisions = []
    for action, choice in zip(tab["action_requests"], choices, strict=True):
        review = next(c for c in tab["review_configs"] if c["action_name"] == action["name"])
        if choice["type"] not in {"approve", "edit", "reject"} & {*review["allowed_decisions"]}:
            raise LookupError(f"There is no button to {choice['type']}.")
        if choice["type"] == "edit":
            if not choice["fields"].keys() <= action["args"].keys():
                raise LookupError("There is a field for each argument, and no other.")
            edited = {"name": action["name"], "args": action["args"] | choice["fields"]}
            choice = {"type": "edit", "edited_action": edited}
        decisions.append(choice)
    return {"decisions": decisions}
