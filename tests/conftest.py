import asyncio
import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from harness import roles
from harness.endpoint import Endpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test may find a real key, a real endpoint or the user's saved runs."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name.startswith(("MULLOVER_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MULLOVER_HOME", str(tmp_path / "home"))
    # Trust no certificate: none is needed, and reading them takes 0.1 s for each new client.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    for name, value in roles.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def serve():
    """`serve(*script)` starts an Endpoint for this test."""
    with ExitStack() as stack:
        yield lambda *script: stack.enter_context(Endpoint(*script))


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    """`invoke(graph, task_or_input, config, **settings)`, by `invoke` and then by `ainvoke`."""

    def run(graph, task, config=None, **settings):
        given = {"task": task} if isinstance(task, str) else task
        if request.param == "sync":
            return graph.invoke(given, config, context=settings or None)
        return asyncio.run(graph.ainvoke(given, config, context=settings or None))

    return run


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": "thread"}}
