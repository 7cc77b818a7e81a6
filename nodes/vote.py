"""The nodes of a vote over graphs: sample, vote."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mullover.runtime.pattern import ModelLike, Subgraph
from mullover.runtime.run import BudgetExceeded, Run
from mullover.state.combined import passed_on
from mullover.state.contract import Update
from mullover.state.tally import Tally, count_votes, draw_votes
from mullover.state.vote import GraphVoteState

Sample = dict[str, Any]  # A graph's result, and under "spent" the budget that cut it short.


@dataclass(frozen=True)
class Vote:
    graphs: Sequence[Subgraph]
    models: Sequence[ModelLike]  # For each graph, the one that fits its answer to `output_type`.

    async def begin(self, state: GraphVoteState, run: Run) -> Update:
        await run.tools.forbid_writes(self.graphs)
        return {"answers": [], "shortfall": "", "leader": {}, "plan": None, "tree": None}

    async def sample(self, state: GraphVoteState, run: Run) -> Update:
        samples: list[Sample] = []
        update = await draw_votes(run.settings, partial(self._draw, run, samples))
        if update["answers"]:
            answer = Tally(update["answers"]).leader
            same = [s for s in samples if s["status"] == "done" and s["answer"] == answer]
            best, status = max(same, key=lambda sample: sample["checked"]), "done"
        elif samples:
            best = next((sample for sample in samples if sample["answer"]), samples[0])
            status = "failed" if all(s["status"] == "failed" for s in samples) else "exhausted"
            why = f"no sample ended done: sample {best['number'] + 1} ended {_ending(best)}"
            update["shortfall"] = "; ".join(filter(None, [why, update["shortfall"]]))
        else:
            return await run.finish("", status="exhausted", reason=update["shortfall"])
        if status == "done" and update["shortfall"]:
            status = "exhausted"
        leader = {key: best[key] for key in ("number", "checked", "output")} | {"status": status}
        leader["tried"] = best.get("afresh")
        return update | passed_on(best) | {"leader": leader, "confidence": None}

    async def vote(self, state: GraphVoteState, run: Run) -> Update:
        leader, (_, confidence) = state["leader"], count_votes(state, run.settings, run.note)
        if state["answer"] and leader.get("tried"):
            await run.tools.restore(f"sample {leader['number'] + 1}")
        return await run.finish(
            state["answer"],
            status=leader["status"],
            reason=state["shortfall"],
            model=self.models[leader["number"] % len(self.models)],
            checked=leader["checked"],
            output=leader["output"],
            confidence=confidence,
        )

    async def _draw(self, run: Run, samples: list[Sample], numbers: range) -> tuple[list[str], str]:
        answers, spent = [], ""
        while numbers and not spent:
            # No more start than there are calls left, and the same ones after a resume.
            count, spent = await run.save(f"room {numbers.start}", partial(_room, run, numbers))
            for sample in await self._together(run, numbers[:count]):
                samples.append(sample)
                spent, number = spent or sample["spent"], sample["number"] + 1
                if sample["status"] == "done":
                    answers.append(sample["answer"])
                else:
                    text = f"Sample {number} is no vote: it ended {_ending(sample)}"
                    data = {"sample": number, "answer": sample["answer"]}
                    run.note("warning", text, f"sample {number}", **data)
            numbers = numbers[count:]
        return answers, spent

    async def _together(self, run: Run, numbers: range) -> list[Sample]:
        ended: dict[int, Sample] = {}
        alone = numbers if run.tools.can_undo or run.tools.runs_alone(None) else ()
        try:
            await run.schedule(
                deque(numbers),
                lambda number: partial(self._sample, run, number),
                ended.__setitem__,
                alone,
            )
            return [ended[number] for number in numbers]
        finally:  # While one sample is paused, the user sees what the others have done.
            run.steps += [step for number in sorted(ended) for step in ended[number]["steps"]]

    async def _sample(self, run: Run, number: int) -> Sample:
        graph, label = self.graphs[number % len(self.graphs)], f"sample {number + 1}"

        afresh = run.tools.can_undo and run.settings.samples > 1

        async def work() -> Sample:
            result = await run.run_graph(
                graph,
                run.task,
                label=label,
                gives_answer=True,
                is_sample=True,
                afresh=afresh,
                save=False,
            )
            spent = run.budget.why_spent() if result["status"] == "exhausted" else ""
            return result | {"afresh": afresh, "spent": spent}

        try:
            sample: Sample = await run.save(label, work)
        except BudgetExceeded as spent:
            sample = dict.fromkeys(("output", "plan", "tree", "checked")) | {"steps": []}
            sample |= {"status": "exhausted", "answer": "", "reason": str(spent)}
            sample["spent"] = str(spent)
        return sample | {"number": number}


def _room(run: Run, numbers: range) -> tuple[int, str]:
    spent = run.budget.why_spent()
    return 0 if spent else int(min(len(numbers), run.budget.calls_left())), spent


def _ending(sample: Sample) -> str:
    return f"{sample['status']} ({sample['reason']})" if sample["reason"] else str(sample["status"])
