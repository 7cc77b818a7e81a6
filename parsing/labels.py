"""Finding `Thought:`, `Action:` and `Final Answer:` in text, however they are decorated."""

import re
from dataclasses import dataclass

from mullover.parsing.lenient_json import unfenced

_WORDS = {
    "input": r"action[ _]?input|(?:行动|动作|操作|工具)(?:输入|参数)",
    "action": r"action|行动|动作|操作",
    "thought": r"thought|思考|思路|想法",
    "observation": r"observation|观察(?:结果)?",
    "answer": r"final[ _]?answer|answer|最终(?:答案|回答)|答案|回答",
}
_LABEL = re.compile(
    r"[ \t]*+(?:#++[ \t]*+|[-*][ \t]++|\d++[.)][ \t]*+)?(?P<open>[*_]{0,3}+)[【\[]?"
    + f"(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _WORDS.items())})"
    + r"[ \t]*+\d*+[】\]]?(?P<close>[*_]{0,3}+)[ \t]*+[:：]",
    re.I,
)
_RUN_ON = re.compile(
    r"(?<!\.[a-z])[.!?。！？][ \t]*+\**+"  # The dot of "e.g." ends no sentence.
    r"(?:(final answer|最终答案)|action|行动)(?: \d++)?\**+[:：]\**+",
    re.I,
)
_ITEM_MARKER = re.compile(
    r"^(?:\**(?:step |thought |步骤)?\d++(?:[.)](?!\d)|[、:：])\**|[-*•] )", re.I | re.M
)
_SENTENCE_END = (".", "!", "?", "。", "！", "？", ">", "…")


@dataclass(frozen=True)
class Label:
    kind: str
    start: int
    end: int
    unclosed: str = ""  # Bold marks that close at the end of the line, as in **Answer: 4**.

    def text(self, reply: str, until: int | None = None) -> str:
        line, newline, rest = reply[self.end : until].strip().partition("\n")
        return line.rstrip().removesuffix(self.unclosed) + newline + rest


def mid_sentence(prose: str) -> bool:
    line = prose.rpartition("\n")[2].strip()
    return bool(line) and not line.endswith(_SENTENCE_END)


def leads_in(prose: str) -> bool:
    """Whether what follows `prose` is part of its sentence, and so may be a quotation."""
    return mid_sentence(prose) or prose.rstrip(" \t\r\n*").endswith((":", "："))


def unwrapped(reply: str) -> str:
    """A reply without the code fence that some models put around a step, or around its action."""
    before, _, fenced = reply.partition("```")
    rest = fenced.partition("\n")[2]
    kinds = {label.kind for label in find_labels(before)}
    if before.strip() and (kinds != {"thought"} or leads_in(before)):
        return reply
    inner, fence, after = rest.rpartition("```")
    if not _LABEL.match(rest.lstrip()) or (fence and after.strip()):
        return reply
    return before + (inner if fence else rest)


def find_labels(reply: str) -> list[Label]:
    """Labels that start a line. One inside a code fence is an example."""
    labels, fenced, at = [], False, 0
    for line in reply.split("\n"):
        if not fenced and (match := _LABEL.match(line)):
            kind = next(kind for kind in _WORDS if match[kind])
            end, unclosed = match.end(), "" if match["close"] else match["open"]
            if unclosed and line.startswith(unclosed, end):
                end, unclosed = end + len(unclosed), ""
            labels.append(Label(kind, at, at + end, unclosed))
        fenced ^= line.count("```") % 2 == 1
        at += len(line) + 1
    if all(x.kind in ("thought", "input") for x in labels) and (m := _RUN_ON.search(reply)):
        before = reply[: m.start()]
        if before.count("```") % 2 == 0 and (m[1] or labels):
            labels.append(Label("answer" if m[1] else "action", m.start() + 1, m.end()))
            labels.sort(key=lambda label: label.start)
    return labels


def split_answer(reply: str) -> tuple[str, str] | None:
    """The text before the answer's label, and the answer."""
    reply = unwrapped(reply)
    labels = [label for label in find_labels(reply) if label.kind == "answer"]
    # A plain "Answer:" may belong to a sub-question on the way.
    final = [x for x in labels if re.search("final|最终", reply[x.start : x.end], re.I)]
    if not labels:
        return None
    label = (final or labels)[-1]
    return reply[: label.start].strip(), label.text(reply)


def list_items(text: str) -> list[str]:
    """The numbered or bulleted items of `text` with their further lines, else its lines."""
    lines = [line.strip() for line in unfenced(text).splitlines() if line.strip()]
    items = [item.strip() for item in _ITEM_MARKER.split("\n".join(lines))[1:]]
    return [item for item in items if item] if items else lines
