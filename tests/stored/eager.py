"""Runs of `program` whose generator the second release ran to its end, booking every seat.

To record them, run this module as record.py says.
"""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from harness.endpoint import Endpoint
from mullover import program

FIXTURE = Path(__file__).with_name("023c62c-eager.json.xz")
THREAD = {"configurable": {"thread_id": "1"}}
BOOK = "for got in (book(seat) for seat in (1, 2, 3)):\n    break"
CODES = {"in the block": [f"{BOOK}\npay(5)"], "in an earlier block": [BOOK, "pay(got)"]}


def graph(model, connection, made):
    def book(seat: int) -> int:
        """Book a seat."""
        made.append(seat)
        return seat

    def pay(amount: int) -> str:
        """Pay."""
        return "paid"

    return program(model, [book, pay], approve=["pay"], checkpointer=SqliteSaver(connection))


def record(codes):
    replies, made = [f"```python\n{code}\n```" for code in codes], []
    with (
        closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection,
        Endpoint(*replies) as endpoint,
    ):
        graph(endpoint.model(), connection, made).invoke({"task": "Book."}, THREAD)
        assert made == [1, 2, 3]
        return "\n".join(connection.iterdump())


if __name__ == "__main__":
    dumps = {name: record(codes) for name, codes in CODES.items()}
    FIXTURE.write_bytes(lzma.compress(json.dumps(dumps).encode()))
