"""A service that streams each step to its client, as one JSON object a line.

python examples/service.py          # Starlette and uvicorn come with the extra `studio`.
curl -N 127.0.0.1:8000 -d "How many pens are 17 boxes of 24, and 35 more?"
"""

import json
from collections.abc import AsyncIterator
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from mullover import ModelError, Settings, react
from mullover.tools import calculator

# One graph serves every request. Each run has a state and a budget of its own.
agent = react(tools=[calculator], settings=Settings(max_model_calls=20, max_seconds=300))


async def events(task: str) -> AsyncIterator[dict[str, Any]]:
    result: Any = None
    try:
        async for mode, data in agent.astream({"task": task}, stream_mode=["custom", "values"]):
            if mode == "custom":
                yield {"step": data}
            else:
                result = data
    except ModelError as error:  # The response has begun, so a status code cannot tell it.
        yield {"error": str(error)}
    else:
        yield {key: result[key] for key in ("answer", "status", "reason", "usage")}


async def ask(request: Request) -> Response:
    task = (await request.body()).decode(errors="replace")
    if not task.strip():
        return JSONResponse({"error": "Send the task as the request's body."}, status_code=400)
    # When the client leaves, Starlette cancels the stream, and that stops the run.
    lines = (json.dumps(event, ensure_ascii=False) + "\n" async for event in events(task))
    return StreamingResponse(lines, media_type="application/x-ndjson")


app = Starlette(routes=[Route("/", ask, methods=["POST"])])

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=8000)
