"""The text of a file whose encoding nobody stated."""

import codecs
import re

from mullover.evals.rows import TASK_NAMES, LineError

_FIX = 'Save the file as UTF-8 text (in Excel, "CSV UTF-8")'
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark it starts with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
# Any bytes decode as cp1252, but other code pages then show runs of accents, a capital or a
# sign inside a word, or the pairs that UTF-8 leaves.
_NOT_WESTERN = re.compile(
    r"[^\x00-\x7f]{5}|[À-ÿ]{4}|[a-z][À-ÖØ-ÞŠŽŒŸ‚ƒ†‡ˆ‰]|[a-z][¡-¬¯-³¸-¿„][a-z]|[ÂÃ][\xa1-¿]|â€|\ufffd"
)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32, GBK or cp1252, with every line ending as a line feed."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise LineError(1, "this is a workbook or an archive, not text", _FIX)
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"the text is not valid {encoding.upper()}, nor plainly GBK or Windows-1252"
        raise LineError(line, cause, _FIX) from None
    # Files that were joined keep a mark each, and DOS tools end with Ctrl-Z.
    text = re.sub(r"\r{0,2}\n|\r", "\n", text.replace("\ufeff", "").rstrip("\x1a\0"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(line, "there is a NUL character, which text does not hold", _FIX)
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data.rstrip(b"\0"):
        # Chinese in the wrong byte order is still valid, so look for the column's name.
        for encoding in ("utf-16-le", "utf-16-be"):
            head = data[:65536].decode(encoding, "ignore").casefold()
            if any(name in head for name in TASK_NAMES):
                return encoding
    as_utf8 = data.decode("utf-8", "surrogateescape")
    invalid = len(data) - len(data.decode("utf-8", "ignore").encode())
    valid = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - invalid
    if valid >= 2 * invalid:  # Damaged UTF-8 is reported, not read as something else.
        return "utf-8"
    if _is_chinese(data):
        return "gb18030"
    return "utf-8" if _NOT_WESTERN.search(data.decode("cp1252", "replace")) else "cp1252"


def _is_chinese(data: bytes) -> bool:
    try:
        text = data.decode("gb18030")
    except UnicodeDecodeError:
        return False
    # Western accents may decode too, but as rare characters, or alone inside a Latin word.
    wide = re.sub(r"[\x00-\x7f]+", "", text)
    common = len(wide.encode("gb2312", "ignore")) // 2
    in_words = len(re.findall(r"(?<=[A-Za-z])[\u4e00-\u9fff](?![^\x00-\x7f])", text))
    return common - in_words > 0.6 * len(wide)
