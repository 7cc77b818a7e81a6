"""Each kind of checkpointer, for tests that use one from several processes."""

import asyncio
import uuid
from contextlib import ExitStack

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg_pool import AsyncConnectionPool, ConnectionPool

KINDS = ["sqlite", "async sqlite", "postgres", "async postgres", "pool", "async pool"]
_POOL = {"min_size": 1, "max_size": 1, "kwargs": {"autocommit": True}, "open": False}


def new_thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}}


@pytest.fixture
def database(kind, request, tmp_path):
    """The address of a database that is set up for `kind`."""
    on_disk = "sqlite" in kind
    address = str(tmp_path / "runs.db") if on_disk else request.getfixturevalue("postgres_url")
    with (SqliteSaver if on_disk else PostgresSaver).from_conn_string(address) as saver:
        saver.setup()
    return address


def run(kind, database, build, given, config):
    """Invoke `build(saver)`, on a connection of its own."""

    async def run_async():
        if kind == "async pool":
            async with AsyncConnectionPool(database, **_POOL) as pool:
                return await build(AsyncPostgresSaver(pool)).ainvoke(given, config)
        cls = AsyncSqliteSaver if "sqlite" in kind else AsyncPostgresSaver
        async with cls.from_conn_string(database) as saver:
            return await build(saver).ainvoke(given, config)

    if "async" in kind:
        return asyncio.run(run_async())
    with ExitStack() as stack:
        if kind == "pool":
            saver = PostgresSaver(stack.enter_context(ConnectionPool(database, **_POOL)))
        else:
            cls = SqliteSaver if kind == "sqlite" else PostgresSaver
            saver = stack.enter_context(cls.from_conn_string(database))
        return build(saver).invoke(given, config)
