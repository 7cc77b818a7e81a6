"""Tools as a reader of replies knows them: by name and parameters."""

from typing import Any, Protocol, TypeVar

from mullover.parsing.arguments import Parameters
from mullover.parsing.lenient_json import FormatError
from mullover.parsing.text import clip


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
        found = [tool for tool in self.values() if tool.name.casefold() == bare]
        return found[0] if len(found) == 1 else None

    def find(self, name: str) -> S:
        if tool := self.match(name):
            return tool
        known = ", ".join(self) or "none"
        raise FormatError(f"there is no tool {clip(name, 100)!r} (the tools are: {known})")


Signatures = ByName[Any]
