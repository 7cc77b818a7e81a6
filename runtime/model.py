"""A builder's model, loaded at first use."""

import threading
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from mullover.models.providers import corrected, load_model, split_spec
from mullover.models.traits import Traits

Loaded = tuple[BaseChatModel, Traits]


class Model:
    def __init__(self, model: "BaseChatModel | str | None", *, chosen_by_run: bool = True) -> None:
        self.loaded: dict[str | None, Loaded] = {}
        self._chosen_by_run = chosen_by_run
        self._lock = threading.Lock()
        self._spec = model if isinstance(model, str) else None
        if isinstance(model, str):
            split_spec(model)
        elif isinstance(model, Runnable):
            self.loaded[None] = corrected(model)
        elif model is not None:
            raise TypeError(f"A model is a chat model, a spec or None, not {type(model).__name__}.")

    @classmethod
    def of(cls, model: "ModelLike") -> "Model":
        return model if isinstance(model, Model) else cls(model)

    def unless(self, other: "ModelLike") -> "Model":
        """The model of a role that may have its own, which the `model` setting leaves alone."""
        if other is None:
            return self
        return other if isinstance(other, Model) else Model(other, chosen_by_run=False)

    def spec(self, settings: dict[str, Any]) -> str | None:
        return (self._chosen_by_run and settings["model"]) or self._spec

    def load(self, spec: str | None) -> Loaded:
        with self._lock:
            if spec not in self.loaded:
                self.loaded[spec] = corrected(load_model(spec))
            return self.loaded[spec]


ModelLike = BaseChatModel | Model | str | None
