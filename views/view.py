"""A run or a comparison as one HTML page, for a file or a notebook."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from langchain_core.messages import convert_to_messages

from mullover.evals.advice import dollars
from mullover.evals.report import Comparison
from mullover.parsing.text import as_text
from mullover.state.contract import no_usage
from mullover.state.costs import with_costs
from mullover.state.plan.items import items_of
from mullover.views import calls, labels, loops, steps, votes
from mullover.views.chart import draw_chart
from mullover.views.conversation import exchanges
from mullover.views.plan_layout import draw_plan, spans
from mullover.views.repairs import changes, last_marks
from mullover.views.stages import stages
from mullover.views.tree_layout import draw_tree


@dataclass(frozen=True)
class View:
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        (file := Path(path)).write_text(self.html, encoding="utf-8")
        return file

    def _repr_html_(self) -> str:
        # A frame keeps both style sheets apart. Without a base, its links would load the notebook.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<div style="height:640px;resize:vertical;overflow:hidden">'
            '<iframe title="mullover" sandbox style="width:100%;height:100%;border:0" '
            f'srcdoc="{html.escape(page)}"></iframe></div>'
        )


def view(subject: Mapping[str, Any] | Comparison) -> View:
    """Return an HTML page. A notebook displays it, and its `save` method writes it to a file.

    Args:
        subject: The result of a run, or the comparison that `compare` returned.
    """
    if isinstance(subject, Comparison):
        page = _templates().get_template("comparison.html").render(comparison=subject)
    elif isinstance(subject, Mapping) and "status" in subject:
        result = {"answer": "", "reason": "", "checked": False, "steps": [], **subject}
        result["usage"] = no_usage() | with_costs(subject.get("usage", {}))
        page = _templates().get_template("run.html").render(result=result, task=_task(subject))
    else:
        raise TypeError(f"view takes a run's result or a comparison, not {subject!r:.80}.")
    return View(page.encode(errors="replace").decode())


def _task(result: Mapping[str, Any]) -> str:
    if task := result.get("task"):
        return str(task)
    asked = [m for m in convert_to_messages(result.get("messages", ())) if m.type == "human"]
    return str(asked[-1].text) if asked else "A run"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("mullover.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        fitted=labels.fitted,
        duration=labels.duration,
        text=as_text,
        state=loops.state_of,
        confidence=labels.confidence,
        dollars=dollars,
        number="{:,.0f}".format,
        percent="{:.0%}".format,
        points=lambda share: f"{100 * share:+.0f}".replace("-", "−"),
        mean=lambda mean: f"{round(mean, 2):,g}",
        score="{:.2f}".format,
    )
    templates.globals.update(
        draw_chart=draw_chart,
        draw_plan=draw_plan,
        draw_tree=draw_tree,
        joins=loops.joins,
        rules=loops.rules,
        spans=spans,
        event=calls.event,
        exchanges=exchanges,
        texts=steps.texts,
        items_of=items_of,
        stages=stages,
        tally=loops.tally,
        few_items=loops.FEW_ITEMS,
        changes=changes,
        last_marks=last_marks,
        nested=steps.nested,
        notes=steps.notes,
        outer_votes=votes.outer_votes,
        vote_tally=votes.tally,
        rungs=votes.rungs,
        attempts=steps.attempts,
    )
    return templates
