"""What the embedded model has read, kept from one command to the next.

llama.cpp saves its slot: the last prompt's tokens, and their keys and values. That holds the user's
text, so there is one file, in a folder that only they can open, and the window bounds its size.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from mullover.parsing.text import digest

_folders: list[Path] = []
_slots: list[tuple[str, str, str]] = []  # A server's address and key, and its file's name.


def is_on() -> bool:
    return bool(_folders)


def folder() -> Path:
    _folders[0].mkdir(parents=True, exist_ok=True)
    _folders[0].chmod(0o700)
    return _folders[0]


@contextmanager
def keeping(place: Path) -> Iterator[None]:
    """A model that starts in this block reads on from the saved prompt, and saves its last."""
    _folders.append(place)
    try:
        yield
        for address, key, name in _slots[:1]:
            if _ask(address, key, "save", part := f"{name}.{os.getpid()}"):
                (place / part).replace(place / name)
            for file in place.iterdir():
                if file.name != name:
                    file.unlink(missing_ok=True)
    finally:
        _folders.clear()
        _slots.clear()


def restore(address: str, key: str, model: Path) -> None:
    if is_on():
        name = digest(str(model.resolve()), model.stat().st_mtime_ns)
        _slots.append((address, key, name))
        if (folder() / name).exists():
            _ask(address, key, "restore", name)


def _ask(address: str, key: str, action: str, name: str) -> bool:
    reply = httpx2.post(
        f"{address}/slots/0?action={action}",
        json={"filename": name},
        headers={"Authorization": f"Bearer {key}"},
        timeout=None,
        trust_env=False,
    )
    if reply.is_error:
        print(f"Could not {action} the model's prompt: {reply.text}", file=sys.stderr)
    return reply.is_success
