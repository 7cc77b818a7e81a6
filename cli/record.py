"""What is saved of a run besides its checkpoints: enough to build its graph again."""

import os
import secrets
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from mullover.cli.environment import load_env
from mullover.cli.options import flag, resolve
from mullover.graphs.catalog import BUILDERS, build, takes
from mullover.models.providers import PROVIDERS, load_model, split_spec
from mullover.runtime.pattern import Graph


class Recipe(BaseModel):
    """The options that shape a graph. They name things and hold no content, so no key either."""

    tool: list[str] = []
    mcp: str | None = None
    judge: str | None = None
    problem: str | None = None
    approve: list[str] = []
    once: list[str] = []
    review_plan: bool = False
    protocol: str | None = None
    refine: bool = False

    def check(self, pattern: str) -> None:
        takes(pattern, "model")  # Refuses an unknown pattern.
        for name in self.model_dump(exclude_defaults=True):
            keyword = "tools" if name in ("tool", "mcp") else name
            if not takes(pattern, keyword):
                others = ", ".join(other for other in BUILDERS if takes(other, keyword))
                raise ValueError(
                    f"The pattern {pattern} takes no {flag(name)}; these do: {others}."
                )

    def extended(self, more: "Recipe") -> "Recipe":
        """Lists add up, so that a follow-up never drops a tool's `approve` by naming another."""
        own, changes = self.model_dump(), more.model_dump(exclude_defaults=True)
        for name, value in changes.items():
            own[name] = list(dict.fromkeys(own[name] + value)) if isinstance(value, list) else value
        return Recipe(**own)

    def keywords(self) -> dict[str, Any]:
        named = {"tool", "mcp", "judge", "problem"}
        as_given = self.model_dump(exclude_defaults=True, exclude=named)
        return as_given | resolve(self.tool, self.mcp, self.judge, self.problem)


class Record(BaseModel):
    id: str = Field(default_factory=lambda: secrets.token_hex(4))  # Its thread's id too.
    started: float = Field(default_factory=time.time)
    task: str
    pattern: str
    model: str
    url_variable: str | None = None  # The variable that said where the model is served.
    folder: str  # Where the command was given: paths and modules are relative to it.
    recipe: Recipe = Recipe()
    settings: dict[str, Any] = {}
    status: str = "running"  # Or "paused", or how it ended.
    asked: list[str] = []  # The ids of the requests of its last pause.
    after: str | None = None  # For a follow-up, the thread's last checkpoint before it.

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "paused")

    def enter_folder(self) -> None:
        """Go where the run was started, unless that is gone or on another machine."""
        if Path(self.folder).is_dir():
            os.chdir(self.folder)
            load_env()

    def graph(self, **storage: Any) -> Graph:
        """Loads the model now, so that its notice and progress bars precede the live display."""
        if self.url_variable and not os.environ.get(self.url_variable):
            raise ValueError(f"This run's model is served at {self.url_variable}: set that again.")
        self.recipe.check(self.pattern)
        keywords = self.recipe.keywords()
        problem = keywords.get("problem")
        unused = problem and problem.propose and problem.score
        model = self.model if unused else load_model(self.model)
        return build(self.pattern, model, **keywords, **storage)


def url_variable(spec: str) -> str | None:
    provider = PROVIDERS.get(split_spec(spec)[0])
    name = provider and f"{provider.prefix}_BASE_URL"
    return name if name and os.environ.get(name) else None
