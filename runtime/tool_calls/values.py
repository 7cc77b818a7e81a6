"""What a tool returned, as JSON. Bytes never become text: a note stands in their place."""

import base64
import dataclasses
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from itertools import islice
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import ToolException
from langgraph.types import Command
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from mullover.parsing.text import MAX_NESTING, digest, plain
from mullover.runtime.concurrency.modes import call

MAX_ITEMS = 100_000
IMAGE_NOTE = re.compile(r"\[image [0-9a-f]{12}: [^\]\n]{1,60}\]")
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,([A-Za-z0-9+/=\s]+)")
# The formats that providers take, by their first bytes.
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.S
)
_IMAGE_TYPES = {f"image/{name}" for name in _IMAGE.groupindex}
_MEDIA = ("image", "image_url", "input_image", "audio", "video", "file", "document")
_PAYLOADS = {"base64", "data", "url", "image_url", "source"}
_MEDIA_TYPES = ("mime_type", "mimeType", "media_type")
_REMARKS = {"annotations", "extras"}
_MEDIA_KEYS = {"type", "source_type", "detail", *_PAYLOADS, *_MEDIA_TYPES}


async def drained(value: Any) -> Any:
    """A generator's items. It is the tool's own code, so it runs within the tool's time."""
    if isinstance(value, AsyncIterator):
        first_items: Any = _first_items
        items: list[Any] = await call(first_items, value)
    elif isinstance(value, Iterator) and not hasattr(value, "read"):
        items = await call(lambda: list(islice(value, MAX_ITEMS + 1)))
    else:
        return value
    if len(items) > MAX_ITEMS:
        raise ToolException(f"the tool yielded more than {MAX_ITEMS:,} items")
    return items


