"""`Run`: what a node is given beside its state."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from types import EllipsisType
from typing import Any, TypeVar, overload

from langchain_core.messages import BaseMessage

from mullover.models.profile import Profile
from mullover.parsing.errors import FormatError
from mullover.parsing.schemas.typed import OutputType, Typed
from mullover.parsing.text import as_text, plain
from mullover.runtime.concurrency import scheduler
from mullover.runtime.concurrency.modes import T, Work, call, result_of
from mullover.runtime.concurrency.scheduler import K
from mullover.runtime.context import written_turns
from mullover.runtime.context.access import History, LongResults
from mullover.runtime.context.excerpts import Entry, Excerpts
from mullover.runtime.context.results import restored
from mullover.runtime.environments.tries import Tries
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls import asking
from mullover.runtime.model_calls.access import ModelAccess
from mullover.runtime.model_calls.exchange import ToolsRefused
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Question
from mullover.runtime.nesting import graphs
from mullover.runtime.nesting.effects import earlier_calls
from mullover.runtime.nesting.judging import Judge, call_judge, call_own
from mullover.runtime.running import ending
from mullover.runtime.running.budget import Budget, BudgetExceeded
from mullover.runtime.running.calls import in_branch
from mullover.runtime.running.ending import Unfit
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.access import ToolAccess
from mullover.runtime.tool_calls.approval import answerable
from mullover.runtime.tool_calls.tool import Outcome, ToolCall, ToolInfo
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state.contract import Status, Step, Update, Verdict, checked_score

# With the types that its methods take, give and raise.
__all__ = [
    "BudgetExceeded", "Entry", "Excerpts", "Judge", "Outcome", "Question", "Reply", "Run",
    "ToolCall", "ToolError", "ToolInfo", "Tools", "ToolsRefused", "Unfit", "result_of",
]  # fmt: skip

Schema = TypeVar("Schema")

JSON_FORM = "Reply with one JSON object that fits this schema: {schema}"


class ToolError(Exception):
    """A tool call gave no value: it was invalid or rejected, raised, or timed out. Or it is
    `held`, since an earlier try made it, and runs if it is made again."""

    held = False


class Run:
    """A run, as one node sees it.

    When a run resumes, the node starts again, and each `ask`, `call_tool` or `run_graph`
    that had finished with the same arguments gives its saved result.
    """

    def __init__(self, run: NodeRun) -> None:
        self._run, self._calls = run, run.calls
        self.settings, self.steps = run.settings, run.steps
        self.budget: Budget = run.budget
        self.model, self.tools = ModelAccess(run), ToolAccess(run)
        self.history, self.results = History(run), LongResults(run)

    @property
    def task(self) -> str:
        """The task's text."""
        return self._run.task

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
        form = [JSON_FORM.format(schema=as_text(wanted))] if wanted else []
        chat, read = self._run.options.model.unless(model), typed.read if typed else str
        name = self._calls.name("ask", role, prompt, typed and typed.schema, chat.name)
        question = Question[Any](role, plain(prompt), "", form, read, chat, wanted)
        with self._calls.one():
            return await asking.ask(self._run, question, name=name)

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
        task, and begins another try. The oldest turns are compacted
        when the conversation outgrows the context window.
        """
        if restart:
            await self.tools.new_try()
        question: Question = Question(
            role,
            partial(written_turns.render, self._run, plain(preface), plain(prompt), restart),
            system,
            [form],
            has_turns=not restart,
            preface=plain(preface),
            varied=restart,
            gives_answer=True,
            on_reasoning=partial(self.note, "thought"),
            on_fault=lambda fault: self.note("correction", f"The reply could not be used: {fault}"),
        )
        with self._calls.one():
            return await asking.ask(
                self._run, question, name=self._calls.name("next", role, prompt)
            )

    def turn(
        self, reply: str, observation: str, *, name: str = "action", dead_end: bool = False
    ) -> list[dict[str, Any]]:
        """A reply and what came of it, for the node to return under `messages`. There they are a
        call of the tool `name` and its result, which is cut as by `shown`. A `dead_end` is left
        out of what `learn` keeps."""
        work = self._calls.name("turn")
        parts = self.shown(plain(observation)), self._run.take_notices()
        result = "\n\n".join(filter(None, parts))
        self._run.for_learning("turn", reply=plain(reply), observation=result, dead_end=dead_end)
        return written_turns.messages(self._run, work, name, plain(reply), result)

    async def profile(self, model: ModelLike = None) -> Profile:
        """The profile of `model`, or else of the pattern's. Every call shows its `examples`."""
        return (await self.model.traits(model)).profile

    async def list_tools(self) -> list[ToolInfo]:
        """The pattern's tools, with those of its MCP servers."""
        return [tool.info for tool in (await self.tools.load()).values()]

    async def call_tool(self, name: str, args: Mapping[str, Any]) -> Any:
        """Call the tool `name` with `args`, and return its value as JSON, or raise `ToolError`.

        The call goes through middleware, approval, `once` and `tool_timeout`, and adds steps.
        """
        with self._calls.one():
            try:
                tool = (await self.tools.load(reader=True)).find(name)
                fitted = tool.parameters.fit(plain(dict(args)))
            except FormatError as fault:
                self.note("correction", text := f"{name} was not called: {fault}", tool=name)
                raise ToolError(text) from None
            if (work := self._calls.name("tool", tool.name, fitted)) not in self._run.journal:
                self.budget.check_time()
            outcome = await self.tools.use(ToolCall(tool, fitted, self.tools.call_id(work), work))
            value = self.results.value(outcome["value"])
            if outcome["status"] != "ok":
                self.budget.check_time()
                error = ToolError(as_text(value).removeprefix("Error: "))
                error.held = outcome["status"] == "held"
                raise error
        return value

    async def run_graph(
        self,
        graph: Subgraph,
        task: str,
        notes: str = "",
        *,
        label: str = "",
        earlier: Sequence[Step] = (),
        quoted: tuple[str, Sequence[Entry]] = ("", ()),
        gives_answer: bool = False,
        is_sample: bool = False,
        afresh: bool = False,
        save: bool = True,
    ) -> dict[str, Any]:
        """Run `graph` on `task` under this run's budget. The result has no `messages`.

        Args:
            notes: Text that follows the task, but is not shown to judges.
            label: Its place in the `path` of steps. By default, the graph's name.
            earlier: The steps of earlier tries. It is told of their calls, and repeats no write.
            quoted: A heading and results, which come last, and are compacted if room is short.
            gives_answer: Whether this run may return its answer, so it is told of `output_type`.
            is_sample: Whether its answer is a vote, which should differ from the others.
            afresh: Whether it is one of several tries, which each start with every environment in
                the state in which the task began.
            save: If False, the node itself keeps the result, and adds its steps to `steps`.
        """
        run, label, (heading, entries) = self._run, label or graph.get_name(), quoted
        how: dict[str, Any] = {"gives_answer": gives_answer, "is_sample": is_sample}
        how["is_retry"] = any(step["kind"] == "review" for step in earlier)
        id_ = self._calls.unique(f"try {label}")
        graph = run.options.stand_ins.get(id(graph), graph)

        async def work() -> dict[str, Any]:
            undoes = afresh and (run.options.environments or run.options.opaque)
            restores = await Tries(run).begin(label, id_) if undoes else []
            for step in restores:
                run.stream(step)
            if earlier:
                await self.tools.new_try(id_)
            parts = notes, earlier_calls(run, earlier), run.output_hint if gives_answer else ""
            told = "\n\n".join(filter(None, [*parts, heading if entries else ""]))
            result = await graphs.run_graph(run, graph, label, task, told, quoted=entries, **how)
            return result | {"steps": restores + result["steps"]}

        with self._calls.one():
            if not save:
                return await work()
            result = await run.journal.durable(self._calls.name("graph", label, task), work)
        self.steps += result["steps"]
        if result["status"] != "done":
            self._calls.spent = self.budget.why_spent()
        return result | {"plan": restored(result["plan"], run.results.all)}

    async def fit(self, answer: str, model: ModelLike = None) -> tuple[str, Any]:
        """The answer as it would be returned, and its `output`. One that does not fit
        `output_type` is corrected, by `model` if it is given, or raises `FormatError`."""
        with self._calls.one():
            return await ending.fit(self._run, answer, model)

    async def judge(self, judge: Judge, answer: Any, *, fit: bool = True) -> tuple[str, Verdict]:
        """The answer as `finish` would return it, and the judge's verdict on that. An answer
        that cannot be made to fit `output_type`, or judged within the budget, scores 0. Without
        `fit`, it is judged as it is, and a spent budget is raised."""
        text = as_text(plain(answer))
        name = self._calls.name("judge", text) if fit else self._calls.unique("judge")
        with self._calls.one():
            if not fit:
                return text, await call_judge(self._run, judge, text, name)
            try:
                text, _ = await ending.fit(self._run, text)
                return text, await call_judge(self._run, judge, text, name)
            except Unfit as fault:
                return text, Verdict(0, str(fault))
            except BudgetExceeded as spent:
                self._calls.spent = str(spent)
                return text, Verdict(0, f"The answer was not judged: {spent}.")

    async def save(self, name: str, function: Callable[[], Any]) -> Any:
        """What `function` returns. After a resume the node gets the same value, and `function` is
        not called. A plain function is for quick things that vary, such as the time. An async one
        may call tools, run graphs and pause, and must return JSON."""
        journal = self._run.journal
        with self._calls.one(), answerable(self._run):
            if inspect.iscoroutinefunction(function):
                return await journal.durable(self._calls.unique(name), function)
            if (work := self._calls.name("value", name)) in journal:
                return journal[work]
            if inspect.iscoroutine(given := function()):
                given.close()
                raise TypeError(f"To save {name!r}, give an async function or a partial of one.")
            await journal.put(work, value := plain(given))
            return value

    async def call(
        self,
        label: str,
        function: Callable[[], Any],
        *,
        read: Callable[[Any], Any] | None = None,
        save: str = "",
        limit: int | None = None,
    ) -> Any:
        """Call a function that the pattern's user gave, sync or async, within the budget, and
        `read` its result, which is saved if `save` names it. Across the nodes, `limit` calls with
        this `label` run at once, by default `max_concurrency`."""
        run = self._run

        async def work() -> Any:
            value = await call_own(run, label, function)
            return read(value) if read else value

        with self._calls.one():
            async with run.superstep.slots.take(label, limit or self.settings.max_concurrency):
                return await (
                    run.journal.durable(self._calls.unique(save), work) if save else work()
                )

    async def resource(self, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """What `with opener()` gives. It is opened at its first use, shared by the nodes, and
        closed when this `invoke` or `stream` ends or pauses."""
        self._run.session.resources.used = True
        return await call(self._run.session.resources.get, opener)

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
        waiting, name = list(awaitables), self._calls.name("gather")

        async def job(number: int) -> T | ToolError:
            try:
                return await in_branch(f"{name}/{number}", waiting[number])
            except ToolError as error:
                if not return_errors:
                    raise
                return error

        jobs = [partial(job, number) for number in range(len(waiting))]
        alone = {number for number, each in enumerate(waiting) if self._runs_alone(each)}
        try:
            with self._calls.one():
                return await scheduler.gather(jobs, self.settings.max_concurrency, alone)
        finally:
            for each in filter(inspect.iscoroutine, waiting):
                if inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
                    each.close()  # An error came before its turn.

    async def schedule(
        self,
        ready: deque[K],
        start: Callable[[K], Work[T] | None],
        ended: Callable[[K, T], object],
        alone: Container[K] = (),
        *,
        idle: int = 0,
    ) -> None:
        """`gather`, for jobs that others may follow. `start(key)` gives an async function for
        each key in `ready`, or None if there is nothing to run. `ended(key, result)` may add more
        keys. A job in `alone` waits for those before it, and holds up those after it. `idle` more
        may run, for jobs that only wait."""
        limit = self.settings.max_concurrency + idle
        with self._calls.one():
            await scheduler.schedule(ready, start, ended, limit, alone)

    def shown(self, value: Any, limit: int | None = None) -> str:
        """A value as a model should see it: cut to `limit`, by default `max_observation`, and
        then ending with an id for the tool `read_result`."""
        return self._run.shown(value) if limit is None else self._run.results.shown(value, limit)

    def note(self, kind: str, text: str, stream: bool | str = True, /, **data: Any) -> None:
        """Add a step with this `kind`, `text` and `data` to the result, and `stream` it. If that is
        the name of saved work, the step is not streamed again after a resume."""
        self._run.note(kind, text, stream, **data)

    async def finish(
        self,
        answer: Any,
        *,
        status: Status = "done",
        reason: str = "",
        checked: bool = False,
        confidence: float | EllipsisType | None = ...,
        output: Any = None,
        model: ModelLike = None,
        kept: dict[str, Any] | None = None,
        streamed: bool | str = False,
        messages: Sequence[BaseMessage] = (),
    ) -> Update:
        """The update that ends the run, for the node to return.

        Args:
            answer: One that is not text becomes JSON. With `output_type`, a `done` answer is
                validated, and corrected if need be.
            status: done, exhausted or failed.
            reason: Why it is not done.
            checked: Whether a judge or exact rules passed this answer. A correction cancels it.
            confidence: That of a vote which chose it, from 0 to 1. By default, the state's.
            output: From `fit`, if that has run.
            model: Corrects the answer, in place of the pattern's.
            kept: The state's `kept_answer`, if this node has replaced it.
            streamed: Whether its tokens have gone out as the answer; or their message's id.
            messages: Those that this node adds before the answer.
        """
        if status not in ("done", "exhausted", "failed"):
            raise ValueError(f"A run ends done, exhausted or failed, not {status!r}.")
        if self._calls.spent:
            status, reason = "exhausted", self._calls.spent
        if confidence is not None and confidence is not ...:
            confidence = checked_score(confidence, "`confidence`")
        run = self._run
        run.state = {**run.state, "messages": [*run.state["messages"], *messages]}
        how: dict[str, Any] = {"output": output, "model": model, "kept": kept, "streamed": streamed}
        update = await ending.finish(
            run,
            status,
            as_text(plain(answer)),
            reason,
            checked=checked,
            confidence=confidence,
            **how,
        )
        return update | {"messages": [*messages, *update["messages"]]}

    def _runs_alone(self, work: Awaitable[Any]) -> bool:
        """What a coroutine will call is known beforehand only if it is one of these methods."""
        code = getattr(work, "cr_code", None)
        given = inspect.getcoroutinelocals(work) if inspect.iscoroutine(work) else {}
        if code is Run.call_tool.__code__:
            tool = self._run.options.toolbox.fixed.match(given["name"])
            return bool(tool and self.tools.runs_alone(tool))
        return code is not Run.ask.__code__ and self.tools.runs_alone(None)
