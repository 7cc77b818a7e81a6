"""Running a pattern for a token's owner, as far as its end or its next pause."""

import json
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any

import anyio
from langgraph.types import Command, Interrupt

from mullover.parsing.text import as_text, digest
from mullover.runtime.graph import internals
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.server.errors import ApiError, explained, invalid
from mullover.server.jobs import Job, Json, Reply
from mullover.server.patterns import ServedPattern
from mullover.server.pauses import QUESTION, PausedRun, cannot_approve, results_in, unknown_run
from mullover.server.storage import Database, Storage, key_of
from mullover.state.contract import Step

OnStep = Callable[[Step], Awaitable[None]]

_CLAIM_SECONDS = 5  # A retry may arrive while the request that it repeats is still ending.


class Runs:
    def __init__(
        self,
        graphs: Mapping[str, CompiledPattern],
        settings: Mapping[str, Mapping[str, Any]],
        database: Database,
        max_runs: int,
    ) -> None:
        self.graphs, self.database = dict(graphs), database
        self._patterns = {
            label: ServedPattern(label, graph, settings.get(label, {}))
            for label, graph in graphs.items()
        }
        self._max_runs, self._running = max_runs, 0

    def pattern(self, label: str) -> ServedPattern:
        if label not in self._patterns:
            message = f"There is no model {label!r:.100}; there are {', '.join(self._patterns)}."
            raise ApiError(404, "model_not_found", message, "model")
        return self._patterns[label]

    async def run(self, job: Job, on_step: OnStep) -> Reply:
        """Start a run, or resume the one that `job` answers. Every fault is an ApiError."""
        pattern = self.pattern(job.label)
        if pattern.approved and not job.approves:
            raise cannot_approve(f"each call of {', '.join(pattern.approved)}.")
        try:
            with self._slot():
                async with self.database.opened() as storage:
                    return (await _Turn(job, pattern, storage, on_step).take()).checked()
        except ApiError:
            raise
        except Exception as error:
            raise explained(error) from error

    async def ended(self) -> None:
        """Give the runs that a shutdown has cancelled time to save, before the database closes."""
        with anyio.move_on_after(_CLAIM_SECONDS):
            while self._running:
                await anyio.sleep(0.02)

    @contextmanager
    def _slot(self) -> Iterator[None]:
        if self._running >= self._max_runs:
            message = f"{self._max_runs} runs are under way, which is the limit (max_runs)."
            raise ApiError(429, "too_many_runs", message)
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1