async def _first_items(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MAX_ITEMS:
            break
    return items


class ResultReader:
    def __init__(self) -> None:
        self.images: dict[str, str] = {}  # Each image's URL, by the note that stands for it.
        self.left_out: list[str] = []

    def read(self, value: Any, depth: int = 0) -> Any:
        """Raises ValueError past MAX_NESTING, and ToolException for a message with an error."""
        if depth > MAX_NESTING:
            return plain(value, depth)
        depth += 1
        match value:
            case str() if found := _DATA_URL.fullmatch(value):
                return self._encoded(found[2], found[1]) or plain(value)
            case None | str() | int() | float():
                return plain(value)
            case bytes() | bytearray() | memoryview():
                return self._bytes(bytes(value))
            case Command():
                return self._command(value, depth)
            case ToolMessage():
                content = self.read(value.content, depth)
                if value.status == "error":
                    raise ToolException(content)
                return content
            case Mapping():
                if note := self._media(value):
                    return note
                return {plain(str(key)): self.read(item, depth) for key, item in value.items()}
            case list() | tuple():
                items = [self.read(item, depth) for item in value]
                if items and all(map(_is_part, value, items)):
                    parts = (item if isinstance(item, str) else item["text"] for item in items)
                    if not all(isinstance(item, str) for item in value):
                        return "\n".join(parts)
                return items
        return self.read(_values_of(value), depth - 1)

    def _command(self, command: Command[Any], depth: int) -> Any:
        update = command.update if isinstance(command.update, Mapping) else {}
        given = update.get("messages", [])
        messages = convert_to_messages(given if isinstance(given, list) else [given])
        results = [message for message in messages if isinstance(message, ToolMessage)]
        ignored = [f"update of {key!r}" for key in update if key != "messages"]
        ignored += ["update"] if command.update and not update else []
        ignored += ["other messages"] if len(messages) > len(results[-1:]) else []
        ignored += ["goto"] if command.goto else []
        self.left_out += [f"its Command's {part}" for part in ignored]
        return self.read(results[-1], depth) if results else ""

    def _media(self, block: Mapping[Any, Any]) -> str | None:
        """The note for a content block, in LangChain's, OpenAI's, Anthropic's or MCP's form."""
        kind = block.get("type")
        if not (isinstance(kind, str) and kind in _MEDIA):
            return None
        keys = _keys(block)
        if len(keys & _PAYLOADS) != 1 or keys - _MEDIA_KEYS - _REMARKS:
            return None
        source = block.get("source") or block.get("image_url") or block
        source = source if isinstance(source, Mapping) else {"url": source}
        if source is not block and _keys(source) - _MEDIA_KEYS:
            return None
        if note := self._payload(kind, source):
            self.left_out += [f"the {key} of a block" for key in sorted(keys & _REMARKS)]
        return note

    def _payload(self, kind: str, source: Mapping[Any, Any]) -> str | None:
        media_type = str(next(filter(None, map(source.get, _MEDIA_TYPES)), kind))
        data, url = source.get("base64") or source.get("data"), source.get("url")
        if isinstance(data, bytes):
            return self._bytes(data, media_type)
        if isinstance(url, str) and (found := _DATA_URL.fullmatch(url)):
            media_type, data = found.groups()
        # Many a word is valid base64, so the block must say that it holds some.
        if isinstance(data, str) and (media_type != kind or "base64" in source):
            return self._encoded(data, media_type)
        if "image" in kind and isinstance(url, str) and url.startswith(("http://", "https://")):
            return f"{self._image(url, 'at this address')} {plain(url)}"
        return None

    def _encoded(self, data: str, media_type: str) -> str | None:
        try:
            return self._bytes(base64.b64decode("".join(data.split()), validate=True), media_type)
        except ValueError:
            return None  # It is text after all.

    def _bytes(self, data: bytes, media_type: str = "binary data") -> str:
        if found := _IMAGE.match(data):
            media_type = f"image/{found.lastgroup}"
        if media_type in _IMAGE_TYPES:
            url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
            return self._image(url, f"{media_type}, {len(data)} bytes")
        text = data.decode(errors="replace")
        if "\0" not in text and text.count("\ufffd") <= 1 + len(text) // 10:
            return text
        self.left_out.append(what := plain(f"{media_type}, {len(data)} bytes"))
        return f"[not shown: {what}]"

    def _image(self, url: str, about: str) -> str:
        self.images[note := f"[image {digest(url)[:12]}: {about}]"] = plain(url)
        return note


def _is_part(given: Any, read: Any) -> bool:
    """Whether an item of a list is a part of a message's content."""
    if not isinstance(given, Mapping):
        return isinstance(given, str)
    is_text = isinstance(given.get("text"), str) and _keys(given) <= {"type", "text"}
    return isinstance(read, str) or (is_text and read.get("type") == "text")


def _keys(block: Mapping[Any, Any]) -> set[Any]:
    """The keys that hold data. A mapping with any that a content block lacks is a record."""
    unset = {key for key in block if block[key] is None and key in {"id", *_MEDIA_KEYS, *_REMARKS}}
    unset |= {key for key in _REMARKS if isinstance(v := block.get(key), list | dict) and not v}
    generated = {"id"} if str(block.get("id")).startswith("lc_") else set()  # By LangChain.
    return block.keys() - unset - generated - {"cache_control"}


def _values_of(value: Any) -> Any:
    if (values := _from_library(value)) is not None:
        return values
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, BaseModel) and any(isinstance(item, bytes) for _, item in value):
        return value.model_dump(by_alias=True)
    return to_jsonable_python(value, fallback=_inner, bytes_mode="base64")


def _inner(value: Any) -> Any:
    return str(value) if (values := _from_library(value)) is None else values


def _from_library(value: Any) -> Any:
    """Libraries are known by their methods, so that none is imported."""
    if hasattr(type(value), "iloc"):
        return _from_pandas(value)
    # Polars, Arrow, NumPy and its like, and a picture as notebooks ask for it.
    for method in ("to_dicts", "to_pylist", "tolist", "to_list", "_repr_png_", "getvalue"):
        if callable(getattr(type(value), method, None)):
            dated = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
            result = getattr(value.astype(str) if dated else value, method)()
            if result is not None and type(result) is not type(value):
                return result
    return None


def _from_pandas(table: Any) -> Any:
    """A frame's rows, or a series' values. An index is kept unless it only numbers the rows."""
    numbered = table.index.names == [None] and table.index.dtype.kind == "i"
    table = table.astype(object).where(table.notna(), None)
    if table.ndim == 1 and (numbered or table.index.is_unique):
        return table.tolist() if numbered else table.to_dict()
    table = table if numbered else table.reset_index(allow_duplicates=True)
    return table.to_dict("records") if table.columns.is_unique else table.to_dict("split")
