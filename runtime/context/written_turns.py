"""The conversation of a pattern whose model acts in plain text.

`messages` holds each turn as a tool call and its result, which any provider and any other pattern
can take, and which compaction knows. A prompt shows it as it was said.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.runtime.context.access import History
from mullover.runtime.running.node_run import NodeRun
from mullover.state.attachments import with_text
from mullover.state.turns import WRITTEN, Turn, as_prose


def messages(run: NodeRun, work: str, name: str, reply: str, result: str) -> list[dict[str, Any]]:
    """As dicts, which LangGraph does not stream as if they were the answer."""

    def message(kind: str, text: str, **fields: Any) -> dict[str, Any]:
        id_ = History(run).message_id(f"{work} {kind}")
        marked = {"id": id_, "response_metadata": {WRITTEN: True}}
        return {"type": kind, "content": text or "(empty)", **marked, **fields}

    call = {"name": name, "args": {}, "id": run.journal.call_id(work)}
    return [
        message("ai", reply, tool_calls=[call]),
        message("tool", result, tool_call_id=call["id"], name=name),
    ]


def render(run: NodeRun, preface: str, prompt: str, restart: bool) -> list[BaseMessage]:
    shared, before, after = History(run).around_task()
    said = [*shared, *_as_said(before), run.question(preface + run.task)]
    said += [] if restart else _as_said(after)
    *earlier, last = said
    last = with_text(last, f"{last.text}\n\n{prompt}") if prompt else last
    return [*earlier, last]


def _as_said(turns: Iterable[Turn]) -> list[BaseMessage]:
    said: list[BaseMessage] = []
    for written, group in groupby(turns, key=_is_written):
        for turn in group if written else ():
            assert turn.message
            said += [AIMessage(turn.message.text), HumanMessage(turn.results[0].text)]
        said += [] if written else as_prose(group)
    return said


def _is_written(turn: Turn) -> bool:
    return bool(turn.message and turn.results and WRITTEN in turn.message.response_metadata)
