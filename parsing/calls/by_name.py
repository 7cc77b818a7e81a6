"""Tools as a reader of replies knows them: by name and parameters."""

import re
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from mullover.parsing.errors import FormatError
from mullover.parsing.schemas.arguments import Parameters
from mullover.parsing.text import clip, digest


@lru_cache(1024)
def safe_name(name: str) -> str:
    """A name that providers take. It depends on no other tool, so it stays the same in a thread."""
    if re.fullmatch(r"[\w-]{1,64}", name, re.A):
        return name
    words = "_".join(re.findall(r"[A-Za-z0-9]+", name))
    stem = words if words[:1].isalpha() else f"tool_{words}"
    return f"{stem[:55].rstrip('_')}_{digest(name)[:8]}"


class Signature(Protocol):
    name: str
    parameters: Parameters


S = TypeVar("S", bound=Signature)


class ByName(dict[str, S]):
    def match(self, name: str) -> S | None:
        """Quotes, letter case and a namespace do not count. A similar name is another name."""
        if name in self:
            return self[name]
        bare = name.strip(" \t\"'`*“”「」[]<>.。").casefold()
        for prefix in ("functions.", "function.", "tools.", "tool.", "default_api."):
            bare = bare.removeprefix(prefix)
        found = [
            tool
            for tool in self.values()
            if bare in (tool.name.casefold(), safe_name(tool.name).casefold())
        ]
        return found[0] if len(found) == 1 else None

    def find(self, name: str) -> S:
        if tool := self.match(name):
            return tool
        known = ", ".join(self) or "none"
        raise FormatError(f"there is no tool {clip(name, 100)!r} (the tools are: {known})")


Signatures = ByName[Any]
