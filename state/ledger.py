"""A run's calls that may have written, and what a later try may take from them.

The ledger is a list of events, which are only ever added. Each has a `kind`, a number `at`, and
the `scopes` in which it happened: the graphs around it, of which the outermost is "".

- `start`, `stop` and `end` follow the call at one `site`. A call that has paused has a `stop`. A
  start with neither a stop nor an end was lost with its process.
- `reused` and `held` are calls that did not run, because `of` an earlier one.
- `try` begins another try of the last of its scopes. Only calls from `since` on are earlier ones.
- `afresh` begins a try that starts from the task's state of each environment, and `snapshot`,
  `restoring`, `restored`, `seen` and `changed` say what became of one.
- `note` has a text for the model, and `no writes` forbids them in its scope.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

Event = dict[str, Any]


@dataclass
class Write:
    start: Event
    lost: int = 0  # Starts that nothing has followed.
    end: Event | None = None
    undone: bool = False  # By its environment.

    @property
    def at(self) -> int:
        return int(self.start["at"])

    @property
    def status(self) -> str:
        if self.undone:
            return "undone"
        if self.end:
            return str(self.end["status"])
        return "unknown" if self.lost else "stopped"


class Ruling(NamedTuple):
    kind: Literal["run", "reused", "held"]
    earlier: Write | None = None
    released: int | None = None  # The `held` event whose call this one makes again.


class Ledger:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.size = 0
        self.writes: list[Write] = []
        self.by_site: dict[str, Write] = {}
        self.answered: dict[str, Event] = {}  # By site, the calls that did not run.
        self.marks: dict[str, list[Event]] = defaultdict(list)  # The other events, by kind.
        self._by_key: dict[str, list[Write]] = defaultdict(list)
        self._answers: dict[str, list[Event]] = defaultdict(list)  # By the earlier call's site.
        self._released: set[int | None] = set()
        for event in sorted(events, key=lambda event: event["at"]):
            self.add(event)

    def add(self, event: Event) -> None:
        self.size, site = event["at"] + 1, event.get("site", "")
        match event["kind"]:
            case "start":
                if not (write := self.by_site.get(site)):
                    self.writes.append(write := self.by_site.setdefault(site, Write(event)))
                    for key in event["keys"]:
                        self._by_key[key].append(write)
                write.start = event | {"at": write.at}
                write.lost, write.end = write.lost + 1, None
                self._released.add(event.get("released"))
            case "stop" if site in self.by_site:
                self.by_site[site].lost -= 1
            case "end" if site in self.by_site:
                self.by_site[site].lost, self.by_site[site].end = 0, event
            case "reused" | "held":
                self.answered[site] = event
                self._answers[event["of"]].append(event)
                self.marks[event["kind"]].append(event)
            case "restored":
                self.marks["restored"].append(event)
                for write in map(self.by_site.__getitem__, [*event["undone"], *event["redone"]]):
                    write.undone = write.start["site"] not in event["redone"]
            case kind:
                self.marks[kind].append(event)

    def new(self, kind: str, scopes: Sequence[str], **fields: Any) -> Event:
        self.add(event := {"kind": kind, "at": self.size, "scopes": list(scopes), **fields})
        return event

    def within(self, kind: str, scopes: Sequence[str]) -> list[Event]:
        """The marks that the graphs with these `scopes` have made."""
        return [mark for mark in self.marks.get(kind, ()) if mark["scopes"][-1] in scopes]

    def after(self, at: int) -> list[Write]:
        later = self.writes[bisect(self.writes, at, key=attrgetter("at")) :]
        return [write for write in later if not write.undone] if self.marks["restored"] else later

    def rule(self, key: str, scopes: Sequence[str], batch: str) -> Ruling:
        """What becomes of a new call. Calls of one `batch` ran side by side, so have no order."""
        tries = self.within("try", scopes)

        def boundary(event: Event) -> int:
            """Where the latest try after `event` began, or 0 if it is of this try."""
            later = (t for t in tries if t.get("since", 0) <= event["at"] < t["at"])
            return max((t["at"] for t in later if t["scopes"][-1] in event["scopes"]), default=0)

        def apart(event: Event, other: str) -> bool:
            return not other or event["batch"] != other

        free = None
        for write in self._by_key.get(key, ()) if tries else ():
            if write.status in ("ok", "unknown") and (began := boundary(write.start)):
                answers = self._answers[write.start["site"]]
                own = [a for a in answers if a["at"] > began and not boundary(a)]
                for each in own:
                    waits = each["kind"] == "held" and each["at"] not in self._released
                    if waits and apart(each, batch):
                        return Ruling("run", released=each["at"])
                free = free or (None if own else (write, began))
        if not free:
            return Ruling("run")
        write, began = free
        if not any(apart(later.start, write.start["batch"]) for later in self.after(write.at)):
            return Ruling("reused", write)
        ran = (w for w in self.after(began) if w.end or apart(w.start, batch))
        held = (e for e in self.marks["held"] if e["at"] > began and apart(e, batch))
        if not all(map(boundary, [*(w.start for w in ran), *held])):
            return Ruling("held", write)
        for last in self.marks["reused"][-1:]:
            if last["at"] > began and not boundary(last) and apart(last, batch):
                before = self.by_site[last["of"]]
                if before.at > write.at and apart(before.start, write.start["batch"]):
                    return Ruling("held", write)
        return Ruling("reused", write)
