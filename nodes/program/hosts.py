"""What answers a block's requests: the run, or the record of an earlier time."""

import asyncio
import time
from collections.abc import Awaitable, Iterable
from typing import Any

from mullover.nodes.program.functions import Call, mark_of
from mullover.nodes.program.interpreter import Stopped
from mullover.parsing.text import as_text, clip, digest
from mullover.runtime.run import Run, ToolError
from mullover.state.program import Response
from mullover.state.short_program import found_nothing

DIVERGED = "it took another path when it was run again to resume it"
_MADE_BEFORE = (
    "This call has not run now, since a block had reached it before the run was resumed. Leave it "
    "out. If it must run again, make it in another block."
)


class Live:
    """Makes each request. They are saved in order, so a resume notices if the code strays."""

    def __init__(self, run: Run, unconfirmed: list[str]) -> None:
        self._run, self.unconfirmed = run, list(unconfirmed)
        self.strayed = False
        self._unledgered: list[str] = []
        self.responses: list[Response] = []
        self.made: list[str] = []  # Each tool call, and what came of it.
        self.empty: list[bool] = []  # For each result, whether its call found nothing.
        self._slept = 0.0
        self._held: dict[str, ToolError] = {}

    async def tools(self, calls: list[Call], parallel: bool) -> Response:
        run = self._run
        if len(self.made) + len(calls) > (limit := run.settings.max_code_calls):
            raise Stopped(f"it would make more tool calls than max_code_calls ({limit})")
        await self._begin(key := digest(calls, parallel), calls)
        if self.unconfirmed:
            await self._hold_unconfirmed(key, calls)
        results = await run.gather([self._call(call) for call in calls], return_errors=True)
        errors, tools = [], await run.tools.load()
        for call, result in zip(calls, results, strict=True):
            if isinstance(result, ToolError):
                self._held |= {digest(call): result} if result.held else {}
                errors.append(f"{call if parallel else call.tool} failed: {result}")
                self.made.append(
                    f"{call} failed: {clip(str(result), 2500 if result.held else 200)}"
                )
            else:
                self.made.append(f"{call} -> {clip(as_text(result), 200)}")
                writes = call.tool in tools and tools[call.tool].may_write
                self.empty.append(found_nothing(result, writes))
        if not errors:
            return self._kept(Response(key=key, value=results if parallel else results[0]))
        count = f" ({len(errors)} of the {len(calls)} calls failed; the others succeeded)"
        return self._kept(Response(key=key, error=errors[0] + (count if parallel else "")))

    async def _hold_unconfirmed(self, key: str, calls: list[Call]) -> None:
        writers = {t.name for t in (await self._run.tools.load()).values() if t.may_write}
        known, met = set(self.unconfirmed), set[str]()
        for call in calls:
            if call.tool in writers and (marks := known & {key, mark_of(str(call))}):
                met |= marks
                self._held[digest(call)] = error = ToolError(_MADE_BEFORE)
                error.held = True
        self.unconfirmed = [mark for mark in self.unconfirmed if mark not in met]

    def _call(self, call: Call) -> Awaitable[Any]:
        """Only the model may insist on a call that is held, not its code in the same block."""

        async def held_again() -> None:
            raise self._held[digest(call)]

        return (
            held_again()
            if self._held and digest(call) in self._held
            else self._run.call_tool(*call)
        )

    async def clock(self, sleep: float) -> Response:
        """The time, `sleep` seconds from now."""
        self._slept += sleep
        if self._slept > (limit := self._run.settings.max_code_seconds):
            raise Stopped(f"it would sleep for longer than max_code_seconds ({limit:g})")
        then = await self._begin(key := digest(sleep), []) + sleep
        await asyncio.sleep(min(then - time.time(), sleep))
        return self._kept(Response(key=key, value=then))

    async def end(self) -> None:
        """Raise if the block went further before a resume."""
        await self._begin("", [])

    async def _begin(self, key: str, calls: list[Call]) -> float:
        """When this request was first made."""
        saved = await self._save(key, calls)
        if saved["key"] == key:
            return float(saved["time"])
        while saved["key"]:
            made, saved = saved["calls"], await self._save("", [])
            how = "was made" if saved["key"] else "may have been made"
            self.made += [f"{call} {how} before the resume" for call in made]
        self.strayed = True
        await self.new_try(self._unledgered)
        raise Stopped(DIVERGED)

    async def new_try(self, unledgered: Iterable[str]) -> None:
        """The model will write its code anew, and that must repeat no write. The ledger sees to
        that, but for the calls with these marks or keys, which it lacks."""
        self.unconfirmed = [*dict.fromkeys([*self.unconfirmed, *unledgered])]
        await self._run.tools.new_try()

    async def _save(self, key: str, calls: list[Call]) -> Any:
        def request() -> dict[str, Any]:
            return {"key": key, "calls": list(map(str, calls)), "time": time.time(), "ledger": True}

        saved = await self._run.save("request", request)
        if "ledger" not in saved:  # A release that kept no ledger of writes has stored it.
            self._unledgered += map(mark_of, saved["calls"])
        return saved

    def _kept(self, response: Response) -> Response:
        self.responses.append(response)
        return response


class Replay:
    """Gives a finished block the responses that it had. It can call no tool."""

    def __init__(self, responses: Iterable[Response]) -> None:
        self._left = iter(responses)

    async def tools(self, calls: list[Call], parallel: bool) -> Response:
        return self._next(digest(calls, parallel))

    async def clock(self, sleep: float) -> Response:
        return self._next(digest(sleep))

    async def end(self) -> None:
        if next(self._left, None):
            raise Stopped(DIVERGED)

    def _next(self, key: str) -> Response:
        response = next(self._left, None)
        if not response or response["key"] != key:
            raise Stopped(DIVERGED)
        return response
