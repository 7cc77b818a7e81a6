"""A file's text, and changes to it that keep its encoding and line endings."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from langchain_core.tools import ToolException

from mullover.parsing.errors import LineError
from mullover.parsing.text_files import decode

MAX_BYTES = 10_000_000
LINE_END = re.compile(r"\r\n|\r|\n")
# These codecs keep the mark in the text, so that it is written back as it was.
_MARKED = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class FileText:
    text: str = ""
    encoding: str = "utf-8"
    mark: str = ""

    @classmethod
    def of(cls, data: bytes) -> "FileText":
        """Raises UnicodeError or LineError for what is not text."""
        encoding = _MARKED.get(data[:2], "utf-8")
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            text = data.decode(encoding := decode(data)[1])
        if "\0" in text:
            raise UnicodeError
        body = text.removeprefix("\ufeff")
        return cls(body, encoding, text[: len(text) - len(body)])

    @classmethod
    def read(cls, file: Path, name: str) -> "FileText":
        if not file.is_file():
            what = "is not a file" if file.exists() else "does not exist"
            raise ToolException(f"{name} {what}. list_files shows what there is.")
        if (size := file.stat().st_size) > MAX_BYTES:
            raise ToolException(f"{name} is too large: {size:,} bytes, of at most {MAX_BYTES:,}.")
        try:
            return cls.of(file.read_bytes())
        except (UnicodeError, LineError):
            raise ToolException(f"{name} is a binary file of {size:,} bytes, not text.") from None

    def lines(self) -> list[str]:
        lines = LINE_END.split(self.text)
        return lines if lines[-1] else lines[:-1]

    def rewritten(self, text: str) -> bytes:
        return self._encoded(self._with_endings(text))

    def edited(self, old: str, new: str) -> bytes:
        if not old:
            raise ToolException("old_text is empty. Give the text to replace.")
        pattern = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, LINE_END.split(old)))
        search = re.compile(pattern).search
        if not (found := search(self.text)):
            raise ToolException("old_text is not in the file. Read it, and copy the text exactly.")
        if search(self.text, found.start() + 1):
            raise ToolException("old_text occurs more than once. Add some of the text around it.")
        new = self._with_endings(new, found.start())
        return self._encoded(self.text[: found.start()] + new + self.text[found.end() :])

    def _with_endings(self, text: str, at: int = 0) -> str:
        ending = LINE_END.search(self.text, at) or LINE_END.search(self.text)
        return LINE_END.sub(ending[0], text) if ending else text

    def _encoded(self, text: str) -> bytes:
        if "\0" in text:
            raise ToolException("The text has a NUL character, which a text file cannot hold.")
        try:
            data = (self.mark + text).encode(self.encoding)
        except UnicodeEncodeError as error:
            lacking = error.object[error.start]
            raise ToolException(f"The file is in {self.encoding}, with no {lacking!r}.") from None
        if len(data) > MAX_BYTES:
            raise ToolException(f"The file would be too large: over {MAX_BYTES:,} bytes.")
        return data
