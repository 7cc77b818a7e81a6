"""The loop of `mullover chat`: messages, and the commands between them."""

import re
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mullover.cli.chat_input import Pipe, Terminal
from mullover.cli.chat_thread import Conversation
from mullover.cli.display import usage_line
from mullover.cli.process import ENDINGS, INTERRUPTED, no_child_left
from mullover.cli.saved import SavedRuns, open_saved
from mullover.cli.saved_run import GraphOptions, SavedRun, default_pattern
from mullover.cli.terminal import one_line, say, tell
from mullover.models.errors import ModelError
from mullover.parsing.text import plain
from mullover.views.view import view

_HELP = """/pattern SPEC  use another pattern from the next message on
/cost          show the usage so far
/page [FILE]   write the last turn as an HTML page
/resume        go on with a stopped or paused turn
/quit          leave, as Ctrl-D does
Alt-Enter adds a line. A space before / makes it a message."""


def converse(thread: str | None, given: dict[str, Any]) -> int:
    """`given` are the options of `run`. Returns the exit status."""
    options = GraphOptions(**{k: v for k in GraphOptions.model_fields if (v := given.get(k))})
    options = options.from_here()
    with ExitStack() as stack:
        for number in ENDINGS:  # These end the chat, where Ctrl-C ends a turn.
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda *_: sys.exit(INTERRUPTED))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        saved = stack.enter_context(open_saved(given["database"]))
        if thread is not None and saved.has(thread):
            run, is_saved = _taken_up(saved, thread, options, given, stack), True
        else:
            run, is_saved = _new(thread, options, given), False
        if run.options.mcp:
            stack.enter_context(no_child_left())
        person = Terminal() if sys.stdin.isatty() else Pipe()
        talk = Conversation(saved, run, person, stack, is_saved=is_saved, as_json=given["as_json"])
        if given["pattern"] not in (None, run.pattern):
            talk.switch(given["pattern"], given["model"], given["settings"])
        tell(f"{'Thread' if is_saved else 'New thread'} {run.id}: {_running(talk)}. /help helps.")
        if is_saved and run.options.mcp:
            tell("The MCP sessions are new, so what the servers kept for the old ones may be gone.")
        if is_saved and not run.ended:
            tell("Its last turn did not end. /resume goes on with it.")
        return _loop(talk, person, given)


def _new(thread: str | None, options: GraphOptions, given: dict[str, Any]) -> SavedRun:
    pattern, settings = (
        given["pattern"] or default_pattern(given["model"], options),
        dict(given["settings"]),
    )
    run = SavedRun(task="", pattern=pattern, folder=str(Path.cwd()), options=options)
    if thread is not None:
        # It names the file of a lock, and the database has one of its own.
        if not re.fullmatch(r"\w[\w.-]{0,59}", thread) or thread.lower() == "setup":
            raise ValueError(
                '--thread takes up to 60 letters, digits, "_", "." and "-", other than "setup".'
            )
        run.id = thread
    run.settings = settings
    run.take_spec(given["model"])
    return run


def _taken_up(
    saved: SavedRuns, thread: str, options: GraphOptions, given: dict[str, Any], stack: ExitStack
) -> SavedRun:
    run = stack.enter_context(saved.claim(thread))
    run.enter_folder()
    run.extend(options, given["settings"], given["model"])
    return run


def _running(talk: Conversation) -> str:
    return f"{talk.next.pattern} on {talk.next.model or 'its own model'}"


def _loop(talk: Conversation, person: Terminal | Pipe, given: dict[str, Any]) -> int:
    failed = False
    while True:
        try:
            line = plain(person.message())
        except EOFError:
            break
        if line.rstrip() in ("/quit", "/exit"):
            break
        try:
            failed |= not _obey(talk, line, given)
        except KeyboardInterrupt:
            failed = True
            tell("\nStopped. Send another message, or /resume.")
        except BrokenPipeError:
            raise
        except (ValueError, ModelError, OSError, ImportError) as error:
            failed = True
            tell(one_line(f"Error: {error}"))
    if talk.has_begun:
        database = " --database URL" if given["database"] else ""
        tell(f"To go on: mullover chat --thread {talk.next.id}{database}")
    return int(failed and isinstance(person, Pipe))


def _obey(talk: Conversation, line: str, given: dict[str, Any]) -> bool:
    if not (command := re.fullmatch(r"/([a-z]+)(?:\s+(.*))?", line.rstrip(), re.DOTALL)):
        return talk.send(line.strip()) if line.strip() else True
    show = tell if given["as_json"] else say
    match command.groups():
        case "pattern", spec:
            if spec:
                talk.switch(spec, given["model"], given["settings"])
            tell(f"Pattern: {_running(talk)}")
        case "cost", None:
            show(f"Usage: {usage_line(talk.spent())}")
        case "page", file:
            path = Path(file or f"mullover-{talk.next.id}.html").expanduser()
            show(str(view(talk.result(as_json=False)).save(path).resolve()))
        case "resume", None:
            return talk.go_on()
        case "help", None:
            show(_HELP)
        case _:
            raise ValueError(f"{one_line(line, 40)} is no command, and was not sent. See /help.")
    return True
