"""Exact rules for a tree search."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """The rules of a puzzle. A state is text, and equal texts are the same state.

    Attributes:
        start: The task's first state. Raises ValueError for a task that it cannot read.
        apply: The state after a thought, or None if the step is illegal.
        solved: Whether a state is a solution.
        propose: A state's next thoughts, in place of the model. All are considered.
        score: A state's promise from 0 to 1, in place of the model.
        rules: Text for the model: what a state means, and how to write a step.
        moves: Every legal thought in a state. A model whose profile is `constrained` can propose
            no other.
    """

    start: Callable[[str], str]
    apply: Callable[[str, str], str | None]
    solved: Callable[[str], bool]
    propose: Callable[[str], Iterable[str] | Awaitable[Iterable[str]]] | None = None
    score: Callable[[str], float | Awaitable[float]] | None = None
    rules: str = ""
    moves: Callable[[str], Iterable[str]] | None = None
