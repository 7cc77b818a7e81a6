"""Text from a pipe, as in `git diff | mullover run "Review this"`."""

import sys
import threading

from mullover.cli.terminal import tell
from mullover.parsing.errors import LineError
from mullover.parsing.text_files import decode

MAX_BYTES = 10_000_000
_WAITING = "Waiting for the end of the text on stdin. To run without it, give --no-stdin."
_ANSWERS = "This run may ask you, so stdin holds answers. To add it to the task, give --stdin."


def with_piped_text(task: str, wanted: bool | None, *, may_ask: bool) -> str:
    """Stdin is text or answers, never both: a line of a diff must not approve a call."""
    if wanted is False or not sys.stdin or (sys.stdin.isatty() and not wanted):
        return task
    if may_ask and not wanted:
        if not _is_empty():
            tell(_ANSWERS)
        return task
    (waiting := threading.Timer(2, tell, [_WAITING])).start()
    try:
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
    finally:
        waiting.cancel()
    if len(data) > MAX_BYTES:
        raise ValueError(f"Stdin has over {MAX_BYTES:,} bytes. Use --workspace for large files.")
    try:
        text = decode(data)[0].rstrip() if data else ""
    except LineError:
        raise ValueError("What is on stdin is not text. Pipe it as UTF-8.") from None
    return "\n\n".join(filter(None, (task, text)))


def _is_empty() -> bool:
    """As /dev/null is. Nothing is read to find out."""
    if not sys.stdin.seekable():
        return False
    at = sys.stdin.tell()
    end = sys.stdin.seek(0, 2)
    return sys.stdin.seek(at) == end
