"""`mullover serve`: its cost beyond `ainvoke`, many streams at once, and its memory."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

import psutil
import uvicorn

import mullover
from harness.endpoint import Reply, call
from harness.loopback import loopback, medians

TOKEN = "benchmark-0123456789"
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
TOOLS = [{"type": "function", "function": {"name": "look"}}]


def echo(request):
    if request.get("tools") and not request.observations:
        return call("look")
    return Reply({"content": request.last}, delay=3 if request.last.startswith("slow") else 0)


@contextmanager
def served(model_url):
    """The real command's process and port."""
    with tempfile.TemporaryDirectory() as home:
        own = {"MULLOVER_HOME": home, "MULLOVER_TOKENS": f"me:{TOKEN}", "MULLOVER_DATABASE": ""}
        own |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none"}
        command = [sys.executable, "-m", "mullover.cli", "serve", "--port=0", "--model=openai:x"]
        options = {"env": os.environ | own, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **options) as process:
            try:
                port = re.search(r":(\d+)/v1", process.stderr.readline())[1]
                yield psutil.Process(process.pid), int(port)
            finally:
                process.terminate()


def post(connection, path, **body):
    """With the standard library's client, which adds least to the time."""
    text = json.dumps({"model": "react", **body}).encode()
    connection.request("POST", path, text, {"Authorization": f"Bearer {TOKEN}"})
    reply = connection.getresponse()
    text = reply.read().decode()
    assert reply.status == 200, text
    return text


def requests(connection):
    asked = [{"role": "user", "content": "Hi"}]

    def with_a_tool():
        message = json.loads(post(connection, CHAT, messages=asked, tools=TOOLS))
        message = message["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}
        post(connection, CHAT, messages=[*asked, message, result], tools=TOOLS)

    return {
        "Chat Completions": lambda: post(connection, CHAT, messages=asked),
        "Chat Completions, streamed": lambda: post(connection, CHAT, messages=asked, stream=True),
        "Responses, stored": lambda: post(connection, RESPONSES, input="Hi"),
        "Responses, stored and streamed": lambda: post(
            connection, RESPONSES, input="Hi", stream=True
        ),
    }, with_a_tool


def cost(port, model_url, rounds):
    def look() -> str:
        """Look."""
        return "ok"

    model = mullover.load_model("openai:x", base_url=model_url, api_key="none")
    plain, acting = mullover.react(model), mullover.react(model, [look])
    new_loop = uvicorn.Config(None).get_loop_factory()  # The kind that the server has.
    with closing(new_loop()) as loop, closing(HTTPConnection("127.0.0.1", port)) as connection:

        def direct(graph):
            loop.run_until_complete(graph.ainvoke({"task": "Hi"}))

        simple, with_a_tool = requests(connection)
        for name, work in (simple | {"A client's tool, in two requests": with_a_tool}).items():
            peer = partial(direct, plain if name in simple else acting)
            base, ms = (s * 1000 for s in medians({"peer": peer, name: work}, rounds).values())
            print(f"{name}: {ms - base:+.1f} ms beyond {base:.1f} ms, {ms / base:.2f} times")


def streams(port, count):
    """Each waits 3 s for the model, and must get its own text back."""

    def one(number):
        asked = [{"role": "user", "content": f"slow {number}"}]
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            started, text = time.perf_counter(), post(connection, CHAT, messages=asked, stream=True)
        whole = f'"content": "slow {number}"' in text and text.endswith("data: [DONE]\n\n")
        return whole, started, time.perf_counter()

    with ThreadPoolExecutor(count) as pool:
        whole, starts, ends = zip(*pool.map(one, range(count)), strict=True)
    at_once = sum(started < min(ends) for started in starts)
    seconds = max(ends) - min(starts)
    print(f"{at_once} streams at once: {sum(whole)} of {count} whole, in {seconds:.1f} s")


def memory(process, port, count):
    """The four kinds in turn, and after each 98 the two requests of a client's tool."""

    def hundred(_):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            simple, with_a_tool = requests(connection)
            for work in ([*simple.values()] * 25)[:98]:
                work()
            with_a_tool()

    sizes = []
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            list(pool.map(hundred, range(count // 1000)))
            sizes.append(f"{process.memory_info().rss / 1e6:.1f}")
    print(f"MB after each tenth of {count:,} requests: {', '.join(sizes)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--thousands", type=int, default=10, help="Of requests, for memory.")
    args = parser.parse_args()
    with loopback(echo) as url, served(url) as (server, number):
        cost(number, url, args.rounds)
        memory(server, number, args.thousands * 1000)
        streams(number, args.streams)
