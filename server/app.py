"""The ASGI application."""

import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from mullover.runtime.graph.compiled import CompiledPattern
from mullover.server.access import Access, check_tokens
from mullover.server.chat_completions import ChatCompletions
from mullover.server.errors import ApiError, explained
from mullover.server.exchange import Endpoint
from mullover.server.mcp import Mcp
from mullover.server.responses import Responses
from mullover.server.runs import Runs
from mullover.server.storage import Database
from mullover.tools.home import home


def create_app(
    graphs: Mapping[str, CompiledPattern],
    *,
    tokens: Mapping[str, str],
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    database: str | None = None,
    max_runs: int = 256,
    max_request_bytes: int = 20_000_000,
    expire_seconds: float = 86_400,
) -> Starlette:
    """The ASGI application of `mullover serve`. It needs the extra `serve`.

    Args:
        graphs: The patterns, by the labels that clients give as `model`.
        tokens: Each user's bearer token, by name.
        settings: By label, the context of its runs. A request can only lower its budget.
        database: A PostgreSQL URL. By default MULLOVER_DATABASE, else SQLite in MULLOVER_HOME.
        max_runs: Runs under way at once. One more gets a 429.
        max_request_bytes: A larger request gets a 413.
        expire_seconds: How long a paused run and a stored response are kept.
    """
    check_tokens(tokens)
    if not graphs or not (settings or {}).keys() <= graphs.keys():
        raise ValueError("Give at least one pattern, and `settings` only for their labels.")
    if min(max_runs, max_request_bytes, expire_seconds) <= 0:
        raise ValueError("max_runs, max_request_bytes and expire_seconds must be above 0.")
    saved = Database(database or os.environ.get("MULLOVER_DATABASE"), home(), expire_seconds)
    runs = Runs(graphs, settings or {}, saved, max_runs)
    mcp = Mcp(runs, max_request_bytes)
    about = {"object": "model", "created": int(time.time()), "owned_by": "mullover"}

    async def models(request: Request) -> JSONResponse:
        return JSONResponse({"object": "list", "data": [{"id": id_, **about} for id_ in graphs]})

    async def model(request: Request) -> JSONResponse:
        runs.pattern(label := request.path_params["label"])
        return JSONResponse({"id": label, **about})

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(saved.keep_open())
            stack.push_async_callback(runs.ended)
            await stack.enter_async_context(mcp.keep_sessions())
            yield

    routes = [
        Route("/v1/models", models),
        Route("/v1/models/{label:path}", model),
        Route("/v1/chat/completions", Endpoint(runs, ChatCompletions), methods=["POST"]),
        Route("/v1/responses", Endpoint(runs, Responses), methods=["POST"]),
        Route("/mcp", mcp),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Access, tokens, max_request_bytes)],
        exception_handlers=dict.fromkeys([ApiError, HTTPException, Exception], _in_openai_form),
        lifespan=lifespan,
    )


async def _in_openai_form(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path:.200}"
        error = ApiError(error.status_code, "unknown_url", message)
    return explained(error).response()
