"""The ASGI application."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from mullover.runtime.graph.compiled import CompiledPattern
from mullover.server.access import Access, check_tokens
from mullover.server.runs import Runs


def create_app(
    graphs: Mapping[str, CompiledPattern],
    *,
    tokens: Mapping[str, str],
    max_runs: int = 256,
    max_request_bytes: int = 20_000_000,
) -> Starlette:
    """The ASGI application of `mullover serve`. It needs the extra `serve`.

    Args:
        graphs: The patterns, by the labels that clients give as `model`.
        tokens: Each user's bearer token, by name.
        max_runs: Runs under way at once. One more gets a 429.
        max_request_bytes: A larger request gets a 413.
    """
    check_tokens(tokens)
    runs, started = Runs(graphs, max_runs), int(time.time())

    async def models(request: Request) -> JSONResponse:
        about = {"object": "model", "created": started, "owned_by": "mullover"}
        return JSONResponse({"object": "list", "data": [{"id": id_, **about} for id_ in graphs]})

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack():
            yield

    routes = [Route("/v1/models", models)]
    access = Middleware(Access, tokens, max_request_bytes)
    return Starlette(routes=routes, middleware=[access], lifespan=lifespan)
