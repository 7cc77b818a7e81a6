"""A run that kills its own process at the item in argv, or resumes and prints its result."""

import json
import os
import signal
import sys
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from mullover import Settings, load_model, program
from mullover.tools import idempotent

url, folder, fatal = sys.argv[1:]


@idempotent
def visit(item: int, note: str) -> str:
    """Visit an item."""
    if str(item) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    with Path(folder, "calls").open("a") as calls:
        print(item, note, file=calls)
    return f"{item} {note}"


with SqliteSaver.from_conn_string(f"{folder}/runs.db") as saver:
    model, thread = (
        load_model("openai:scripted", base_url=url),
        {"configurable": {"thread_id": "t"}},
    )
    graph = program(model, [visit], checkpointer=saver, settings=Settings(max_concurrency=1))
    result = graph.invoke(None if saver.get(thread) else {"task": "Visit."}, thread)
    print(json.dumps(result["answer"]))
