"""The rules of `PIIMiddleware`, on the ways to a model that its own hooks do not see.

They read a user's messages and the latest tool messages. A pattern also quotes both in messages of
other kinds, shows them in pieces, and stores them for other runs.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.parsing.text import as_text
from mullover.runtime.graph import internals
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Tool
from mullover.state.turns import WRITTEN

if TYPE_CHECKING:
    from langchain.agents.middleware import PIIMiddleware

# Detectors look for a word's edge, and find none next to Chinese or after an escaped line break.
_HAN = "[\u3040-\u30ff\u3400-\u9fff]"
_GLUED = re.compile(rf"(?:\\[nrt]|{_HAN})(?=\w)|(?<=\w){_HAN}", re.A)


class Redaction:
    def __init__(self, run: NodeRun, tools: Sequence[Tool] = ()) -> None:
        self._run, self._tools = run, tools
        self._rules: list[PIIMiddleware[Any, Any]] = []
        if run.middleware:
            from langchain.agents import middleware as known

            self._rules = [
                each
                for each in run.middleware
                if isinstance(each, known.PIIMiddleware)
                and (each.apply_to_input or each.apply_to_tool_results)
            ]

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [(m["start"], m["end"]) for rule in self._rules for m in _matches(rule, text)]

    def value(self, value: Any) -> Any:
        """Text or JSON under every rule, for when it is not known who gave it."""
        for rule in self._rules:
            value = _each_text(partial(_redacted, rule, lambda found: True, False), value)
        return value

    def task(self, text: str) -> str:
        return str(self.messages([HumanMessage(text)])[0].text)

    def messages(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        shown = list(messages)
        for rule in self._rules:
            shown = [self._message(rule, message) for message in shown]
        return shown

    def _message(self, rule: "PIIMiddleware[Any, Any]", message: BaseMessage) -> BaseMessage:
        may_block = rule.apply_to_input and message.type == "human"
        redact = partial(_redacted, rule, partial(self._covers, rule, message), may_block)

        def block(part: Any) -> Any:
            if isinstance(part, dict):
                has_text = isinstance(part.get("text"), str)
                return part | {"text": redact(part["text"])} if has_text else part
            return list(map(block, part)) if isinstance(part, list) else redact(part)

        update = {"content": block(message.content)}
        if isinstance(message, AIMessage):
            calls = message.tool_calls
            update["tool_calls"] = [c | {"args": _each_text(redact, c["args"])} for c in calls]
        return message.model_copy(update=update)

    def _covers(self, rule: "PIIMiddleware[Any, Any]", message: BaseMessage, found: str) -> bool:
        """A rule for only the input, or only tools' results, goes by where `found` came from."""
        if message.type == "system" and found in self._of_the_builder:
            return False
        if message.type == "tool" and WRITTEN not in message.response_metadata:
            return rule.apply_to_tool_results or found in self._of_the_user
        return rule.apply_to_input or found not in self._of_the_user

    @cached_property
    def _of_the_user(self) -> str:
        state = self._run.root.state
        said = (m.text for m in state.get("messages", ()) if m.type == "human")
        examples = self._run.config["configurable"].get(internals.LEARNED, ())
        return "\n".join([state.get("goal", ""), *said, *(each["task"] for each in examples)])

    @cached_property
    def _of_the_builder(self) -> str:
        run = self._run
        tools = [tool.spec for tool in (*run.options.toolbox.fixed.values(), *self._tools)]
        texts = [run.settings.instructions, *run.settings.prompts.values(), run.output_hint]
        return "\n".join([*texts, as_text(tools)])


def _matches(rule: "PIIMiddleware[Any, Any]", text: str) -> list[Any]:
    """In order, and with none that overlap."""
    apart = _GLUED.sub(lambda glued: '"' * len(glued[0]), text)
    found = [*rule.detector(text), *(rule.detector(apart) if apart != text else ())]
    kept: list[Any] = []
    for match in sorted(found, key=lambda match: match["start"]):
        start, end = match["start"], match["end"]
        if kept and start < kept[-1]["end"]:
            earlier = kept.pop()
            start, end = earlier["start"], max(end, earlier["end"])
        kept.append({"type": match["type"], "value": text[start:end], "start": start, "end": end})
    return kept


def _redacted(
    rule: "PIIMiddleware[Any, Any]", covers: Callable[[str], bool], may_block: bool, text: str
) -> str:
    pieces, at = [], 0
    for match in _matches(rule, text):
        if covers(match["value"]):
            pieces += [text[at : match["start"]], _stand_in(rule, match, may_block)]
            at = match["end"]
    return "".join([*pieces, text[at:]])


def _stand_in(rule: "PIIMiddleware[Any, Any]", match: Any, may_block: bool) -> str:
    from langchain.agents.middleware import RedactionRule

    strategy = "redact" if rule.strategy == "block" and not may_block else rule.strategy
    whole = match | {"start": 0, "end": len(match["value"])}
    alone = RedactionRule(rule.pii_type, strategy, lambda text: [whole])
    return alone.resolve().apply(match["value"])[0]


def _each_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {_each_text(change, k): _each_text(change, v) for k, v in value.items()}
    if isinstance(value, list):
        return [_each_text(change, item) for item in value]
    if isinstance(value, str | int) and (changed := change(str(value))) != str(value):
        return changed
    return value
