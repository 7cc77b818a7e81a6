"""One request from its start to its last byte: whole or streamed, and stopped with its client."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from mullover.parsing.text import whole_text
from mullover.server.errors import ApiError, explained
from mullover.server.jobs import Json, Reply
from mullover.server.runs import OnStep, Runs
from mullover.state.contract import Step

_SILENCE = 1  # Seconds, after which a stream sends a comment.
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
_STOPPING = "The server is shutting down, so the run was stopped."


class Conversation(Protocol):
    """A request in one protocol. Its methods give the events of a stream."""

    streams: bool

    async def run(self, runs: Runs, on_step: OnStep) -> Reply: ...
    def begin(self) -> Iterable[str]: ...
    def reason(self, text: str) -> Iterable[str]: ...
    def end(self, reply: Reply) -> Iterable[str]: ...
    def fail(self, error: ApiError) -> Iterable[str]: ...
    def whole(self, reply: Reply, reasoning: str) -> Json: ...


def event(data: Json, name: str = "") -> str:
    # ASCII, as some clients also end a line at U+2028.
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


class Endpoint:
    """An ASGI application. `read` takes a request's body and its owner."""

    def __init__(self, runs: Runs, read: Callable[[bytes, str], Conversation]) -> None:
        self._runs, self._read = runs, read

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        conversation = self._read(await request.body(), request.state.owner)
        await _Exchange(conversation, scope, receive, send).serve(self._runs)


class _Exchange:
    def __init__(self, conversation: Conversation, scope: Scope, receive: Receive, send: Send):
        self._conversation = conversation
        self._scope, self._receive, self._send = scope, receive, send
        self._steps: list[str] = []  # Those not sent yet.
        self._news = asyncio.Event()
        self._begun = False

    async def serve(self, runs: Runs) -> None:
        run = self._task(self._conversation.run(runs, self._on_step))
        gone = self._task(self._receive())  # After the body, it gives only the disconnect.
        try:
            while not (run.done() or gone.done()):
                await self._relay(run)
            if not gone.done():
                await self._finish(run)
        except asyncio.CancelledError:
            await self._fail(ApiError(503, "shutting_down", _STOPPING))
        finally:
            gone.cancel()
            if run.cancel():
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(run, return_exceptions=True)

    def _task(self, work: Awaitable[object]) -> asyncio.Future[object]:
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._news.set())
        return task

    async def _on_step(self, step: Step) -> None:
        where = "".join(f"{part} / " for part in step["path"])
        self._steps.append(f"{where}{step['kind']}: {step['text']}\n\n")
        if self._conversation.streams:
            self._news.set()

    async def _relay(self, run: asyncio.Future[object]) -> None:
        """A stream begins with its first step or silence, so an early error has its own status."""
        with anyio.move_on_after(_SILENCE):
            await self._news.wait()
        self._news.clear()
        if self._conversation.streams and not run.done():
            await self._write(self._reasoning() or [": keep-alive\n\n"])

    def _reasoning(self) -> list[str]:
        steps, self._steps = self._steps, []
        opening = [] if self._begun else list(self._conversation.begin())
        return opening + [each for text in steps for each in self._conversation.reason(text)]

    async def _finish(self, run: asyncio.Future[object]) -> None:
        try:
            reply = run.result()
        except Exception as error:
            return await self._fail(explained(error))
        assert isinstance(reply, Reply)
        if self._conversation.streams:
            return await self._write([*self._reasoning(), *self._conversation.end(reply)], True)
        body = self._conversation.whole(reply, "".join(self._steps))
        return await JSONResponse(whole_text(body))(self._scope, self._receive, self._send)

    async def _fail(self, error: ApiError) -> None:
        if self._begun:
            await self._write([*self._reasoning(), *self._conversation.fail(error)], True)
        else:
            await error.response()(self._scope, self._receive, self._send)

    async def _write(self, events: list[str], last: bool = False) -> None:
        if not self._begun:
            self._begun = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        body = "".join(events).encode()
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})
