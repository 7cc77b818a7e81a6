"""The roles of the built-in patterns. `prompts` may name them whichever pattern runs, so that
one set of settings serves all."""

ROLES = frozenset(
    {"think", "reason", "planner", "reflector", "answer", "proposer", "evaluator"}
    | {"grader", "critic", "strategist", "router", "output", "summarizer", "programmer"}
)
