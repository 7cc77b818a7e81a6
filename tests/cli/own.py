"""A user's own tools and judge."""

import time
from pathlib import Path


def add(a: int, b: int) -> int:
    """Add two numbers."""
    print("adding")
    return a + b


def shout(text: str) -> None:
    """Print a text."""
    print("Printed", text)


def wait() -> str:
    """Wait until there is a file named go."""
    Path("waiting").touch()
    while not Path("go").exists():
        time.sleep(0.02)
    return "gone"


def judge(task, answer):
    return answer == "42"
