"""Where a chat's messages and decisions come from: a terminal or a pipe."""

import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

from mullover.cli.interrupts import Person
from mullover.parsing.text import whole_text
from mullover.tools.home import home


class Terminal(Person):
    def __init__(self) -> None:
        home().mkdir(0o700, parents=True, exist_ok=True)
        (history := home() / "chat-history").touch(0o600)
        keys, output = KeyBindings(), create_output(always_prefer_tty=True)
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        self._messages = PromptSession[str](
            history=FileHistory(history), key_bindings=keys, output=output
        )
        self._replies = PromptSession[str](output=output)

    def message(self) -> str:
        while True:
            try:
                return self._messages.prompt("> ")
            except KeyboardInterrupt:  # As in a shell, it drops the line.
                continue

    def read(self, prompt: str) -> str:
        return self._replies.prompt(prompt).strip()


class Pipe(Person):
    def __init__(self) -> None:
        self._next: list[str] = []

    def message(self) -> str:
        if not (line := self._next.pop() if self._next else sys.stdin.readline()):
            raise EOFError
        return _decoded(line).removeprefix("\ufeff").rstrip("\r\n")

    def read(self, prompt: str) -> str:
        return _decoded(super().read(prompt))

    def gave_no_decision(self, line: str) -> None:
        """A script cannot see a question, so its line is its next message, and is kept as one."""
        if line:
            self._next.append(line)
            raise EOFError


def _decoded(line: str) -> str:
    """In some locales, stdin gives a surrogate for each byte that it cannot decode."""
    if whole_text(line) != line:
        raise ValueError("A line on stdin is in another encoding. Pipe it as UTF-8.")
    return line
