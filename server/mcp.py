"""`/mcp`: each pattern as a tool, whose run asks the user through elicitation."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from itertools import count
from typing import Annotated, Any

import anyio
from mcp import types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field, StringConstraints, ValidationError
from starlette.types import Receive, Scope, Send

from mullover.parsing.text import clip, plain
from mullover.server.errors import ApiError
from mullover.server.jobs import Call, Job, Json, Reply
from mullover.server.runs import Runs
from mullover.state.contract import Step

Context = ServerRequestContext[Any, Any]
Result = types.CallToolResult | types.InputRequiredResult
Forms = dict[str, types.ElicitRequestFormParams]

_QUESTION = "question"
_DECISION = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve"},
        "feedback": {"type": "string", "title": "If not, what the model is told"},
    },
    "required": ["approve"],
}
_ANSWER = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Answer"}},
    "required": ["answer"],
}
_LONGEST_STEP = 500


class _Arguments(BaseModel, extra="forbid", title="Arguments"):
    task: Annotated[str, StringConstraints(pattern=r"\S")] = Field(
        description="What to do, with all that is needed to do it."
    )


class _Dialogue(BaseModel):
    """What a client carries from one request to the next. It is not signed, since it can say
    nothing that the token's owner could not say through /v1/responses."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    messages: list[Json]
    reply: Reply = Reply()

    def forms(self) -> Forms:
        form = types.ElicitRequestFormParams
        if not self.reply.calls:
            return {_QUESTION: form(message=self.reply.text, requested_schema=_ANSWER)}
        return {c.id: form(message=_asked(c), requested_schema=_DECISION) for c in self.reply.calls}

    def take(self, responses: dict[str, Any]) -> None:
        given: dict[str, Json] = {}
        for key in self.forms():
            response = responses.get(key)
            if not isinstance(response, types.ElicitResult) or response.action == "cancel":
                raise _Unanswered("The user gave no reply", self)
            given[key] = plain(response.content or {}) if response.action == "accept" else {}
        if not (calls := self.reply.calls):
            if (answer := given[_QUESTION].get("answer")) is None:
                raise _Unanswered("The user gave no answer", self)
            self.messages.append({"role": "assistant", "content": self.reply.text})
            self.messages.append({"role": "user", "content": str(answer)})
            return
        made = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in calls
        ]
        self.messages.append({"role": "assistant", "content": "", "tool_calls": made})
        for id_, form in given.items():
            decision = {"approve": form.get("approve") is True, "content": form.get("feedback", "")}
            self.messages.append({"role": "tool", "tool_call_id": id_, **decision})


def _asked(call: Call) -> str:
    return f"Allow {call.name} with {call.arguments}? {call.why}".strip()


class _Unanswered(ApiError):
    def __init__(self, cause: str, dialogue: _Dialogue) -> None:
        asked = " ".join(form.message for form in dialogue.forms().values())
        super().__init__(409, "input_required", f"{cause}, so the run stopped before: {asked}")


class Mcp:
    """An ASGI application, for requests whose token has been checked."""

    def __init__(self, runs: Runs, max_request_bytes: int) -> None:
        self._runs, self._max_bytes = runs, max_request_bytes
        self._server = Server(
            "mullover",
            version=version("mullover"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        self._sessions: StreamableHTTPSessionManager | None = None

    @asynccontextmanager
    async def keep_sessions(self) -> AsyncIterator[None]:
        async with (sessions := self._manager(stateless=False)).run():
            self._sessions = sessions
            try:
                yield
            finally:
                self._sessions = None

    def _manager(self, *, stateless: bool) -> StreamableHTTPSessionManager:
        return StreamableHTTPSessionManager(
            self._server, stateless=stateless, max_request_body_size=self._max_bytes
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK hides a session from every user but the one who opened it.
        owner, ended = scope["state"]["owner"], asyncio.Event()
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=owner, scopes=[]))
        scope["state"]["ended"] = ended
        try:
            if self._sessions:
                return await self._sessions.handle_request(scope, receive, send)
            # An application that is mounted in another gets no lifespan.
            async with (alone := self._manager(stateless=True)).run():
                return await alone.handle_request(scope, receive, send)
        finally:
            ended.set()

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=label,
                description=graph.description or f"Gives a task to the agent {label}.",
                input_schema=_Arguments.model_json_schema(),
            )
            for label, graph in self._runs.graphs.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> Result:
        if params.name not in self._runs.graphs:
            known = ", ".join(self._runs.graphs)
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool; there are {known}.")
        assert context.request
        # In a session, the SDK lets a call go on after its client has gone. The run is a task of
        # its own because anyio would also cancel each step of its clean-up.
        run = asyncio.create_task(self._converse(context, params))
        ended = asyncio.create_task(context.request.state.ended.wait())
        try:
            await asyncio.wait([run, ended], return_when=asyncio.FIRST_COMPLETED)
            return run.result() if run.done() else _text("The run was stopped.", is_error=True)
        except ApiError as error:
            return _text(str(error), is_error=True)
        finally:
            ended.cancel()
            if run.cancel():
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(run, return_exceptions=True)

    async def _converse(self, context: Context, params: types.CallToolRequestParams) -> Result:
        assert context.request
        dialogue, session, steps = _dialogue(params), context.session, count(1)
        owner = context.request.state.owner

        async def report(step: Step) -> None:
            where = "".join(f"{part} / " for part in step["path"])
            text = clip(plain(f"{where}{step['kind']}: {step['text']}"), _LONGEST_STEP)
            await session.report_progress(next(steps), message=text)

        while True:
            # A question is found again by its conversation and user, and calls may be alike.
            about = {"user": f"mcp-{dialogue.id}"}
            job = Job(params.name, owner, dialogue.messages, approves=True, metadata=about)
            dialogue.reply = await self._runs.run(job, report)
            if dialogue.reply.status == "done":
                return _text(dialogue.reply.text)
            offered = session.client_capabilities and session.client_capabilities.elicitation
            if not offered or (offered.url and not offered.form):
                raise _Unanswered("This client cannot ask its user (elicitation)", dialogue)
            if not session.can_send_request:  # Since 2026, the client repeats its call.
                return types.InputRequiredResult(
                    input_requests={
                        key: types.ElicitRequest(params=form)
                        for key, form in dialogue.forms().items()
                    },
                    request_state=dialogue.model_dump_json(),
                )
            dialogue.take(await _elicit(context, dialogue))


def _dialogue(params: types.CallToolRequestParams) -> _Dialogue:
    try:
        task = _Arguments.model_validate(plain(params.arguments or {})).task
        if params.request_state is None:
            return _Dialogue(messages=[{"role": "user", "content": task}])
        dialogue = _Dialogue.model_validate_json(params.request_state)
    except ValidationError as error:
        if error.title == _Arguments.model_config["title"]:
            message = "Give one argument, `task`: text that is not empty."
        else:
            message = "`requestState` is not one that this server gave."
        raise ApiError(400, "invalid_value", message) from None
    dialogue.take(params.input_responses or {})
    return dialogue


async def _elicit(context: Context, dialogue: _Dialogue) -> dict[str, types.ElicitResult]:
    ask = context.session.elicit_form
    try:
        return {
            key: await ask(form.message, form.requested_schema, context.request_id)
            for key, form in dialogue.forms().items()
        }
    except MCPError as error:
        raise _Unanswered(f"The client could not ask its user ({error})", dialogue) from error


def _text(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
