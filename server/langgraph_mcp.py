"""For `http.app` in langgraph.json: the LangGraph server's own `/mcp` then gives a run's answer.

By itself it gives the `repr` of the whole state, as a success however the run has ended.
"""

import ast
import json
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PAUSED = "The run paused for a person's decision, which this server cannot ask for over MCP."


class _Answers:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"].rstrip("/") != "/mcp":
            return await self._app(scope, receive, send)
        sent: list[Message] = []

        async def keep(message: Message) -> None:
            sent.append(message)

        await self._app(scope, receive, keep)
        start, body = sent[0], b"".join(message.get("body", b"") for message in sent)
        headers = MutableHeaders(scope=start)
        if body and headers.get("content-type") == "application/json":
            body = _with_answer(body)
            headers["content-length"] = str(len(body))
        await send(start)
        return await send({"type": "http.response.body", "body": body})


def _with_answer(body: bytes) -> bytes:
    match reply := json.loads(body):
        case {"result": {"content": [{"text": "PauseError"}], "isError": True}}:
            # The server gives such a run no checkpointer, and of an error only its class.
            return json.dumps(reply | {"result": _result({"status": "running"})}).encode()
        case {"result": {"content": [{"text": text}]} as result} if not result.get("isError"):
            state = ast.literal_eval(text)
            if isinstance(state, dict) and state.keys() >= {"status", "steps", "usage"}:
                return json.dumps(reply | {"result": _result(state)}).encode()
    return body


def _result(state: dict[str, Any]) -> dict[str, Any]:
    done, text = state["status"] == "done", state.get("answer")
    if state["status"] == "running":
        text = _PAUSED
    elif not done:
        text = f"The run ended {state['status']}: {state['reason']}"
    return {"content": [{"type": "text", "text": text}], "isError": not done}


app = Starlette(middleware=[Middleware(_Answers)])
