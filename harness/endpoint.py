"""A scripted OpenAI-compatible server on loopback, which the real client talks to."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mullover
from harness import roles

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass
class Reply:
    """A whole reply. A script may also give text, a dict (sent as JSON text), or `call(...)`."""

    message: dict = field(default_factory=dict)
    finish_reason: str | None = "stop"
    delay: float = 0
    usage: bool = True
    fault: str = ""  # "drop" the connection, or "cut" the reply in the middle
    # Called with the text streamed so far, after each piece. It may wait.
    pace: Callable[[str], object] | None = None


@dataclass
class Error:
    status: int
    message: str = "error"
    code: str | None = None
    type: str | None = None
    headers: dict = field(default_factory=dict)
    listed: bool = False  # The body is a list, as Gemini's is.


def call(name, /, **args):
    return calls((name, args))


def calls(*pairs, content=None):
    listed = [
        {"type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for name, args in pairs
    ]
    return Reply({"content": content, "tool_calls": listed}, "tool_calls")


class Request(dict):
    """A request's body. A script chooses its reply by `role`, never by a prompt's wording."""

    headers: dict
    path: str  # of the URL
    role: str | None  # None for a call that no pattern made
    run_path: list[str]  # where the call's pattern is nested: its `mullover_path`

    @property
    def fields(self):
        """The properties of the JSON schema that the reply must fit."""
        schema = self.get("response_format", {}).get("json_schema", {}).get("schema", {})
        return schema.get("properties", {})

    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self["messages"])

    @property
    def system(self):
        return self["messages"][0]["content"]

    @property
    def last(self):
        return self["messages"][-1]["content"]

    @property
    def observations(self):
        return [message["content"] for message in self["messages"] if message["role"] == "tool"]


class Endpoint(ThreadingHTTPServer):
    """Gives the script's replies in order, and the last one ever after. A function is called
    with each request. A history that a provider would reject gets a 400."""

    request_queue_size = 512

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.answered = list(script), [], 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, spec="openai:scripted", **options):
        return mullover.load_model(spec, base_url=self.url, **options)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def next_reply(self, request):
        with self.lock:
            self.requests.append(request)
            reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if fault := history_fault(request.get("messages", [])):
            return Error(400, f"invalid history: {fault}")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, dict):
            reply = json.dumps(reply, ensure_ascii=False)
        return Reply({"content": reply}) if isinstance(reply, str) else reply


def history_fault(messages):
    waiting, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result without its call"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            return "a call without its result"
        if message["role"] == "assistant" and not (message["content"] or message.get("tool_calls")):
            return "an empty assistant message"
        for made in message.get("tool_calls") or ():
            if not made["id"] or made["id"] in seen:
                return "a missing or repeated call id"
            if not isinstance(json.loads(made["function"]["arguments"]), dict):
                return "arguments that are no object"
            seen.add(made["id"])
            waiting.append(made["id"])
    return "a call without its result" if waiting else ""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # A client that was cancelled or killed.
            super().handle()

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            return self._hang_up()
        request = Request(json.loads(body))
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        request.role, request.run_path = json.loads(request.headers.pop(roles.HEADER, "[null, []]"))
        request.path, request.at = self.path, time.monotonic()
        reply = self.server.next_reply(request)
        if isinstance(reply, Error):
            error = {"message": reply.message, "code": reply.code, "type": reply.type}
            body = [{"error": error}] if reply.listed else {"error": error}
            return self._send(reply.status, json.dumps(body), reply.headers)
        if isinstance(reply, bytes):
            return self._send(200, reply.decode(), {})
        if (reply.delay and self.server.closing.wait(reply.delay)) or reply.fault == "drop":
            return self._hang_up()
        with self.server.lock:
            self.server.answered += not reply.fault
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage = usage | {"total_tokens": sum(usage.values())} if reply.usage else None
        if request.get("stream"):
            wanted = (request.get("stream_options") or {}).get("include_usage")
            if reply.pace:
                return self._send_paced(_events(reply, usage if wanted else None), reply.pace)
            events = "".join(_events(reply, usage if wanted else None))
            return self._send(200, events, {"Content-Type": "text/event-stream"})
        message = {"role": "assistant", **reply.message}
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        completion = json.dumps({"model": request["model"], "choices": [choice], "usage": usage})
        return self._send(200, completion, {}, cut=reply.fault == "cut")

    def _send_paced(self, events, pace):
        self.wfile.write(b"HTTP/1.1 200 X\r\nContent-Type: text/event-stream\r\n")
        self.wfile.write(b"Connection: close\r\n\r\n")
        text = ""
        for event in events:
            self.wfile.write(event.encode())
            if '"content": ' in event:
                text += json.loads(event.removeprefix("data: "))["choices"][0]["delta"]["content"]
                pace(text)
        self._hang_up()

    def _hang_up(self):
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def _send(self, status, text, headers, cut=False):
        body = text.encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        sent = body[: len(body) // 2] if cut else body
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + sent)
        if cut:
            self._hang_up()


def _events(reply, usage):
    def pieces(text):
        return (
            [text[i : i + 5] for i in range(0, len(text), 5)] if isinstance(text, str) else [text]
        )

    usual = ("reasoning_content", "reasoning", "content", "tool_calls")
    deltas = [{"role": "assistant"} | {k: v for k, v in reply.message.items() if k not in usual}]
    for key in ("reasoning_content", "reasoning", "content"):
        deltas += [{key: piece} for piece in pieces(reply.message.get(key) or "")]
    for index, made in enumerate(reply.message.get("tool_calls") or ()):
        function, place = made["function"], {"index": made.get("index", index)}
        deltas.append({"tool_calls": [{**place, **made, "function": {"name": function["name"]}}]})
        for piece in pieces(function["arguments"]):
            deltas.append({"tool_calls": [{**place, "function": {"arguments": piece}}]})
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    if reply.fault == "cut":
        chunks = chunks[: len(chunks) // 2 + 1]
    else:
        chunks.append(
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish_reason}]}
        )
        chunks += [{"choices": [], "usage": usage}] if usage else []
    kind = {"object": "chat.completion.chunk"}  # The SDK's structured output reads no others.
    yield from (f"data: {json.dumps(kind | chunk)}\n\n" for chunk in chunks)
    if reply.fault != "cut":
        yield "data: [DONE]\n\n"
