"""How the keys of a state take what nodes write."""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import AnyMessage, convert_to_messages
from langgraph.channels import DeltaChannel, LastValue
from langgraph.graph import add_messages

from mullover.state.costs import with_costs
from mullover.state.message_index import has_any_id


class LastWrite(LastValue[Any]):
    """A value that parallel nodes may all write, as when each finds the budget spent."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])


class Flag(LastWrite):
    """False until it is written, so also in a run that was stored before the key existed."""

    def get(self) -> bool:
        return self.is_available() and bool(super().get())


class Nullable(LastWrite):
    """None until it is written, so also in a run that was stored before the key existed."""

    def get(self) -> Any:
        return super().get() if self.is_available() else None


class LatestUsage(LastValue[Any]):
    """Parallel nodes share one count, and each writes it as it ends: the highest is the latest."""

    def get(self) -> Any:
        return with_costs(super().get())

    def update(self, values: Sequence[Any]) -> bool:
        def age(usage: Any) -> tuple[float, ...]:
            tokens = usage["input_tokens"] + usage["output_tokens"]
            return tokens, sum(usage["tool_calls"].values()), usage["model_calls"], usage["seconds"]

        return super().update([max(values, key=age)] if len(values) > 1 else values)


def delta(reducer: Any) -> DeltaChannel[Any]:
    """A channel that stores only what each node adds, so that checkpoints grow linearly."""
    return DeltaChannel(reducer, snapshot_frequency=5000)


def extend(items: list[Any], writes: Sequence[list[Any]]) -> list[Any]:
    return items + [item for write in writes for item in write]


def merge(items: dict[str, Any], writes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return items | {key: value for write in writes for key, value in write.items()}


def merge_messages(messages: list[AnyMessage], writes: Sequence[Any]) -> list[AnyMessage]:
    new = convert_to_messages([m for w in writes for m in (w if isinstance(w, list) else [w])])
    # When a thread is loaded, `writes` are of many turns, and a later one may replace an earlier.
    ids = {message.id for message in new if message.id and message.type != "remove"}
    if not new or (len(ids) == len(new) and not has_any_id(messages, ids)):
        return cast(list[AnyMessage], messages + new)
    return cast(list[AnyMessage], add_messages(cast(Any, messages), cast(Any, new)))
