"""The results of earlier comparisons, one file each."""

import json
import uuid
from pathlib import Path
from typing import Any


class ResultCache:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder

    def get(self, key: str) -> dict[str, Any] | None:
        try:
            result: dict[str, Any] = json.loads(self._file(key).read_bytes())
        except (FileNotFoundError, ValueError):  # Never run, or torn by a power cut: run it.
            return None
        return result

    def put(self, key: str, result: dict[str, Any]) -> None:
        """The file appears whole or not at all."""
        partial = self._folder / f"{uuid.uuid4().hex}.partial"
        partial.write_text(json.dumps(result), encoding="ascii")
        partial.replace(self._file(key))

    def forget(self, key: str) -> None:
        self._file(key).unlink(missing_ok=True)

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}.json"
