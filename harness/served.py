"""A user's file: a tool for MULLOVER_TOOLS, and graphs for a langgraph.json of their own."""

import time

from mullover import plan_execute_reflect


def add(a: int, b: int) -> int:
    """Add two numbers."""
    time.sleep(0.001)  # The dev server refuses this on its event loop.
    return a + b


def pay(amount: int) -> str:
    """Pay an amount."""
    return f"paid {amount}"


reviewed = plan_execute_reflect(tools=[add], review_plan=True, name="reviewed")
