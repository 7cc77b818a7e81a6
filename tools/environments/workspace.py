"""Tools for the files under a folder."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.tools import ToolException

from mullover.parsing.text import plain
from mullover.tools.environment import Environment
from mullover.tools.environments.file_text import FileText
from mullover.tools.environments.folder import Folder
from mullover.tools.environments.on_disk import OnDisk
from mullover.tools.environments.undo_log import UndoLog, current_thread
from mullover.tools.marks import idempotent, read_only

MAX_FILES, MAX_MATCHES, MAX_CHARACTERS, MAX_LINE = 500, 100, 50_000, 300
MAX_IN_SNAPSHOT = 20_000


def workspace(folder: str | os.PathLike[str], *, write: bool = False) -> Environment:
    """An environment with `list_files`, `read_file` and `search_files` for the files in `folder`.

    With `write`, it also has `write_file` and `edit_file`.
    """
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise ValueError(f"The workspace {folder} is not a folder.")
    own = _Workspace(str(root))
    tools: list[Any] = [read_only(t) for t in (own.list_files, own.read_file, own.search_files)]
    if write:
        tools += [idempotent(own.write_file), own.edit_file]
    return OnDisk(tools, own.snapshot, own.restore, lambda: Folder(root).walk(root, []))


@dataclass(eq=False)
class _Workspace:
    root: str  # A comparison knows a tool by its object's fields.

    def __post_init__(self) -> None:
        folder = Folder(Path(self.root))
        self._folder, self._log = folder, UndoLog(folder.root, lambda: nullcontext(folder))
        self._unlogged: dict[str, str | None] = {}  # For a judge, after a run with one try.

    def list_files(self, path: str = ".") -> list[str]:
        """List the files in the workspace, or in one of its folders."""
        start, skipped = self._existing(path), list[str]()
        names = [self._folder.name(file) for file in self._folder.walk(start, skipped)]
        if len(names) > MAX_FILES:
            note = f"[{len(names):,} files are too many to list, so this is only the top level.]"
            top = sorted(self._folder.name(p) + "/" * p.is_dir() for p in start.iterdir())
            rest = [f"[Cut: {len(top) - MAX_FILES:,} more. Use search_files.]"]
            return [*top[:MAX_FILES], note, *(rest if len(top) > MAX_FILES else [])]
        return names + _left_out(skipped, "private, or links")

    def read_file(self, path: str, start_line: int = 1, end_line: int | None = None) -> str:
        """Read a text file, or the lines from start_line to end_line. The first line is 1."""
        file = FileText.read(self._folder.locate(path), path)
        lines = file.lines()
        if not 1 <= start_line <= max(len(lines), 1) or (end_line or start_line) < start_line:
            raise ToolException(f"There are no such lines: {path} has lines 1 to {len(lines)}.")
        shown, size = list[str](), 0
        for line in lines[start_line - 1 : end_line or None]:
            if shown and size + len(line) > MAX_CHARACTERS:
                following = start_line + len(shown)
                note = f"[Cut. There are {len(lines):,} lines: go on with start_line={following}.]"
                return "\n".join([*shown, note])
            shown.append(line)
            size += len(line) + 1
        ended = start_line + len(shown) <= len(lines) or file.text.endswith(("\n", "\r"))
        return "\n".join(shown) + "\n" * ended

    def search_files(self, text: str, path: str = ".") -> list[str]:
        """Find the lines that contain this text, in any case. Each is given as file:line: text."""
        if not (wanted := text.lower()):
            raise ToolException("Give the text to search for.")
        found, skipped = list[str](), list[str]()
        for file in self._folder.walk(self._existing(path), skipped):
            name = self._folder.name(file)
            try:
                lines = FileText.read(file, name).lines()
            except (ToolException, OSError):
                skipped.append(name)
                continue
            for number, line in enumerate(lines, 1):
                if (at := line.lower().find(wanted)) < 0:
                    continue
                if len(found) == MAX_MATCHES:
                    return [*found, f"[Cut at {MAX_MATCHES} lines. Narrow the text or the path.]"]
                start = max(at - MAX_LINE // 3, 0) if len(line) > MAX_LINE else 0
                end = start + MAX_LINE
                part = "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
                found.append(f"{name}:{number}: {part}")
        return found + _left_out(skipped, "binary, too large, private, or links")

    def write_file(self, path: str, text: str) -> str:
        """Create a text file, or replace all that it holds."""
        file = self._folder.locate(path)
        before = FileText.read(file, path) if file.exists() else FileText()
        self._write(file, before.rewritten(text))
        return f"Wrote {self._folder.name(file)}."

    def edit_file(self, path: str, old_text: str, new_text: str) -> str:
        """Replace old_text, which must occur exactly once in the file, with new_text."""
        file = self._folder.locate(path)
        self._write(file, FileText.read(file, path).edited(old_text, new_text))
        return f"Edited {self._folder.name(file)}."

    def snapshot(self) -> dict[str, Any]:
        writes = self._log.snapshot()
        files = {} if current_thread() else dict(self._unlogged)
        for key, data in self._log.values(writes).items():
            if data is not None and not self._folder.is_shared(key):
                files[plain(os.fsdecode(key))] = _in_snapshot(data)
        return {"writes": writes, "files": files}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._log.restore(snapshot["writes"])

    def _existing(self, path: str) -> Path:
        if not (found := self._folder.locate(path)).exists():
            raise ToolException(f"{path} does not exist. list_files shows what there is.")
        return found

    def _write(self, file: Path, data: bytes) -> None:
        if file.exists() and not os.access(file, os.W_OK):
            raise ToolException(f"{self._folder.name(file)} is read-only.")
        with self._log.writing() as record:
            change = self._folder.change_for(file, data)
            if record:
                record(change)
            self._folder.apply(change)
        if not record:
            self._unlogged[plain(self._folder.name(file))] = _in_snapshot(data)


def _in_snapshot(data: bytes) -> str | None:
    return FileText.of(data).text if len(data) <= MAX_IN_SNAPSHOT else None


def _left_out(names: list[str], why: str) -> list[str]:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return [f"[Left out, as {why}: {', '.join(names[:5])}{more}]"] if names else []
