"""`POST /v1/responses`."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from openai.types.responses import Response
from pydantic import TypeAdapter

from mullover.server.errors import ApiError
from mullover.server.exchange import event
from mullover.server.jobs import Call, Json, Reply
from mullover.server.parameters import message_of
from mullover.server.response_input import Body, Item, messages_of
from mullover.server.runs import OnStep, Runs
from mullover.server.storage import key_of

_ITEMS = TypeAdapter(list[Item])
_ECHOED = {"model", "instructions", "previous_response_id", "tool_choice", "parallel_tool_calls"}


class Responses:
    def __init__(self, body: bytes, owner: str) -> None:
        self._asked, self._owner = Body.read(body), owner
        self.streams = self._asked.stream
        self._id, self._created = secrets.token_hex(12), int(time.time())
        self._numbers = count()
        self._steps: list[str] = []  # Those that were streamed.

    async def run(self, runs: Runs, on_step: OnStep) -> Reply:
        asked, wanted = self._asked, self._asked.text.format
        messages = [*await self._earlier(runs), *asked.messages()]
        system = [message_of("system", asked.instructions)] if asked.instructions else []
        job = asked.job_of(
            self._owner,
            [*system, *messages],
            None if asked.tools is None else [*asked.tools],
            None if wanted.type == "text" else wanted.described(),
            asked.max_output_tokens,
        )
        reply = await runs.run(replace(job, approves=True), on_step)
        if asked.store:
            messages += messages_of(_ITEMS.validate_python(self._items(reply)))
            async with runs.database.opened() as storage:
                await storage.put(key_of(self._owner, f"resp_{self._id}"), messages)
        return reply

    async def _earlier(self, runs: Runs) -> list[Json]:
        if not (id_ := self._asked.previous_response_id):
            return []
        async with runs.database.opened() as storage:
            messages: list[Json] | None = await storage.get(key_of(self._owner, id_))
        if messages is None:
            why = f"The response {id_:.100} has expired, was not stored, or is not yours."
            raise ApiError(404, "previous_response_not_found", why, "previous_response_id")
        return messages

    def begin(self) -> Iterator[str]:
        for kind in ("created", "in_progress"):
            yield self._event(kind, response=self._response("in_progress", []))

    def reason(self, text: str) -> Iterator[str]:
        if not self._steps:
            yield self._event("output_item.added", output_index=0, item=self._reasoning(""))
            yield self._summary("part.added", part=_summary(""))
        self._steps.append(text)
        yield self._summary("text.delta", delta=text)

    def end(self, reply: Reply) -> Iterator[str]:
        if reasoning := "".join(self._steps):
            yield self._summary("text.done", text=reasoning)
            yield self._summary("part.done", part=_summary(reasoning))
            yield self._event("output_item.done", output_index=0, item=self._reasoning(reasoning))
        for index, item in enumerate(self._items(reply), bool(reasoning)):
            yield from self._item_events(index, item)
        yield self._event("completed", response=self.whole(reply, reasoning))

    def fail(self, error: ApiError) -> Iterator[str]:
        """The SDK raises at the key `error`. A response's own error has a closed list of codes."""
        body = error.body()
        about = {"type": "error", "sequence_number": next(self._numbers), "error": body}
        yield event(about | {key: body[key] for key in ("code", "message", "param")}, "error")
        cause = {"code": "server_error", "message": str(error)}
        yield self._event("failed", response=self._response("failed", [], error=cause))

    def whole(self, reply: Reply, reasoning: str) -> Json:
        items = [*([self._reasoning(reasoning)] if reasoning else []), *self._items(reply)]
        return self._response("completed", items, usage=_usage(reply))

    def _response(self, status: str, output: list[Json], **more: Any) -> Json:
        tools = [tool.model_dump(exclude_none=True) for tool in self._asked.tools or ()]
        head = {"id": f"resp_{self._id}", "object": "response", "created_at": self._created}
        body = {"status": status, "output": output, "tools": tools, "error": None, **more}
        response = Response.model_validate(head | self._asked.model_dump(include=_ECHOED) | body)
        return response.to_dict() | head  # The SDK would make the time a float.

    def _reasoning(self, text: str) -> Json:
        summary = [_summary(text)] if text else []
        return {"type": "reasoning", "id": f"rs_{self._id}", "summary": summary}

    def _items(self, reply: Reply) -> list[Json]:
        if reply.calls:
            return [_call_item(call) for call in reply.calls]
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{self._id}", "role": "assistant"}
        return [{**message, "status": "completed", "content": [part]}]

    def _item_events(self, index: int, item: Json) -> Iterator[str]:
        emptied: dict[str, Json] = {
            "message": {"status": "in_progress", "content": []},
            "function_call": {"status": "in_progress", "arguments": ""},
        }
        begun = item | emptied.get(item["type"], {})
        yield self._event("output_item.added", output_index=index, item=begun)
        at: Json = {"item_id": item["id"], "output_index": index}
        if item["type"] == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            yield self._event("content_part.added", **at, part=part | {"text": ""})
            yield self._event("output_text.delta", **at, delta=part["text"], logprobs=[])
            yield self._event("output_text.done", **at, text=part["text"], logprobs=[])
            yield self._event("content_part.done", **at, part=part)
        elif item["type"] == "function_call":
            call = {"name": item["name"], "arguments": item["arguments"]}
            yield self._event("function_call_arguments.delta", **at, delta=item["arguments"])
            yield self._event("function_call_arguments.done", **at, **call)
        yield self._event("output_item.done", output_index=index, item=item)

    def _summary(self, kind: str, **fields: Any) -> str:
        at = {"item_id": f"rs_{self._id}", "output_index": 0, "summary_index": 0}
        return self._event(f"reasoning_summary_{kind}", **at, **fields)

    def _event(self, kind: str, **fields: Any) -> str:
        name = f"response.{kind}"
        return event({"type": name, "sequence_number": next(self._numbers), **fields}, name)


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _call_item(call: Call) -> Json:
    item = {"name": call.name, "arguments": call.arguments}
    if call.kind == "approval":
        item |= {"reason": call.why} if call.why else {}
        return {"type": "mcp_approval_request", "id": call.id, "server_label": "mullover", **item}
    ids = {"id": call.id.replace("call_", "fc_"), "call_id": call.id}
    return {"type": "function_call", **ids, "status": "completed", **item}


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    return {
        "input_tokens": usage["input_tokens"],
        "input_tokens_details": {"cached_tokens": usage["cached_tokens"], "cache_write_tokens": 0},
        "output_tokens": usage["output_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage["input_tokens"] + usage["output_tokens"],
    }
