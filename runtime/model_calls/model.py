"""A builder's model, loaded at first use."""

import threading

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from mullover.models.providers import corrected, load_model, split_spec
from mullover.models.traits import Traits, name_of

Loaded = tuple[BaseChatModel, Traits]

_OTHERS_KEPT = 32


class Model:
    def __init__(self, model: "BaseChatModel | str | None", *, chosen_by_run: bool = True) -> None:
        self.loaded: dict[str | None, Loaded] = {}
        self._given, self._chosen_by_run = model, chosen_by_run
        self.is_default = model is None
        self._others: dict[object, Model] = {}
        self._lock = threading.Lock()
        self._spec = model if isinstance(model, str) else None
        self.name = self._spec or name_of(model)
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
        """The model of a role that may have its own, which the `model` setting leaves alone.

        It is kept, with its connections and what has been learned of its server.
        """
        if other is None or isinstance(other, Model):
            return other or self
        if not (found := self._others.get(key := other if isinstance(other, str) else id(other))):
            if len(self._others) >= _OTHERS_KEPT:
                self._others = {}
            found = self._others.setdefault(key, Model(other, chosen_by_run=False))
        return found

    def spec(self, chosen: str | None) -> str | None:
        return (self._chosen_by_run and chosen) or self._spec

    def load(self, spec: str | None) -> Loaded:
        with self._lock:
            if spec not in self.loaded:
                self.loaded[spec] = corrected(load_model(spec))
            return self.loaded[spec]


ModelLike = BaseChatModel | Model | str | None
