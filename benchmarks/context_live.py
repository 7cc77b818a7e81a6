"""One task on the embedded model whose results outgrow the window. Does its summarizer keep the
facts? `max_context` is set low, since the model reads only some 40 tokens a second."""

import mullover
from mullover.models.embedded import DEFAULT

CODES = {"Oslo": 4817, "Lima": 2093, "Cairo": 7758, "Perth": 3146, "Quito": 9520, "Riga": 6681}
FILLER = "The roof was inspected, the floors were swept, and nothing unusual was seen. "
TASK = "List the door code of each depot."


def report(depot: str) -> str:
    """Get a depot's weekly report."""
    return f"{FILLER * 7}The door code of the {depot} depot is {CODES[depot]}. {FILLER * 7}"


def main():
    steps = [{"id": depot, "tool": "report", "args": {"depot": depot}} for depot in CODES]
    graph = mullover.plan_execute_reflect(f"local:{DEFAULT}", [report])
    settings = {"max_context": 2000, "max_replans": 0}
    result = graph.invoke({"task": TASK, "plan": {"steps": steps}}, context=settings)
    for step in result["steps"]:
        if step["kind"] not in ("plan", "start", "action", "observation"):
            print(f"{step['kind']}: {step['text']}")
    found = sum(str(code) in result["answer"] for code in CODES.values())
    print(f"{result['status']} ({result['reason']}): {result['answer']}")
    print(f"{found} of {len(CODES)} codes in the answer; {result['usage']['parts']}")
    print(f"{result['usage']['seconds']:.0f} s")


if __name__ == "__main__":
    main()
