"""`run.history` and `run.results`."""

from collections.abc import Mapping
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from mullover.runtime.context.memory import SOLE_USER, MemoryCollection
from mullover.runtime.context.results import is_reference
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.running.node_run import NodeRun
from mullover.state.message_index import has_any_id
from mullover.state.turns import Turn

_NO_OWNER = (
    "The store's lessons and examples were neither recalled nor added to, because this run has "
    "no `namespace` and no thread."
)

_GOES_ON = (
    "The task is what the user wants now, going by the whole conversation above. Their latest "
    "message: {task}"
)


class History:
    """What came before: the conversation, with notes in place of its oldest turns, and memory."""

    def __init__(self, run: NodeRun) -> None:
        self._run = run

    @property
    def bare_task(self) -> str:
        """The task as the user wrote it, without what an enclosing pattern has added."""
        return self._run.bare_task

    @property
    def stated_task(self) -> str:
        """The task with a label, for a prompt. In mid-conversation it is only the last message."""
        earlier = (
            any(level.state["asked_at"] for level in self._run.sharing) and self.earlier_turns()
        )
        return (_GOES_ON if earlier else "Task: {task}").format(task=self._run.task)

    def question(self, text: str | None = None) -> BaseMessage:
        """The task's message, or one of `text` with the task's attachments."""
        state = self._run.state
        return state["messages"][state["asked_at"]] if text is None else self._run.question(text)

    def earlier_turns(self) -> list[BaseMessage]:
        """The conversation before the task, in a form that any request can hold."""
        return self._run.earlier_turns()

    def around_task(self) -> tuple[list[BaseMessage], list[Turn], list[Turn]]:
        """The earlier turns of enclosing graphs, and this graph's before the task and after it."""
        run = self._run
        before, after = run.conversation.around_task()
        for result in (result for turn in (*before, *after) for result in turn.results):
            kept = result.artifact
            if isinstance(kept, dict) and isinstance(kept.get("images"), dict):
                run.session.images.update(kept["images"])  # They may be from before a resume.
        return run.sharing[-2].earlier_turns() if len(run.sharing) > 1 else [], before, after

    def message_id(self, name: str, given: str | None = None) -> str:
        """An id that `name` gets again after a resume, or the `given` one if no message has it."""
        run = self._run
        id_ = given and run.message_id(given)
        usable = id_ and not has_any_id(run.state["messages"], {id_})
        return id_ if id_ and usable else run.message_id(str(run.journal.id_for(name)))

    def memory(self, kind: Literal["lessons", "examples"]) -> MemoryCollection | None:
        """What outlives the run, with `similar(task)` and `add(task, fields)`, given a store."""
        run = self._run
        if (store := run.runtime.store) is None:
            return None
        if owner := self._owner():
            return MemoryCollection(store, kind, owner, Redaction(run).value)
        if all(step["text"] != _NO_OWNER for step in (*run.state.get("steps", ()), *run.steps)):
            run.note("warning", _NO_OWNER)
        return None

    def _owner(self) -> str | None:
        server, config = self._run.runtime.server_info, self._run.root.config["configurable"]
        if server and server.user and server.user.identity:
            # The user decides, or any client could name another's namespace.
            return f"user:{server.user.identity}"
        thread = config.get("thread_id")
        of_thread = None if thread in (None, "") else f"thread:{thread}"
        return self._run.settings.namespace or config.get(SOLE_USER) or of_thread


class LongResults:
    """Long values are kept once for the thread, and the state holds references to them."""

    is_reference = staticmethod(is_reference)

    def __init__(self, run: NodeRun) -> None:
        self._run = run

    async def store(self, value: Any) -> Any:
        """`value` itself, or a reference if it is long."""
        return await self._run.stored(value)

    def value(self, stored: Any) -> Any:
        """What `store` was given."""
        return self._run.results.value(stored)

    def whole(self, shown: str) -> str:
        """The text that `run.shown` has cut."""
        return self._run.results.whole(shown)

    def add_images(self, images: Mapping[str, str]) -> None:
        """Have a call's `images` sent with their notes again, as after a resume."""
        self._run.session.images.update(images)
