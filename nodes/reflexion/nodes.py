"""Reflexion's nodes: attempt, evaluate, reflect."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from mullover.nodes.reflexion.grading import FORM, GRADER_PROMPT, grade, read_grade, to_grade
from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object
from mullover.parsing.text import as_text, clip
from mullover.runtime.pattern import ModelLike, Subgraph
from mullover.runtime.run import (
    Entry,
    Excerpts,
    Judge,
    Question,
    Run,
    Unfit,
)
from mullover.state.combined import kept_answer, passed_on
from mullover.state.contract import Step, Update, Verdict
from mullover.state.reflexion import ReflexionState

CRITIC_PROMPT = (
    "An attempt at a task has failed. In one or two sentences, in the language of the task, say "
    "what went wrong and what to do differently, so that it helps with similar tasks too."
)
LESSONS = "Lessons from earlier attempts:"
WRONG = "This answer was wrong: {answer}"
REFINE = "Improve this draft, keeping what is right."
FEEDBACK = "Feedback on the last attempt: {feedback}"
VERIFY = "Use your tool to check it before you grade."
VERIFIED = "A check with a tool gave this answer: {answer}\nScore 1 if the two agree, and 0 if not."
_LESSON_LENGTH, _LESSONS_SHOWN = 600, 5
_EXAMPLE_LENGTH, _EXAMPLE_STEPS = 500, 30


async def begin(state: ReflexionState, run: Run) -> Update:
    counts = {"attempts": 0, "best_score": -1.0}
    return {**counts, "latest": {}, "recalled": [], "lessons": [], "plan": None, "tree": None}


@dataclass(frozen=True)
class Reflexion:
    actor: Subgraph
    critic: ModelLike
    judge: Judge | None
    verifying_critic: Subgraph | None
    refine: bool

    async def attempt(self, state: ReflexionState, run: Run) -> Update:
        number, recalled = state["attempts"] + 1, state["recalled"]
        if number > 1:
            run.budget.check()
        elif memory := run.history.memory("lessons"):
            found = await run.budget.in_time(partial(memory.similar, run.history.bare_task))
            recalled = [item["lesson"] for item in found]
            for lesson in recalled:
                run.note("lesson", lesson, recalled=True)
        lessons = dict.fromkeys([*recalled, *state["lessons"]])
        notes = ["\n- ".join([LESSONS, *lessons])] if lessons else []
        latest, draft = state["latest"], []
        if self.refine and latest.get("answer"):
            draft = [Entry("Draft", latest["answer"], is_result=False)]
            draft.append(Entry("Review", latest["feedback"], is_result=False, stays=True))
        elif latest.get("feedback") and latest["feedback"] not in lessons:
            notes.append(FEEDBACK.format(feedback=latest["feedback"]))
        depth = len(_path(state))
        attempted = [step for step in state["steps"] if step["path"][depth:][:1] != ["critic"]]
        run.note("attempt", f"Attempt {number}", number=number)
        result = await run.run_graph(
            self.actor,
            run.task,
            "\n\n".join(notes),
            label=f"attempt {number}",
            earlier=attempted,
            afresh=run.settings.max_attempts > 1 or number > 1,
            quoted=(REFINE, draft),
            gives_answer=True,
            save=False,
        )
        run.steps += result.pop("steps")
        update = {"attempts": number, "latest": result, "recalled": recalled}
        return update | ({} if state["answer"] else passed_on(result))

    async def evaluate(self, state: ReflexionState, run: Run) -> Update:
        latest, number = await self._fitted(run, state["latest"]), state["attempts"]
        verdict, graded = await self._verdict(run, latest)
        score, feedback = verdict.score, run.shown(verdict.feedback)
        passed = graded and score >= run.settings.pass_score
        shown = score if graded else None
        said = feedback or ("Passed." if passed else "Failed.")
        run.note("review", said, score=shown, attempt=number, answer=latest["answer"])
        update: Update = {"latest": latest | {"score": score, "feedback": feedback}}
        if passed or (latest["answer"] and score > state["best_score"]):
            kept = kept_answer(
                run.budget.usage(), latest["answer"], f"attempt {number}", _attempt_steps(state)
            )
            update |= passed_on(latest) | {"best_score": score, "kept_answer": kept}
        if passed:
            if self.judge and (memory := run.history.memory("examples")):
                example = {
                    "steps": _worked(run, _attempt_steps(state), memory.TASK_LENGTH),
                    "answer": latest["answer"],
                }
                await memory.add(run.history.bare_task, example)
            checked = bool(self.judge or latest.get("checked"))
            return update | await run.finish(
                latest["answer"],
                checked=checked,
                output=latest["output"],
                confidence=latest.get("confidence"),
            )
        if number >= run.settings.max_attempts and not run.history.memory("lessons"):
            return update | await _out_of_attempts(run, {**state, **update})
        return update  # With a store, even the last failure is worth a lesson.

    async def reflect(self, state: ReflexionState, run: Run) -> Update:
        latest, excerpts = state["latest"], Excerpts()
        if not run.history.memory("lessons") and (await run.profile(self.critic)).guarded:
            # A small model's lesson helps less than the attempt that its call would pay for.
            wrong = WRONG.format(answer=clip(latest["answer"], 200)) if latest["answer"] else ""
            return {"lessons": [*state["lessons"], *filter(None, [wrong])][-_LESSONS_SHOWN:]}
        steps = [
            Entry(step["kind"], step["text"], is_result=step["kind"] == "observation")
            for step in _attempt_steps(state)
        ]

        def told() -> str:
            feedback, did = latest["feedback"] or "The answer is wrong.", excerpts.text("", steps)
            given = Entry("Answer given", latest["answer"], is_result=False)
            parts = [run.history.stated_task, did, excerpts.text("answer", [given])]
            return "\n\n".join([*parts, f"Feedback: {feedback}"])

        lessons = state["lessons"]
        try:
            question = Question(
                "critic", told, CRITIC_PROMPT, (), _read_lesson, self.critic, excerpts=excerpts
            )
            lesson = await run.model.ask(question, tries=2)
        except FormatError as fault:
            run.note("correction", f"No lesson could be read: {fault}")
            lesson = run.shown(latest["feedback"], _LESSON_LENGTH)
        else:
            if len(lesson) > _LESSON_LENGTH:  # It outlives the thread, where an id would not.
                said = f"The lesson was cut to {_LESSON_LENGTH} characters."
                run.note("warning", said, lesson=lesson)
                lesson = clip(lesson, _LESSON_LENGTH)
            if memory := run.history.memory("lessons"):
                await memory.add(run.history.bare_task, {"lesson": lesson})
        if lesson:
            run.note("lesson", lesson, attempt=state["attempts"])
            lessons = [*(old for old in lessons if old != lesson), lesson]
        if state["attempts"] >= run.settings.max_attempts:
            return await _out_of_attempts(run, state)
        if older := lessons[:-_LESSONS_SHOWN]:
            said = f"The next attempt is told only the last {_LESSONS_SHOWN} lessons."
            run.note("warning", said, left_out=older)
        return {"lessons": lessons[-_LESSONS_SHOWN:]}

    async def _fitted(self, run: Run, latest: dict[str, Any]) -> dict[str, Any]:
        """The attempt with its answer as it would be returned, if it is to be judged."""
        if latest["status"] != "done" and not (self.judge and latest["answer"]):
            return latest
        if latest.get("fitted"):
            return latest  # The actor has fitted it to this run's type, for a judge of its own.
        try:
            answer, output = await run.fit(latest["answer"])
        except Unfit as fault:
            return latest | {"unfit": str(fault)}
        checked = latest.get("checked") and answer == latest["answer"]
        return latest | {"answer": answer, "output": output, "checked": checked}

    async def _verdict(self, run: Run, latest: dict[str, Any]) -> tuple[Verdict, bool]:
        """The verdict, and whether it is a real grade: one that is not can never pass."""
        answer = latest["answer"]
        if "unfit" in latest:
            return Verdict(0, f"The attempt was not judged: {latest['unfit']}"), False
        if latest["status"] != "done" and not (self.judge and answer):
            return Verdict(0, f"The attempt ended {latest['status']}: {latest['reason']}"), False
        if self.judge:
            return (await run.judge(self.judge, answer, fit=False))[1], True
        text = to_grade(run.history.bare_task, answer)
        try:
            if not self.verifying_critic:
                return await grade(run, self.critic, text), True
            verify = partial(_verify, run, self.verifying_critic)
            if (await run.profile(self.critic)).constrained:
                # A small model can call a tool or write a grade, but not both in one conversation.
                found = VERIFIED.format(answer=await verify(run.history.bare_task))
                return await grade(run, self.critic, f"{text}\n\n{found}"), True
            prompt = run.settings.prompts.get("grader", GRADER_PROMPT)
            return read_grade(await verify("\n\n".join([prompt, text, VERIFY, FORM]))), True
        except FormatError as fault:
            return Verdict(0, f"The answer could not be graded: {fault}"), False


async def _verify(run: Run, critic: Subgraph, request: str) -> str:
    result = await run.run_graph(critic, request, label="critic", save=False)
    run.steps += result["steps"]
    if result["status"] != "done":
        raise FormatError(result["reason"])
    return str(result["answer"])


async def _out_of_attempts(run: Run, state: Mapping[str, Any]) -> Update:
    reason = f"max_attempts ({run.settings.max_attempts}) was reached with no pass"
    if spent := run.budget.why_spent():
        reason += f", and {spent}"
    if unfit := state["latest"].get("unfit"):
        reason += f"; in the last attempt, {unfit}"
    kept, confidence = state.get("kept_answer"), state.get("confidence")
    return await run.finish(
        state["answer"], status="exhausted", reason=reason, kept=kept, confidence=confidence
    )


def _attempt_steps(state: ReflexionState) -> list[Step]:
    path = [*_path(state), f"attempt {state['attempts']}"]
    return [step for step in state["steps"] if step["path"][: len(path)] == path]


def _path(state: ReflexionState) -> list[str]:
    """Where this graph is nested. Its first step is its own."""
    return state["steps"][0]["path"] if state["steps"] else []


def _worked(run: Run, steps: list[Step], task_length: int) -> list[dict[str, Any]]:
    results = {s["data"].get("id"): s["text"] for s in steps if s["kind"] == "observation"}
    worked: list[dict[str, Any]] = []
    lengths = [0]

    def short(text: str) -> str:
        lengths.append(len(text := run.results.whole(text)))  # Its id is of no use elsewhere.
        return clip(text, _EXAMPLE_LENGTH)

    for step in steps:
        if step["kind"] == "thought":
            worked.append({"thought": short(step["text"])})
        elif step["kind"] == "action" and "tool" in (data := step["data"]):
            observation = short(results.get(data.get("id"), ""))
            worked.append(
                {"tool": data["tool"], "args": data.get("args", {}), "observation": observation}
            )
    cuts = {
        f"{_EXAMPLE_LENGTH} characters a step": max(lengths) > _EXAMPLE_LENGTH,
        f"its last {_EXAMPLE_STEPS} steps": len(worked) > _EXAMPLE_STEPS,
        f"{task_length} characters of the task": len(run.history.bare_task) > task_length,
    }
    if made := [cut for cut, was_made in cuts.items() if was_made]:
        run.note("warning", f"The stored example was cut to {' and '.join(made)}.")
    return worked[-_EXAMPLE_STEPS:]


def _read_lesson(text: str) -> str:
    if text.startswith(("{", "```")) and '"lesson"' in text:
        text = as_text(find_object(text, "lesson")["lesson"])
    return text