class _Turn:
    """One request's part of a run."""

    def __init__(self, job: Job, pattern: ServedPattern, storage: Storage, on_step: OnStep) -> None:
        self._instructions = [m for m in job.messages if m["role"] == "system"]
        self._system = "\n\n".join(message["content"] for message in self._instructions)
        self._job = replace(job, messages=[m for m in job.messages if m["role"] != "system"])
        self._pattern, self._storage, self._on_step = pattern, storage, on_step
        self._result: Json = {}

    async def take(self) -> Reply:
        messages = self._job.messages
        if not messages or messages[-1]["role"] == "assistant":
            raise invalid("messages", "The last message must be the user's, or a tool's result.")
        if messages[-1]["role"] == "tool":
            return await self._resume(*results_in(messages))
        return await self._answer_question() or await self._start()

    async def _start(self) -> Reply:
        job, storage = self._job, self._storage
        run = PausedRun(
            label=job.label,
            system=self._system,
            tools=job.tools or [],
            answer_schema=job.schema,
            budget=job.budget,
        )
        given = {"messages": [*self._instructions, *map(_as_history, job.messages)]}
        if not (run.tools or self._pattern.may_pause):
            if await self._stream(run, given, saved=False):
                raise ValueError("The run paused, so its graph must be built with a checkpointer.")
            return self._ending(run)
        self._pattern.graph(run.tools, run.answer_schema)  # A refusal then saves nothing.
        async with storage.claim(key := key_of(job.owner, run.id)):
            try:
                await storage.put(key, run.model_dump())  # So that it expires after a kill too.
                return await self._advance(run, given)
            finally:
                if not run.waiting:  # No client has its id.
                    await storage.delete(key)

    async def _answer_question(self) -> Reply | None:
        """A question has no id, so it is known by the whole conversation that led to it."""
        *earlier, last = self._job.messages
        may_ask = self._pattern.may_pause and earlier and isinstance(last["content"], str)
        if not (may_ask and (place := await self._storage.get(self._question_key(earlier)))):
            return None
        try:
            return await self._resume(place[0], place[1], {QUESTION: {"content": last["content"]}})
        except ApiError as error:
            if error.code not in ("already_answered", "run_not_found"):
                raise
        return None  # The user has changed their answer, and the history tells a new run so.

    def _question_key(self, messages: list[Json]) -> str:
        said = [(m["role"], as_text(m["content"]).strip(), m.get("tool_call_id")) for m in messages]
        job = self._job
        return key_of(job.owner, job.label, job.metadata.get("user"), self._system, said)

    async def _resume(self, run_id: str, turn: int, results: dict[str, Json]) -> Reply:
        storage, key = self._storage, key_of(self._job.owner, run_id)
        async with storage.claim(key, _CLAIM_SECONDS) as held:
            if not held:
                message = "Another request is resuming this run. Repeat this one to get its reply."
                raise ApiError(409, "run_busy", message)
            if not (saved := await storage.get(key)):
                raise unknown_run(next(iter(results)))
            run, brought = PausedRun.model_validate(saved), digest(results)
            if run.answered.get(turn, brought if turn >= run.turn else None) != brought:
                message = "These calls have their results already, and the run has gone on."
                raise ApiError(409, "already_answered", message, "tool_call_id")
            run.take_changes(self._job)
            if turn < run.turn:
                return run.reply
            answers = run.resume_with(results)
            self._pattern.graph(run.tools, run.answer_schema)  # A refusal leaves the run as it is.
            run.answered = {turn: brought}
            await storage.put(key, run.model_dump())
            reply = await self._advance(run, Command(resume=answers))
            if not run.waiting:
                await storage.put(key, run.model_dump())
                await storage.saver.adelete_thread(key)
            return reply

    async def _advance(self, run: PausedRun, given: Any) -> Reply:
        if not (interrupts := await self._stream(run, given, saved=True)):
            run.turn, run.waiting, run.reply = run.turn + 1, {}, self._ending(run)
            return run.reply
        run.reply = run.pause(interrupts, self._job)
        await self._storage.put(key_of(self._job.owner, run.id), run.model_dump())
        if QUESTION in run.waiting:
            asked = [*self._job.messages, {"role": "assistant", "content": run.reply.text}]
            await self._storage.put(self._question_key(asked), [run.id, run.turn])
        return run.reply

    async def _stream(self, run: PausedRun, given: Any, *, saved: bool) -> list[Interrupt]:
        """Keeps the result, and returns the interrupts that are waiting."""
        job, graph = self._job, self._pattern.graph(run.tools, run.answer_schema)
        store = self._storage.store if graph.store is None else graph.store
        graph = graph.copy({"checkpointer": self._storage.saver if saved else None, "store": store})
        thread = key_of(job.owner, run.id) if saved else secrets.token_hex(16)
        # System messages that have changed since the start, as in a handoff between agents.
        later = self._system if self._system != run.system else ""
        budget = dict(run.budget)
        keys = {"thread_id": thread, internals.MAX_OUTPUT: budget.pop("max_output_tokens", None)}
        chunks: Any = graph.astream(
            given,
            {"configurable": keys, "metadata": {"request": job.metadata}},
            context=self._pattern.context(job.owner, budget, later),
            stream_mode=["custom", "values"],
        )
        waiting: dict[str, Interrupt] = {}
        async with aclosing(chunks):
            async for mode, chunk in chunks:
                if mode == "values":
                    waiting |= {each.id: each for each in chunk.get("__interrupt__", ())}
                    self._result = chunk
                else:
                    await self._on_step(_as_step(chunk))
        return list(waiting.values())

    def _ending(self, run: PausedRun) -> Reply:
        result = self._result
        if (status := result.get("status", "running")) == "running":
            raise ValueError("The graph stopped at a breakpoint, which a client cannot resume.")
        typed = status == "done" and run.answer_schema is not None
        text = json.dumps(result["output"], ensure_ascii=False) if typed else result["answer"]
        return Reply(status=status, text=text, reason=result["reason"], usage=result["usage"])


def _as_history(message: Json) -> Json:
    if "approve" not in message:
        return message
    said = "The user approved this call." if message["approve"] else "The user rejected this call."
    content = f"{said} {message['content']}".strip()
    return {"role": "tool", "tool_call_id": message["tool_call_id"], "content": content}


def _as_step(chunk: Any) -> Step:
    """A tool or a node may write anything to the stream."""
    if isinstance(chunk, dict) and chunk.keys() >= Step.__annotations__.keys():
        step: Any = chunk
        return Step(kind=step["kind"], text=step["text"], path=step["path"], data=step["data"])
    return Step(kind="note", text=str(chunk), path=[], data={})
