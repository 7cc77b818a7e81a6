"""A stored block that takes another path in CPython."""

import json
import lzma
import sqlite3
from contextlib import closing

import pytest
from langgraph.types import Command

from tests.nodes.program.shop import block
from tests.stored.eager import BOOK, FIXTURE, THREAD, graph


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("in the block", "book(seat=3) was made"),
        ("in an earlier block", "they made are not undone"),
    ],
)
def test_the_model_is_told_and_its_next_block_repeats_no_write(serve, name, told):
    server, made = serve(block(BOOK), block("final_answer(book(4))")), []
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        connection.executescript(json.loads(lzma.decompress(FIXTURE.read_bytes()))[name])
        resumed = graph(server.model(), connection, made)
        result = resumed.invoke(Command(resume={"decision": "approve"}), THREAD)
    assert told in server.requests[0].last and "has not run now" in server.requests[1].last
    assert (result["answer"], made) == ("4", [4])
