"""An environment whose data is in files."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from mullover.tools.environment import Environment


class OnDisk(Environment):
    def __init__(
        self,
        tools: Iterable[BaseTool | Callable[..., Any]],
        snapshot: Callable[[], Any],
        restore: Callable[[Any], Any],
        files: Callable[[], Iterable[Path]],
    ) -> None:
        super().__init__(tools, snapshot, restore)
        self._files = files

    def stamps(self) -> list[tuple[str, int, int]]:
        """Each file's name, size and time, by which a comparison knows that the data changed."""
        found = []
        for file in self._files():
            with suppress(FileNotFoundError, PermissionError):  # The tools cannot read it either.
                status = file.stat()
                found.append((os.fsencode(file).hex(), status.st_size, status.st_mtime_ns))
        return found
