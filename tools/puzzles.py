"""Ready problems for the tree search."""

from mullover.state.problem import Problem
from mullover.tools import twenty_four, year_jumps

GAME24_RULES = """\
The state lists the numbers that are left. A step takes two of them, combines them with \
+, -, * or /, and puts the result in their place. The goal is to have only 24 left.
Write a step as one equation. From the state 2 3 8 12, one step is: 2 * 3 = 6 (left: 6 8 12)
Write a result that is not whole as a fraction, such as 8/3. Never round."""

TIME_TRAVEL_RULES = """\
The state gives the current year, the target year, the allowed jumps, and the range of years \
to stay within. A step makes one jump. A jump may be used many times. The goal is to land \
exactly on the target.
Write a step as the jump and the year it lands on. From 1990, one step is: Jump -20 to 1970"""


def game24() -> Problem:
    """Make 24 from four numbers. The model proposes and scores; each step is checked exactly."""
    return Problem(twenty_four.start, twenty_four.apply, twenty_four.solved, rules=GAME24_RULES)


def time_travel() -> Problem:
    """Land exactly on a year by the given jumps. Proposals and scores need no model."""
    return Problem(
        year_jumps.start,
        year_jumps.apply,
        year_jumps.solved,
        propose=year_jumps.propose,
        score=year_jumps.score,
        rules=TIME_TRAVEL_RULES,
    )
