"""Tells a loopback endpoint which role made each request.

mullover keeps a call's role and path in LangChain's metadata, and sends them to no provider.
Importing this module copies them into a header of this process's requests to 127.0.0.1, however
the model was built. A process started with `ENVIRONMENT` does the same.
"""

import json
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path

import httpx2
from langchain_core.language_models import BaseChatModel

HEADER = "x-harness-caller"
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).with_name("startup"))}

_caller = ContextVar("caller", default=(None, ()))
_generate, _agenerate = BaseChatModel.generate, BaseChatModel.agenerate


@contextmanager
def _calling(metadata):
    metadata = metadata or {}
    token = _caller.set((metadata.get("mullover_role"), metadata.get("mullover_path", ())))
    try:
        yield
    finally:
        _caller.reset(token)


@wraps(_generate)
def generate(*args, **kwargs):
    with _calling(kwargs.get("metadata")):
        return _generate(*args, **kwargs)


@wraps(_agenerate)
async def agenerate(*args, **kwargs):
    with _calling(kwargs.get("metadata")):
        return await _agenerate(*args, **kwargs)


def _labelling(send):
    @wraps(send)
    def labelled(client, request, **kwargs):
        if request.url.host == "127.0.0.1":
            request.headers[HEADER] = json.dumps(_caller.get())
        return send(client, request, **kwargs)

    return labelled


BaseChatModel.generate, BaseChatModel.agenerate = generate, agenerate
httpx2.Client.send = _labelling(httpx2.Client.send)
httpx2.AsyncClient.send = _labelling(httpx2.AsyncClient.send)
