"""Why a provider stopped a reply, from LangChain's normalized fields or from its own."""

from langchain_core.messages import AIMessage

from mullover.parsing.errors import CUT_OFF
from mullover.parsing.text import clip, plain
from mullover.state.contract import Step

PAUSED = "the provider paused it (pause_turn), and it was not finished"

_FIELDS = ("finish_reason", "stop_reason", "done_reason", "finishReason", "stopReason", "status")
# In order of precedence, since a reply may have both a vague reason and an exact one.
_CAUSES = {
    "the model refused": "refusal",
    "the provider's content filter stopped it": (
        "content_filter content_filtered safety recitation blocklist prohibited_content spii "
        "image_safety image_recitation image_prohibited_content model_armor language "
        "guardrail_intervened sensitive error_toxic"
    ),
    "it filled the context window": (
        "context_exceeded model_context_window_exceeded model_length error_limit"
    ),
    CUT_OFF: "length max_tokens max_output_tokens",
    "the provider broke it off": (
        "error failed abort cancelled timeout network_error insufficient_system_resource "
        "incomplete malformed_function_call malformed_tool_use malformed_model_output "
        "unexpected_tool_call too_many_tool_calls"
    ),
}
_CAUSE_OF = {name: cause for cause, names in _CAUSES.items() for name in names.split()}


def why_unfinished(message: AIMessage) -> str:
    """Why `message` is not a whole reply, or nothing if it is one."""
    metadata = message.response_metadata
    content = () if isinstance(message.content, str) else message.content
    blocks = (block for block in content if isinstance(block, dict))
    refusals = (b.get("refusal") or "no reason" for b in blocks if b.get("type") == "refusal")
    if refusal := message.additional_kwargs.get("refusal") or next(refusals, ""):
        return f"the model refused (refusal: {clip(plain(str(refusal)), 300)})"
    own = [str(metadata[key]) for key in _FIELDS if metadata.get(key)]
    if isinstance(details := metadata.get("incomplete_details"), dict):
        own.insert(0, str(details.get("reason")))
    if isinstance(feedback := metadata.get("prompt_feedback"), dict):
        own.append(str(feedback.get("block_reason")))
    normalized = str(metadata.get("normalized_finish_reason"))
    known = [reason for reason in (*own, normalized) if reason.lower() in _CAUSE_OF]
    for cause in _CAUSES if known else ():
        if found := [reason for reason in known if _CAUSE_OF[reason.lower()] == cause]:
            # The provider's word is kept even if only LangChain knows what it means.
            shown = dict.fromkeys([found[0], *(r for r in own[:1] if r != "stop")])
            return cause if cause == CUT_OFF else f"{cause} ({clip(', '.join(shown), 100)})"
    if "OTHER" in own:  # Gemini's word for a reply that it blocked.
        return "the provider broke it off (OTHER)"
    paused = "pause_turn" in own or metadata.get("finish_state") == "suspended"
    return PAUSED if paused and not message.tool_calls else ""


def with_last_stop(reason: str, steps: list[Step]) -> str:
    """A run's `reason`, with why a reply was last blocked: a role may have gone on without it."""
    for step in reversed(steps):
        if step["kind"] in ("warning", "correction") and (cause := step["data"].get("stopped")):
            return reason if str(cause) in reason else f"{reason}; a reply was lost because {cause}"
    return reason
