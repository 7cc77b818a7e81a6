"""`Run`: what a node is given beside its state."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, TypeVar, overload

from mullover.models.profile import Profile
from mullover.parsing.errors import FormatError
from mullover.parsing.schemas.typed import OutputType, Typed
from mullover.parsing.text import as_text, plain
from mullover.runtime.concurrency import scheduler
from mullover.runtime.concurrency.modes import T, call
from mullover.runtime.context import written_turns as own_turns
from mullover.runtime.context.reading import with_reader
from mullover.runtime.context.results import restored
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls import asking
from mullover.runtime.model_calls.calling import profile_of
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.model_calls.request import Request
from mullover.runtime.nesting import graphs as nesting
from mullover.runtime.nesting.judging import Judge, call_judge, checked_score
from mullover.runtime.running import ending
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.calls import Calls, in_branch
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.calling import note_action, outcome_data, stored_outcome
from mullover.runtime.tool_calls.tool import ToolInfo
from mullover.state.contract import Status, Update, Verdict

Schema = TypeVar("Schema")

JSON_FORM = "Reply with one JSON object that fits this schema: {schema}"


class ToolError(Exception):
    """A tool call gave no value: it was invalid or rejected, raised, or timed out."""


class Run(NodeRun):
    """A run, as one node sees it. Public are `task`, `settings`, `note`, `shown` and these methods.

    When a run resumes, the node starts again, and each `ask`, `call_tool` or `run_graph`
    that had finished with the same arguments gives its saved result.
    """

    @overload
    async def ask(
        self, prompt: str, *, role: str, schema: None = None, model: ModelLike = None
    ) -> str: ...
    @overload
    async def ask(
        self, prompt: str, *, role: str, schema: type[Schema], model: ModelLike = None
    ) -> Schema: ...
    @overload
    async def ask(
        self, prompt: str, *, role: str, schema: OutputType, model: ModelLike = None
    ) -> Any: ...
    async def ask(
        self, prompt: str, *, role: str, schema: OutputType = None, model: ModelLike = None
    ) -> Any:
        """The model's reply to `prompt`, as text or as a value of `schema`, which is any type that
        pydantic's `TypeAdapter` takes. The task's images and files are sent with the prompt.

        `Settings.prompts[role]` is the system prompt, and `model` replaces the pattern's. A reply
        that is empty, truncated or invalid is asked for again twice; then the run ends `failed`.
        """
        typed = None if schema is None else Typed(schema, "schema")
        wanted = typed.object_schema if typed else None
        system = self.prompt(role, "", JSON_FORM.format(schema=as_text(wanted)) if wanted else "")
        chat = self.options.model.unless(model)
        name = self.calls.name("ask", role, prompt, typed and typed.schema, chat.name)
        request = Request(chat, role, partial(self.dialogue, system, plain(prompt)), schema=wanted)
        with self.calls.one():
            return await asking.ask(self, request, typed.read if typed else str, name=name)

    async def ask_next(
        self,
        prompt: str = "",
        *,
        role: str,
        system: str = "",
        form: str = "",
        preface: str = "",
        restart: bool = False,
    ) -> str:
        """The model's next reply in a conversation of the task, each `turn` since, and `prompt`.

        `Settings.prompts[role]` replaces `system`, but not `form`, which says how to reply.
        `preface` goes before the task, in its message. `restart` leaves out the turns since the
        task, and asks for a reply that differs from earlier ones. The oldest turns are compacted
        when the conversation outgrows the context window.
        """
        with self.calls.one():
            text = self.prompt(role, system, form, ending.output_hint(self))
            name = self.calls.name("next", role, prompt)
            render = partial(own_turns.render, self, text, plain(preface), plain(prompt), restart)
            request = Request(
                self.options.model, role, render, has_turns=not restart, varied=restart
            )
            return await own_turns.ask_next(self, name, request)

    def turn(self, reply: str, observation: str, *, name: str = "action") -> list[dict[str, Any]]:
        """A reply and what came of it, for the node to return under `messages`. There they are a
        call of the tool `name` and its result, which is cut as by `shown`."""
        work = self.calls.name("turn")
        return own_turns.messages(self, work, name, plain(reply), self.shown(plain(observation)))

    async def profile(self, model: ModelLike = None) -> Profile:
        """The profile of `model`, or else of the pattern's. Every call shows its `examples`."""
        with self.calls.one():
            return await profile_of(self, self.options.model.unless(model))

    async def list_tools(self) -> list[ToolInfo]:
        """The pattern's tools, with those of its MCP servers."""
        with self.calls.one():
            return [tool.info for tool in (await self.tools()).values()]

    async def call_tool(self, name: str, args: Mapping[str, Any]) -> Any:
        """Call the tool `name` with `args`, and return its value as JSON, or raise `ToolError`.

        The call goes through middleware, approval, `once` and `tool_timeout`, and adds steps.
        """
        with self.calls.one():
            try:
                tool = with_reader(self, await self.tools()).find(name)
                fitted = tool.parameters.fit(plain(dict(args)))
            except FormatError as fault:
                self.note("correction", text := f"{name} was not called: {fault}", tool=name)
                raise ToolError(text) from None
            id_ = self.journal.call_id(work := self.calls.name("tool", tool.name, fitted))
            if work not in self.journal:
                self.budget.check_time()
            note_action(self, work, tool, fitted, id=id_)
            alone, perform = self.runs_alone(tool), partial(stored_outcome, self, tool, fitted, id_)
            async with self.calls.turns.take(alone), self.superstep.turns.take(alone):
                outcome = await self.journal.durable(work, perform)
            self.steps += outcome.get("steps", ())
            self.session.images.update(outcome.get("images", {}))
            value, status = self.results.value(outcome["value"]), outcome["status"]
            shown = self.shown(outcome["value"])
            self.note_once(
                work, "observation", shown, tool=tool.name, id=id_, **outcome_data(outcome)
            )
            if status != "ok":
                self.budget.check_time()
                raise ToolError(as_text(value).removeprefix("Error: "))
        return value

    async def run_graph(self, graph: Subgraph, task: str) -> dict[str, Any]:
        """Run `graph` on `task` under this run's budget. The result has no `messages`."""
        label = graph.get_name()
        work = partial(nesting.run_graph, self, graph, label, task)
        with self.calls.one():
            result = await self.journal.durable(self.calls.name("graph", label, task), work)
        self.steps += result["steps"]
        if result["status"] != "done":
            self.calls.spent = self.budget.why_spent()
        return result | {"plan": restored(result["plan"], self.results.all)}

    async def judge(self, judge: Judge, answer: Any) -> tuple[str, Verdict]:
        """The answer as `finish` would return it, and the judge's verdict on that. An answer
        that cannot be made to fit `output_type`, or judged within the budget, scores 0."""
        text = as_text(plain(answer))
        name = self.calls.name("judge", text)
        with self.calls.one():
            try:
                text, _ = await ending.fit(self, text)
                return text, await call_judge(self, judge, text, name)
            except ending.Unfit as fault:
                return text, Verdict(0, str(fault))
            except BudgetExceeded as spent:
                self.calls.spent = str(spent)
                return text, Verdict(0, f"The answer was not judged: {spent}.")

    async def save(self, name: str, function: Callable[[], Any]) -> Any:
        """What `function` returns, as JSON. After a resume the node gets the same value, and
        `function` is not called. It is for quick things that vary, such as the time."""
        with self.calls.one():
            if (work := self.calls.name("value", name)) in self.journal:
                return self.journal[work]
            await self.journal.put(work, value := plain(function()))
            return value

    async def resource(self, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """What `with opener()` gives. It is opened at its first use, shared by the nodes, and
        closed when this `invoke` or `stream` ends or pauses."""
        self.session.resources.used = True
        return await call(self.session.resources.get, opener)

    @overload
    async def gather(self, awaitables: Iterable[Awaitable[T]]) -> list[T]: ...
    @overload
    async def gather(
        self, awaitables: Iterable[Awaitable[T]], *, return_errors: bool
    ) -> list[T | ToolError]: ...
    async def gather(
        self, awaitables: Iterable[Awaitable[T]], *, return_errors: bool = False
    ) -> list[Any]:
        """Run `awaitables` in parallel, `max_concurrency` at once, and return the results in order.

        An interrupt in one of them does not hold up the others. With `return_errors`, nor does
        a `ToolError`, which is returned in its result's place.
        """
        waiting, name = list(awaitables), self.calls.name("gather")

        async def job(number: int) -> T | ToolError:
            try:
                return await in_branch(f"{name}/{number}", waiting[number])
            except ToolError as error:
                if not return_errors:
                    raise
                return error

        jobs = [partial(job, number) for number in range(len(waiting))]
        alone = [self._waits_its_turn(each) for each in waiting]
        try:
            with self.calls.one():
                return await scheduler.gather(jobs, self.settings.max_concurrency, alone)
        finally:
            for each in filter(inspect.iscoroutine, waiting):
                if inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
                    each.close()  # An error came before its turn.

    async def finish(
        self,
        answer: Any,
        *,
        status: Status = "done",
        reason: str = "",
        checked: bool = False,
        confidence: float | None = None,
    ) -> Update:
        """The update that ends the run, for the node to return. An answer that is not text
        becomes JSON. With `output_type`, a `done` answer is validated, and corrected if need be.
        `status` is done, exhausted or failed, and `reason` says why it is not done.
        `checked` says that a judge or exact rules passed this answer; a correction cancels it.
        `confidence` is that of a vote which chose this answer, from 0 to 1."""
        if status not in ("done", "exhausted", "failed"):
            raise ValueError(f"A run ends done, exhausted or failed, not {status!r}.")
        if self.calls.spent:
            status, reason = "exhausted", self.calls.spent
        sure = ... if confidence is None else checked_score(confidence, "`confidence`")
        text = as_text(plain(answer))
        return await ending.finish(self, status, text, reason, checked=checked, confidence=sure)

    def _waits_its_turn(self, work: Awaitable[Any]) -> bool:
        """What a coroutine will call is known beforehand only if it is one of these methods."""
        code = getattr(work, "cr_code", None)
        given = inspect.getcoroutinelocals(work) if inspect.iscoroutine(work) else {}
        if code is Run.call_tool.__code__:
            tool = self.options.toolbox.fixed.match(given["name"])
            return bool(tool and self.runs_alone(tool))
        return code is not Run.ask.__code__ and self.runs_alone(None)

    @cached_property
    def calls(self) -> Calls:
        return Calls()
