"""Making room in a prompt that is too long. The task and the instructions are never given up."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from langchain_core.messages import BaseMessage

from mullover.runtime.context.conversation import Compaction, Conversation
from mullover.runtime.context.excerpts import Entry, Quotation, Section
from mullover.runtime.context.summarizer import Start, Summarizer
from mullover.runtime.model_calls.request import Request
from mullover.runtime.model_calls.tokens import characters_in, estimate, tokens_in
from mullover.runtime.running.node_run import NodeRun
from mullover.state.turns import Turn

# The shares of the free room that stay filled. A conversation grows on, so it is compacted in
# large blocks: each compaction costs a call and the prompt cache.
_TURNS_KEPT, _EXCERPTS_KEPT, _LATEST_KEPT = 0.1, 0.6, 0.7
_LABEL = 1000  # Characters of a call that can stand as its result's label.


def rendered(run: NodeRun, request: Request) -> list[BaseMessage]:
    """The prompt, with the notes that have replaced results in the task."""
    messages = request.render()
    for quotation in _quotations(run):
        messages = list(map(quotation.shortened, messages))
    return messages


def _quotations(run: NodeRun) -> list[Quotation]:
    around = (level.enclosing for level in run.levels())
    return [each.quotation for each in around if each and each.quotation]


async def make_room(request: Request, size: int, summarizer: Summarizer, in_place: bool) -> bool:
    """Shorten what `request` renders, which is `size` tokens now. False if nothing can go.
    `in_place` says that the model may write notes as the next reply of its own conversation."""
    run, limit = summarizer.run, summarizer.limit
    if request.has_turns:  # Its reply may be a call, and then the last word needs a call too.
        summarizer = replace(summarizer, spared=2)
    old = [
        (r.conversation, _old_turns(r.conversation, r is run and request.has_turns))
        for r in run.sharing
    ]
    sections = list(request.excerpts.sections.values()) if request.excerpts else []
    for quotation in _quotations(run):
        if any(quotation.given in message.text for message in request.render()):
            sections += quotation.excerpts.sections.values()
    in_turns = [sum(map(_size, turns)) for _, turns in old]
    in_sections = [sum(_sizes(section.replaceable)) for section in sections]
    free = limit - (size - sum(in_turns) - sum(in_sections))
    others = any(in_turns) or any(in_sections)
    # Notes need some room too.
    if (
        request.has_turns
        and free < (limit * 0.1 if others else 0)
        and _cut_latest(run, free, limit)
    ):
        return True
    if sum(in_turns) > sum(in_sections):
        conversation, turns = next((each, turns) for each, turns in old if turns)
        excess = sum(in_turns) - max(free - sum(in_sections), 0) * _TURNS_KEPT
        turns = turns[: _count(list(map(_size, turns)), excess)]
        if in_place and len(old) == 1:  # Else the prompt also has turns that stay.
            summarizer = replace(summarizer, start=_start(run, request, turns[-1]))
        await _compact(conversation, turns, summarizer)
    elif any(in_sections):
        section = sections[in_sections.index(max(in_sections))]
        excess = sum(in_sections) - max(free - sum(in_turns), 0) * _EXCERPTS_KEPT
        await _compact_section(section, excess, summarizer)
    elif request.has_turns:
        # Even with its results cut, the latest turn's calls alone may be more than a prompt holds.
        latest = run.conversation.read()[1][-1:]
        if latest and latest[0].results and _size(latest[0]) > limit > size - _size(latest[0]):
            await _compact(run.conversation, latest, summarizer)
            return True
    return others


def _start(run: NodeRun, request: Request, turn: Turn) -> Start | None:
    messages, last = rendered(run, request), turn.results[-1] if turn.results else turn.message
    ends = [at for at, m in enumerate(messages, 1) if last and last.id and m.id == last.id]
    return Start(messages[: ends[0]], request.tools.tokens) if ends and request.tools else None


def _old_turns(conversation: Conversation, own_too: bool) -> list[Turn]:
    """Those that notes may replace: neither the task nor the latest turn."""
    _, turns = conversation.read()
    keys = [turn.key for turn in turns]
    at = keys.index(conversation.task_key) if conversation.task_key in keys else -1
    return [*turns[: max(at, 0)], *(turns[at + 1 : -1] if own_too else ())]


async def _compact(conversation: Conversation, turns: list[Turn], summarizer: Summarizer) -> None:
    compaction, left = conversation.read()
    keys = [turn.key for turn in left]
    passed = keys[: keys.index(turns[-1].key) + 1]
    entries = [entry for turn in turns for entry in _entries(turn)]
    task: str | None = conversation.task_key
    if task not in passed and task != compaction["task"]:
        task = None
    if (earlier := compaction["task"]) and earlier != task:
        entries[:0] = [Entry("User", conversation.text_of(earlier), is_result=False)]
    calls = [result.tool_call_id for turn in turns for result in turn.results]
    where = {"upto": turns[-1].key, "last_call": calls[-1] if calls else None}
    notes = await summarizer.compact(compaction["notes"], entries, _many(turns, "turn"), **where)
    cuts = {key: cut for key, cut in compaction["cuts"].items() if key not in passed}
    conversation.replace(Compaction(notes=notes, upto=turns[-1].key, task=task, cuts=cuts))


async def _compact_section(section: Section, excess: float, summarizer: Summarizer) -> None:
    entries = section.replaceable
    entries = entries[: _count(_sizes(entries), excess)]
    section.notes = await summarizer.compact(section.notes, entries, _many(entries, "result"))
    section.replaced += len(entries)


def _cut_latest(run: NodeRun, free: int, limit: int) -> bool:
    """Cut results that are too large by themselves. They stay cut so, in later prompts too."""
    compaction, turns = run.conversation.read()
    texts = [str(result.text) for turn in turns[-1:] for result in turn.results]
    if not texts:
        return False
    room = (sum(map(tokens_in, texts)) + free - limit * 0.1) * _LATEST_KEPT
    for done, text in enumerate(sorted(texts, key=len)):  # The short ones leave their share.
        if tokens_in(text) > (share := room / (len(texts) - done)):
            break
        room -= tokens_in(text)
    cut = characters_in(text, share)
    if cut + 200 >= len(text) or cut >= compaction["cuts"].get(turns[-1].key, cut + 1):
        return False
    run.conversation.replace(compaction | {"cuts": compaction["cuts"] | {turns[-1].key: cut}})
    ids = [run.results.id_of(text) for text in texts if len(text) > cut]
    said = f"The latest results were cut to {cut} characters, to fit {limit} tokens."
    run.note("compaction", f"{said} They can be read by id.", ids=ids, cut=True)
    return True


def _entries(turn: Turn) -> list[Entry]:
    speaker = "User" if turn.message and turn.message.type == "human" else "Assistant"
    said = str(turn.message.text) if turn.message else ""
    entries = [Entry(speaker, said, is_result=False)] if said else []
    for call, result in zip(turn.calls, turn.results, strict=True):
        if len(call) > _LABEL:  # As an entry it is read whole, and gets an id.
            name = call.partition("(")[0]
            entries.append(Entry(f"The call of {name}", call, is_result=False))
            call = f"{name}(...)"
        entries.append(Entry(call, str(result.text)))
    return entries


def _many(items: Sequence[object], noun: str) -> str:
    return f"1 earlier {noun} was" if len(items) == 1 else f"{len(items)} earlier {noun}s were"


def _size(turn: Turn) -> int:
    own = [turn.message] if turn.message else []
    return estimate([*own, *turn.results]) + (0 if own else sum(map(tokens_in, turn.calls)))


def _sizes(entries: Sequence[Entry]) -> list[int]:
    return [tokens_in(str(entry)) + 1 for entry in entries]


def _count(sizes: list[int], excess: float) -> int:
    """How many from the start it takes to free `excess`."""
    return sum(total < excess for total in accumulate(sizes)) + 1
