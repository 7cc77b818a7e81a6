"""For a `guarded` model: a doubtful call goes back to it once, before the tool runs."""

from mullover.nodes.react.doubts import doubts
from mullover.parsing.calls.moves import CheckedCall
from mullover.runtime.run import Run, Tools
from mullover.state.react import Progress, ReActState


def hold_doubtful(
    run: Run, calls: list[CheckedCall], tools: Tools, progress: Progress, state: ReActState
) -> None:
    """Gives each doubtful call a fault. The reply to a fault stands, so the model can insist."""
    can_ask_again = progress["turns"] < run.settings.max_steps and run.budget.calls_left() > 1
    if progress["strikes"] or not can_ask_again:
        return

    def said(word: str) -> bool:
        texts = (message.text for message in state["messages"] if message.type != "ai")
        told = run.settings.prompts.get("reason", ""), run.settings.instructions
        return any(word in text.lower() for text in (*told, *texts))

    for call in calls:
        if not call["fault"]:
            schema = tools[call["name"]].parameters.schema
            call["fault"] = "; ".join(doubts(call["args"], schema, said))
