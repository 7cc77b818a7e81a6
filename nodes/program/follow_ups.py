"""A new task on a thread keeps the variables of the last, if they are cheap to rebuild."""

from langgraph.types import Overwrite

from mullover.parsing.text import as_text
from mullover.state.contract import Update
from mullover.state.program import Block, ProgramState

# Of all the blocks that are kept, since every later task and resume runs them again.
_SECONDS, _REQUESTS, _CHARACTERS = 2.0, 2000, 2_000_000


def begin(state: ProgramState) -> Update:
    if "turns" not in state:
        return {}
    blocks = state.get("blocks", [])
    inherits = bool(blocks) and _are_cheap(blocks)
    update: Update = {"turns": 0, "written": 0, "pending": None, "setback": None, "best_score": 0}
    update |= {"seen": Overwrite([]), "unconfirmed": [], "inherited": len(blocks) * inherits}
    return update if inherits else update | {"blocks": Overwrite([]), "seed": ""}


def _are_cheap(blocks: list[Block]) -> bool:
    return (
        all("seconds" in block for block in blocks)
        and sum(block["seconds"] for block in blocks) <= _SECONDS
        and sum(1 + len(block["responses"]) for block in blocks) <= _REQUESTS
        and len(as_text(blocks)) <= _CHARACTERS
    )
