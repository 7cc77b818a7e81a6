"""The files under one folder: paths that stay inside it, and writes that are whole or not made."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from langchain_core.tools import ToolException

from mullover.tools.environments.undo_log import Change
from mullover.tools.home import home


def _is_private(name: str) -> bool:
    """Keys would reach the model, and a write to Git's hooks or config would run code."""
    name = name.casefold().rstrip(". ")
    is_sample = name.endswith((".example", ".sample", ".template"))
    return name in (".git", ".ssh", ".env") or (name.startswith(".env.") and not is_sample)


class Folder:
    """A key is a file's path, or a folder's with a slash at its end."""

    def __init__(self, root: Path) -> None:
        self.root, self._home = root, home()

    def locate(self, path: str) -> Path:
        found = Path(os.path.realpath(self.root / path))
        if not found.is_relative_to(self.root):
            raise ToolException(f"{path} is outside the workspace. Give a path within it.")
        own = found.is_relative_to(self._home) and self._home.is_relative_to(self.root)
        if own or any(map(_is_private, found.relative_to(self.root).parts)):
            raise ToolException(f"{path} is private, so the workspace does not open it.")
        return found

    def name(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def walk(self, start: Path, skipped: list[str]) -> Iterator[Path]:
        """The files at or under `start`. Links are not followed."""
        if not start.is_dir():
            yield start
            return
        try:
            entries = sorted(os.scandir(start), key=lambda entry: entry.name)
        except PermissionError:
            skipped.append(self.name(start))
            return
        for entry in entries:
            path = start / entry.name
            if entry.is_symlink() or _is_private(entry.name) or path == self._home:
                skipped.append(self.name(path))
            elif entry.is_dir():
                yield from self.walk(path, skipped)
            else:
                yield path

    def change_for(self, file: Path, data: bytes) -> Change:
        missing = (parent for parent in file.parents if not parent.exists())
        change: Change = {os.fsencode(f"{self.name(each)}/"): (None, b"") for each in missing}
        key = os.fsencode(self.name(file))
        return change | {key: (self.read(key), data)}

    def read(self, key: bytes) -> bytes | None:
        path = self._path(key)
        if self.is_shared(key):
            return b"" if path.is_dir() else None
        if Path(os.path.realpath(path)) != path or (path.exists() and not path.is_file()):
            return b"\0"  # No text is this, so a link or folder in a file's place is a conflict.
        return path.read_bytes() if path.exists() else None

    def apply(self, change: Change) -> None:
        files = [key for key in change if not self.is_shared(key)]
        for done, key in enumerate(files):
            try:
                self._put(key, change[key][1])
            except OSError:
                for earlier in files[:done]:
                    self._put(earlier, change[earlier][0])
                raise
        self._remove_empty(key for key, (_, after) in change.items() if after is None)

    def describe(self, key: bytes) -> str:
        return os.fsdecode(key)

    def is_shared(self, key: bytes) -> bool:
        return key.endswith(b"/")

    def tidy(self, change: Change) -> None:
        for key in change:
            if self._draft(key).is_file():
                self._draft(key).unlink()
        self._remove_empty(key for key, (before, _) in change.items() if before is None)

    def _path(self, key: bytes) -> Path:
        return self.root / os.fsdecode(key)

    def _draft(self, key: bytes) -> Path:
        return self._path(key).with_name(f".mullover-{hashlib.sha256(key).hexdigest()[:16]}")

    def _remove_empty(self, keys: Iterable[bytes]) -> None:
        for path in map(self._path, sorted(filter(self.is_shared, keys), reverse=True)):
            if path.is_dir() and Path(os.path.realpath(path)) == path and not any(path.iterdir()):
                path.rmdir()

    def _put(self, key: bytes, data: bytes | None) -> None:
        path, draft = self._path(key), self._draft(key)
        if data is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        try:
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
