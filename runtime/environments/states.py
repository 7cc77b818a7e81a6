"""The states of a run's environments. Each snapshot is saved once, with the run's first
checkpoint, and the ledger knows it by its digest."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import orjson
from langchain_core.tools import BaseTool

from mullover.parsing.text import digest, plain
from mullover.runtime.concurrency.modes import call
from mullover.runtime.concurrency.scheduler import DeadlineExceeded, within
from mullover.tools.environment import Environment

# What JSON would change must be refused, or a restore would put another state back.
_EXACT = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS


class EnvironmentFailed(Exception):
    """A snapshot or a restore has failed, so the whole run ends."""


def tool_names(environment: Environment) -> list[str]:
    return [
        tool.name if isinstance(tool, BaseTool) else tool.__name__ for tool in environment.tools
    ]


class States:
    """The outermost graph's."""

    def __init__(self, saved: Iterable[tuple[str, str]] = ()) -> None:
        self.failure = ""
        self.by_name: dict[str, Environment] = {}
        self._texts = dict(saved)

    def name_of(self, environment: Environment) -> str:
        """The same in every process, if environments are named in the same order."""
        name = digest(sorted(tool_names(environment)))
        while self.by_name.setdefault(name, environment) is not environment:
            name += "+"
        return name

    def fail(self, cause: str) -> EnvironmentFailed:
        self.failure = self.failure or plain(cause)
        return EnvironmentFailed(self.failure)

    async def take(
        self,
        environment: Environment,
        seconds: float,
        save: Callable[[list[str]], Awaitable[None]] | None = None,
    ) -> str:
        """The digest of the environment's state, which can be put back if it was given `save`."""

        async def snapshot() -> tuple[bytes, bytes]:
            state = await call(environment.snapshot)
            in_order = orjson.dumps(state, option=_EXACT | orjson.OPT_SORT_KEYS)
            return in_order, orjson.dumps(state, option=_EXACT) if save else b""

        in_order, text = await self._attempt("snapshot", environment, seconds, snapshot)
        id_ = hashlib.sha256(in_order).hexdigest()[:24]
        if save and id_ not in self._texts:
            await save([id_, text.decode()])
            self._texts[id_] = text.decode()
        return id_

    async def put_back(self, environment: Environment, id_: str, seconds: float) -> None:
        if id_ not in self._texts:
            raise self.fail("the snapshot to restore is no longer in the checkpointer")
        work = partial(call, environment.restore, orjson.loads(self._texts[id_]))
        await self._attempt("restore", environment, seconds, work)

    async def _attempt(self, what: str, environment: Environment, seconds: float, work: Any) -> Any:
        whose = f"the {what} of the environment with {', '.join(tool_names(environment)[:5])}"
        try:
            return await within(seconds, work)
        except DeadlineExceeded:
            raise self.fail(f"{whose} timed out after {seconds:g} s (tool_timeout)") from None
        except Exception as error:
            raise self.fail(f"{whose} failed: {type(error).__name__}: {error}") from error
