"""The outermost graph's ledger, saved event by event."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from mullover.state.ledger import Event, Ledger

PREFIX = "write/"  # Of an event's name in the journal, and of its key in the state's `once`.


def by_key(events: Sequence[Event]) -> dict[str, Event]:
    return {f"{PREFIX}{event['at']}": event for event in events}


class SavedLedger(Ledger):
    """`unwritten` is where the superstep under way keeps what the state lacks."""

    def __init__(self, once: Mapping[str, Any]) -> None:
        super().__init__(event for key, event in once.items() if key.startswith(PREFIX))
        self.lock = threading.RLock()
        self.unwritten: dict[str, Any] = {}

    def new(self, kind: str, scopes: Sequence[str], **fields: Any) -> Event:
        with self.lock:
            self.unwritten.update(by_key([event := super().new(kind, scopes, **fields)]))
        return event
