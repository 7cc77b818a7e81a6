"""A solver and a critic on time-travel word problems. The critic checks with a verifier tool,
and what it teaches on the first problem reaches the second."""

from langgraph.store.memory import InMemoryStore

from mullover import reflexion
from mullover.tools import read_only

PROBLEMS = [
    "A time traveller aged 30 leaves 2025, jumps back 100 years, lives there for 6 years, then "
    "jumps forward 30 years. In which year does she arrive?",
    "A time traveller leaves 1990, jumps back 45 years, lives there for 12 years, then jumps "
    "back 20 years. In which year does he arrive?",
]


@read_only
def follow_journey(start_year: int, jumps: list[int], years_lived: int) -> int:
    """The year in which a traveller ends up. Jumps back are negative."""
    return start_year + sum(jumps) + years_lived


solver = reflexion(verifier=follow_journey, store=InMemoryStore())
for problem in PROBLEMS:
    result = solver.invoke({"task": problem}, context={"namespace": "time-travel"})
    print(problem)
    for step in result["steps"]:
        if step["kind"] in ("attempt", "action", "review", "lesson"):
            recalled = "recalled " if step["data"].get("recalled") else ""
            print(f"  {recalled}{step['kind']}: {step['text']}")
    print(f"{result['status']}: {result['answer']}\n")
