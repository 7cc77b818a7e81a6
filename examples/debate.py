"""A pattern of your own: two sides argue in parallel, and a chair decides.

python examples/debate.py "Should a small team use a monorepo?"
mullover run "Should a small team use a monorepo?" --pattern examples/debate.py:graph --set rounds=2
"""

import sys

from langgraph.graph import END, START

from mullover import Pattern, Run, Settings, State

SIDES = ("for", "against")


class DebateSettings(Settings):
    rounds: int = 1


class Debate(State):
    cases: list[str]


async def argue(state: Debate, run: Run):
    cases = []
    for number in range(1, run.settings.rounds + 1):
        so_far = "\n\n".join([run.task, *cases])
        sides = [run.ask(f"{so_far}\n\nArgue {side}, briefly.", role="debater") for side in SIDES]
        for side, case in zip(SIDES, await run.gather(sides), strict=True):
            run.note("argument", case, side=side, round=number)
            cases.append(f"The case {side}: {case}")
    return {"cases": cases}


async def decide(state: Debate, run: Run):
    prompt = "\n\n".join([run.task, *state["cases"], "Weigh the cases, and give your answer."])
    return await run.finish(await run.ask(prompt, role="chair"))


pattern = Pattern("debate", state=Debate, settings=DebateSettings())
pattern.add_node("argue", argue)
pattern.add_node("decide", decide)
pattern.add_edge(START, "argue")
pattern.add_edge("argue", "decide")
pattern.add_edge("decide", END)
graph = pattern.compile()

if __name__ == "__main__":
    result = graph.invoke({"task": " ".join(sys.argv[1:]) or "Should a small team use a monorepo?"})
    print(f"{result['answer']}\n\n{result['status']} {result['reason']}")
