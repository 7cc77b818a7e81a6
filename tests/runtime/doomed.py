"""Runs for test_kill.py to kill. As a script, it forks a process for each job on its input,
and prints that process's id and then its exit code: a fork is spared the slow imports."""

import asyncio
import json
import os
import sys
from contextlib import ExitStack

import httpx
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import SqliteStore

from harness.solver import build
from mullover import load_model
from mullover.tools import idempotent, read_only

MARKS = {"read_only": read_only, "idempotent": idempotent, "none": lambda tool: tool}


def run(given, *, pattern, url, database, mode, thread, settings, mark="read_only"):
    """Invoke `pattern` on the endpoint at `url`, with a checkpointer and a store."""
    config = {"configurable": {"thread_id": thread}}
    context = settings | {"namespace": thread} if isinstance(given, dict) else None

    def graph(saver, store):
        model = load_model("openai:x", base_url=url)
        return build(pattern, model, [*map(MARKS[mark], tools)], checkpointer=saver, store=store)

    async def run_async():
        async with (
            AsyncPostgresSaver.from_conn_string(database) as saver,
            AsyncPostgresStore.from_conn_string(database) as store,
        ):
            await saver.setup()
            await store.setup()
            return await graph(saver, store).ainvoke(given, config, context=context)

    kinds = (SqliteSaver, SqliteStore) if mode == "sqlite" else (PostgresSaver, PostgresStore)
    with ExitStack() as stack:
        tools = _tools(stack.enter_context(httpx.Client(base_url=url, verify=False)))
        if mode == "async postgres":
            return asyncio.run(run_async())
        saver, store = (stack.enter_context(kind.from_conn_string(database)) for kind in kinds)
        saver.setup()
        store.setup()
        return graph(saver, store).invoke(given, config, context=context)


def _tools(client):
    """Tools that work at the endpoint, so that the test sees every call, and can kill in one."""

    def remote(**call):
        reply = client.post("/tool", json={"model": "tool", "call": call}, timeout=60)
        return reply.json()["choices"][0]["message"]["content"]

    def add(a: int, b: int) -> str:
        """Add two numbers."""
        return remote(a=a, b=b)

    def work(step: str, inputs: list[str]) -> str:
        """Do one step."""
        return remote(step=step, inputs=inputs)

    return [add, work]


if __name__ == "__main__":
    import openai.resources.chat  # noqa: F401  The client would import it in every fork.

    for line in sys.stdin:
        if (child := os.fork()) == 0:
            run(**json.loads(line))
            sys.exit()
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
