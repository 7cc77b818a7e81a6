"""A question for the person who runs the agent."""

from mullover.tools.functions import look_up
from mullover.tools.pauses import pause


def ask_user(question: str) -> str:
    """Ask the user a question and wait for the answer. Use it for what only they can know."""
    answer = pause({"kind": "question", "question": question})
    if answer.decision == "reject":
        why = f" They said: {answer.feedback}" if answer.feedback else ""
        return f"The user declined to answer.{why}"
    return answer.message or "The user gave an empty answer."


look_up(ask_user)
