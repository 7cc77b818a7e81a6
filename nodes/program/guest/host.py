"""What a block sends to the host: its output, and its requests."""

import builtins
import io
import operator
from json import dumps, loads
from typing import Any

import wit_world

_LINES, _CHUNK = 200, 4096


class Output(io.TextIOBase):
    """The first lines go out at once, so that a block which is stopped still shows them."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = self.lines = 0

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._parts.append(text)
        self._size += len(text)
        if self._size > _CHUNK or (self.lines < _LINES and "\n" in text):
            self.send()
        return len(text)

    def send(self) -> None:
        text, self._parts, self._size = "".join(self._parts), [], 0
        for at in range(0, len(text), 2**16):
            self.lines += 1
            wit_world.write(_encodable(text[at : at + 2**16]))

    def close(self) -> None:
        """Later blocks print here too."""


output = Output()


def message(value: Any) -> str:
    output.send()
    return _encodable(dumps(value, ensure_ascii=False))


def ask(*request: Any) -> Any:
    response = loads(wit_world.call(message(request)))
    if "raise" in response:
        raise getattr(builtins, response["raise"])(response["message"])
    return response["value"]


def sleep(seconds: float, /) -> None:
    if not (seconds if isinstance(seconds, float) else operator.index(seconds)) >= 0:
        raise ValueError("sleep length must be non-negative")
    ask("sleep", float(seconds))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
