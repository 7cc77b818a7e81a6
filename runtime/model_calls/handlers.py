"""The callback handlers in a config."""

from typing import Any

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig


def has_handlers(config: RunnableConfig) -> bool:
    """Whether anything listens to callbacks. Tracing and streaming add handlers to a graph's."""
    return bool(_handlers(config))


def streams_events(config: RunnableConfig) -> bool:
    """Whether the caller reads version 3 events. Calls then stream, and fail on `stream=True`."""
    langgraphs = (type(h) for h in _handlers(config) if type(h).__module__.startswith("langgraph."))
    unwritten = BaseCallbackHandler.on_stream_event, AsyncCallbackHandler.on_stream_event
    return any(kind.on_stream_event not in unwritten for kind in langgraphs)


def _handlers(config: RunnableConfig) -> list[Any]:
    callbacks = config.get("callbacks")
    return callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks or []


def with_handlers(config: RunnableConfig, first: list[BaseCallbackHandler]) -> RunnableConfig:
    """A config in which these callbacks see each event before any other does."""
    if not isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        return {**config, "callbacks": [*first, *(callbacks or ())]}
    manager = callbacks.copy()
    manager.handlers = [*first, *manager.handlers]
    manager.inheritable_handlers = [*first, *manager.inheritable_handlers]
    return {**config, "callbacks": manager}
