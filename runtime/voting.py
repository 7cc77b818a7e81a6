"""A vote: drawing samples in rounds until it is settled, and saying how it came out."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mullover.runtime.running.node_run import NodeRun
from mullover.state.contract import Update
from mullover.state.tally import Tally

# From samples' numbers, counted from 0, to their votes in order, and the budget that ran out.
Draw = Callable[[range], Awaitable[tuple[list[str], str]]]

CEILING = 40


def most_samples(run: NodeRun, usual: int = 1) -> int:
    """The setting `samples`, whose default is `usual` unless `confidence` makes it a ceiling."""
    return int(run.setting("samples", usual if run.settings.confidence is None else CEILING))


async def draw_votes(run: NodeRun, most: int, draw: Draw) -> Update:
    """A round is the fewest samples that could settle the vote, and is counted once all of them
    have ended, so the outcome does not depend on which ends first."""
    tally, wanted = Tally(), run.settings.confidence
    drawn, rounds, shortfall = 0, 0, ""
    while not shortfall:
        left = most - drawn
        if not (more := left if wanted is None else tally.needed(wanted, left + 1)):
            break
        if not left:
            shortfall = f"samples ({most}) was reached before confidence ({wanted:g})"
            break
        numbers = range(drawn, drawn + min(more, left))
        answers, shortfall = await draw(numbers)
        tally.add(answers)
        drawn, rounds = numbers.stop, rounds + 1
    return {"answers": tally.answers, "shortfall": shortfall, "rounds": rounds, "drawn": drawn}


def count_votes(run: NodeRun, state: Mapping[str, Any]) -> tuple[str, float | None]:
    """The leading answer, and the confidence in it if there was a vote, which a step then shows."""
    tally = Tally(state["answers"])
    drawn = state.get("drawn") or run.settings.samples  # The first release had one round.
    if not tally.answers or (drawn == 1 and run.settings.confidence is None):
        return tally.leader, None
    votes, confidence = tally.top_two[0], tally.confidence
    run.note(
        "vote",
        f"{votes} of {drawn} samples agree on: {tally.leader}",
        agreement=votes / drawn,
        answers=tally.answers,
        confidence=confidence,
        rounds=state.get("rounds") or 1,
    )
    return tally.leader, confidence
