"""The `.env` file."""

import io
import os
from pathlib import Path

from dotenv import load_dotenv

from mullover.parsing.errors import LineError
from mullover.parsing.text_files import decode

_from_file: set[str] = set()


def load_env() -> None:
    """Load `./.env`, if there is one, in place of any loaded before. The real environment wins."""
    if not (file := Path(".env")).is_file():
        return
    try:
        text, _ = decode(file.read_bytes())
    except LineError as error:
        raise ValueError(f"{file.resolve()} cannot be read: save it as UTF-8 text.") from error
    while _from_file:
        os.environ.pop(_from_file.pop(), None)
    real = set(os.environ)
    load_dotenv(stream=io.StringIO(text))
    _from_file.update(os.environ.keys() - real)
