"""The text of a file."""

import re

import chardet

from mullover.parsing.errors import LineError

# What spreadsheets and editors save today. Among all that chardet knows, a short file finds
# a chance likeness in some old code page.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949", "euc-kr", "cp874", "iso8859-2"),
    *(f"cp{page}" for page in range(1250, 1259)),
]
_FIX = 'Name its encoding with --encoding, or save it as UTF-8 text (in Excel, "CSV UTF-8")'


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, with every line ending as a line feed, and the encoding that it was read in."""
    # Some tools end with Ctrl-Z or padding, but up to three NULs may belong to a character.
    body = data.rstrip(b"\x1a\0" if data.endswith(bytes(4)) else b"\x1a")
    encoding = (
        encoding
        or chardet.detect(
            body, max_bytes=len(body) + 1, include_encodings=_ENCODINGS, prefer_superset=True
        )["encoding"]
    )
    if encoding is None:
        line = data.count(b"\n", 0, max(0, data.find(b"\0"))) + 1
        cause = "NUL or control characters show an archive or an .xls workbook, not text"
        raise LineError(line, cause, "Save the file as .xlsx or as UTF-8 text")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no text encoding {encoding!r}. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise LineError(line, f"the text is not valid {encoding.upper()}", _FIX) from None
    # Files that were joined keep a mark each.
    text = re.sub(r"\r{0,2}\n|\r", "\n", text.replace("\ufeff", "").rstrip("\x1a\0"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(line, "there is a NUL character, which text does not hold", _FIX)
    return text, encoding
