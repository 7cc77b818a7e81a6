"""examples/service.py, on a real HTTP server."""

import json
import runpy
import socket
import threading
from pathlib import Path

import httpx
import pytest
import uvicorn

from harness.endpoint import Error, call

EXAMPLE = Path(__file__).parents[2] / "examples" / "service.py"


@pytest.fixture
def endpoint(serve, monkeypatch):
    endpoint = serve("No script.")
    monkeypatch.setenv("MULLOVER_MODEL", "openai:x")
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    return endpoint


@pytest.fixture
def url(endpoint):
    server = uvicorn.Server(uvicorn.Config(runpy.run_path(str(EXAMPLE))["app"], log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_steps_reach_the_client_while_the_run_goes_on(url, endpoint):
    observed = threading.Event()

    def answer(request):
        return "42" if observed.wait(30) else "The client saw no step."

    endpoint.script, events = [call("calculator", expression="20 + 22"), answer], []
    with httpx.stream("POST", url, content="What is 20 plus 22?", timeout=60) as response:
        for line in response.iter_lines():
            events.append(event := json.loads(line))
            if event.get("step", {}).get("kind") == "observation":
                observed.set()
    assert [event["step"]["kind"] for event in events[:2]] == ["action", "observation"]
    assert (events[-1]["answer"], events[-1]["status"]) == ("42", "done")


def test_errors_are_told_to_the_client(url, endpoint):
    endpoint.script = [Error(401)]
    assert "API key" in httpx.post(url, content="Why?", timeout=60).json()["error"]
    assert httpx.post(url, content=" ", timeout=60).status_code == 400
