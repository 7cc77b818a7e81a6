"""`run.model`."""

from collections.abc import Mapping
from typing import Any

from mullover.models.traits import Traits
from mullover.parsing.errors import FormatError
from mullover.runtime.model_calls import asking
from mullover.runtime.model_calls.calling import call_model, loaded
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Question, Request, T
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun


class ModelAccess:
    """Asks a `Question`."""

    def __init__(self, run: NodeRun) -> None:
        self._run = run

    async def ask(self, question: Question[T], tries: int = 3) -> T:
        """The reply, as the question reads it. Raises FormatError after `tries` replies."""
        with self._run.calls.one():
            name = self._run.calls.unique(question.role)
            return await asking.ask(self._run, question, tries, name)

    async def ask_each(
        self, questions: Mapping[str, Question[T]], tries: int = 2
    ) -> dict[str, T | FormatError | BudgetExceeded]:
        """Ask in parallel. Each name gets its value, or the error that took its place."""
        with self._run.calls.one():
            named = {self._run.calls.unique(name): each for name, each in questions.items()}
            results = await asking.ask_each(self._run, named, tries)
        return dict(zip(questions, results.values(), strict=True))

    async def send(self, question: Question[Any]) -> Reply:
        """One reply with its `text`, `reasoning` and tool `calls`. It is neither read nor saved."""
        with self._run.calls.one():
            return await call_model(self._run, Request.of(self._run, question))

    async def traits(self, model: ModelLike = None) -> Traits:
        """What is known of the model and its server, such as whether it `calls_tools`."""
        with self._run.calls.one():
            return (await loaded(self._run, self._run.options.model.unless(model)))[1]
