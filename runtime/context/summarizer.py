"""Replacing old turns or results by notes, which the role `summarizer` writes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from mullover.models.errors import ModelError
from mullover.parsing.text import clip, cut_at, digest
from mullover.runtime.context.conversation import Notes
from mullover.runtime.context.excerpts import Entry
from mullover.runtime.model_calls.exchange import ContextOverflow
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.tokens import characters_in, estimate, tokens_in
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun

SUMMARIZER_PROMPT = (
    "You keep the notes for a long task. They replace the text that you are shown, so keep every "
    "fact, name, number, id and decision that the task or a later question may need, and say what "
    "has been done. Reply with the whole notes alone: the earlier ones, with what is new added."
)
LENGTH = "Use at most {words} words, in the language of the task."
IN_PLACE = (
    "Pause the task, and call no tool. The conversation above will be replaced by notes, which you "
    "write now as plain text. Leave any worked examples out. "
)
LEFT_OUT = '({count} earlier entries were cut without notes; read_result has them as id="{id}".)'
_GOES_ON = " (continued)"
_LONG = 1000  # Characters of a message that gets an id, as a result does.
_OVERLAP = 200  # Characters, so that a fact which a cut has split is seen whole.
# Shares of a prompt.
_NOTES, _MOST_NOTES, _INDEX, _TASK = 0.2, 0.4, 0.1, 0.1


@dataclass(frozen=True)
class Start:
    """A conversation's prompt, up to the last turn that is to be replaced. A provider has that in
    its cache, so notes cost less as its next reply than from a prompt of their own."""

    messages: list[BaseMessage]
    tools: int  # Their tokens.


@dataclass(frozen=True)
class Summarizer:
    run: NodeRun
    send: Callable[[list[BaseMessage], bool], Awaitable[Reply]]  # With the conversation's tools?
    limit: int  # Tokens of one prompt, as `estimate` counts them.
    spared: int = 1  # Calls of the budget that it leaves, for the prompt that is being fitted.
    start: Start | None = None

    async def compact(
        self, notes: Notes, entries: Sequence[Entry], what: str, **data: object
    ) -> Notes:
        """`notes` with `entries` added, and a step that says so."""
        results, text, waiting, fault = self.run.results, notes["text"], list(entries), ""
        try:
            if self.start and (written := await self._in_place(self.start, entries)):
                text, waiting = written
            while waiting:
                block, rest = self._block(text, waiting)
                text, waiting = await self._ask(text, block), rest
        except ContextOverflow:
            raise  # The window is smaller than was thought.
        except (BudgetExceeded, ModelError) as error:
            fault = str(error).rstrip(". ")
        if waiting:
            kept = results.keep("\n\n".join(map(str, waiting)))
            text = "\n".join(filter(None, [text, LEFT_OUT.format(count=len(waiting), id=kept)]))
        listed = (entry for entry in entries if entry.is_result or len(entry.text) > _LONG)
        ids = {results.id_of(entry.text): entry.label for entry in listed}
        said = f"{what} replaced by notes, to fit {self.limit} tokens."
        if fault:
            said = f"{what} cut, with no notes, to fit {self.limit} tokens: {fault}."
        if tokens_in(text) > self.limit * _MOST_NOTES:
            text = results.shown(text, characters_in(text, self.limit * _NOTES))
            said += " The notes were too long, so they were cut."
        data |= {"ids": list(ids), "cut": bool(fault), "notes": text}
        self.run.note("compaction", f"{said} The results can be read by id.", True, **data)
        lines = [f'{" ".join(clip(label, 80).split())} id="{id_}"' for id_, label in ids.items()]
        return Notes(text=text, index=self._short([*notes["index"], *lines]))

    async def _in_place(
        self, start: Start, entries: Sequence[Entry]
    ) -> tuple[str, list[Entry]] | None:
        """Notes on what `start` shows, and what they still lack. None if there are none."""
        parts = [f"{IN_PLACE}{SUMMARIZER_PROMPT} {self._length}", self._task]
        left = self.limit - start.tools - estimate([*start.messages, HumanMessage(" ".join(parts))])
        if left < 0:
            return None
        waiting = []
        for entry in filter(None, map(self._unseen, entries)):
            if (size := tokens_in(str(entry)) + 1) <= left:
                parts, left = [*parts, str(entry)], left - size
            else:
                waiting.append(entry)
        notes = await self._notes([*start.messages, HumanMessage("\n\n".join(parts))], True)
        return (notes, waiting) if notes else None

    def _unseen(self, entry: Entry) -> Entry | None:
        """What `_block` would have given of a result, and the prompts left out."""
        whole, shown = self.run.results.whole(entry.text), self.run.results.bare(entry.text)
        if whole == shown:
            return None
        if tokens_in(whole) > self._room("") * 0.9:
            most = self.run.results.shown(entry.text, self.run.settings.max_observation)
            return entry._replace(text=most) if len(most) > len(entry.text) else None
        head = len(commonprefix([whole, shown]))  # noqa: RUF071
        tail = len(commonprefix([whole[::-1], shown[::-1]]))  # noqa: RUF071
        first = cut_at(whole, max(head - _OVERLAP, 0))[0]
        last = cut_at(whole, min(len(whole) - tail + _OVERLAP, len(whole)))[1]
        return Entry(f"{entry.label} (the part that was cut)", whole[first:last], entry.is_result)

    def _room(self, notes: str) -> float:
        return max(self.limit * (0.9 - _TASK) - tokens_in(notes) - 200, self.limit * 0.2)

    @property
    def _length(self) -> str:
        return LENGTH.format(words=int(self.limit * _NOTES / 2))

    @property
    def _task(self) -> str:
        task = self.run.bare_task
        return f"Task: {clip(task, characters_in(task, self.limit * _TASK))}"

    def _block(self, notes: str, entries: list[Entry]) -> tuple[list[str], list[Entry]]:
        """As many entries as one call can take, and the rest.

        A result comes whole if it fits, and else with at least all that a prompt showed of it.
        """
        results, lines = self.run.results, list[str]()
        left = room = self._room(notes)
        for number, entry in enumerate(entries):
            text = results.whole(entry.text)
            if tokens_in(text) > room * 0.9:
                fits = characters_in(text, room * 0.8)
                most = min(fits, self.run.settings.max_observation)
                text = results.shown(entry.text, most) if len(entry.text) <= most else entry.text
                if not lines and tokens_in(text) > room * 0.9 and len(text) > fits * 1.2 + 200:
                    end = max(text.rfind(mark, fits // 2, fits) for mark in "\n 。") + 1 or fits
                    end = cut_at(text, end)[1]
                    label = entry.label.removesuffix(_GOES_ON) + _GOES_ON
                    rest = Entry(label, results.bare(text)[end:], entry.is_result)
                    return [str(entry._replace(text=text[:end]))], [rest, *entries[number + 1 :]]
            left -= tokens_in(line := str(entry._replace(text=text)))
            if lines and left < 0:
                break
            lines.append(line)
        return lines, entries[len(lines) :]

    async def _ask(self, notes: str, block: list[str]) -> str:
        settings = self.run.settings
        own = settings.prompts.get("summarizer", SUMMARIZER_PROMPT)
        system = "\n\n".join(filter(None, [own, self._length, settings.instructions]))
        parts = [self._task, *([f"Earlier notes:\n{notes}"] if notes else []), "New:", *block]
        return await self._notes([SystemMessage(system), HumanMessage("\n\n".join(parts))], False)

    async def _notes(self, prompt: list[BaseMessage], in_place: bool) -> str:
        """Empty if the model was asked `in_place`, and wrote none."""
        run = self.run
        # Saved by what was asked, for a resume and for the next role that reads the same.
        asked = [(m.text, str(getattr(m, "tool_calls", ""))) for m in prompt]
        if saved := run.results.get(id_ := "n" + digest(asked)):
            return str(saved)
        if run.budget.calls_left() <= self.spared:
            raise run.budget.out_of_calls()
        reply = await self.send(prompt, in_place)
        if in_place and not reply.is_plain_text:
            return ""
        if reply.cut or not reply.text:
            raise ModelError(f"the summarizer's reply was {'cut off' if reply.cut else 'empty'}")
        await run.results.save(run.root.journal, run.results.keep(reply.text, id_))
        return reply.text

    def _short(self, index: list[str]) -> list[str]:
        """An index that has outgrown its share is itself kept as a result."""
        if len(index) < 4 or tokens_in("\n".join(index)) <= self.limit * _INDEX:
            return index
        older = len(index) * 3 // 4
        kept = self.run.results.keep("\n".join(index[:older]))
        return self._short([f'the list of earlier results id="{kept}"', *index[older:]])
