"""docs/api.md, from the docstrings. `python -m harness.api_reference` rewrites it."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from langgraph.graph.state import CompiledStateGraph

from mullover.graphs.shared import SEE_PATTERN

PAGE = Path(__file__).parents[1] / "docs/api.md"
MODULES = ("mullover", "mullover.tools", "mullover.testing")
HEAD = """# API reference

`python -m harness.api_reference` generates this page. A builder's `model` and `tools` are those of
[`Pattern`](#pattern), and `...` stands for its keywords from `middleware` on, with `once` and
`approve` if the builder takes tools or graphs. [Settings](settings.md) have their own page."""
SHARED = r"(once=\(\), approve=\(\), )?middleware=\(\), output_type=.*, store=None.*\)"
NO_CONSTRUCTOR = ("Input", "Limits", "Question", "Result", "Run", "Settings", "State")


def public(module: str) -> Iterator[tuple[str, Any]]:
    """Each public name of `module` with its object, and each class's public methods."""
    loaded = import_module(module)
    for name in sorted(loaded.__all__, key=str.casefold):
        yield name, (found := getattr(loaded, name))
        if inspect.isclass(found):
            for member in vars(found):
                method = getattr(found, member, None)
                if member[0] != "_" and (inspect.isfunction(method) or inspect.ismethod(method)):
                    yield f"{name}.{member}", method


def _is_error(found: Any) -> bool:
    return inspect.isclass(found) and issubclass(found, Exception)


def parameters(name: str, found: Any) -> list[inspect.Parameter]:
    if name in NO_CONSTRUCTOR or _is_error(found):
        return []
    given = inspect.signature(found).parameters.values()
    return [each.replace(annotation=each.empty) for each in given if each.name != "self"]


def entry(name: str, found: Any) -> str:
    shown = (
        ""
        if name in NO_CONSTRUCTOR or _is_error(found)
        else str(inspect.Signature(parameters(name, found)))
    )
    shown = re.sub(r"<class '[\w.]*?(\w+)'>", r"\1", shown)
    prefix = "class " if inspect.isclass(found) else "await " * inspect.iscoroutinefunction(found)
    text = _markdown(inspect.getdoc(found) or "")
    if "." in name:
        method = name.partition(".")[2]
        return f"**`{prefix}{method}{shown}`** {text}"
    if name != "Pattern":
        shown = re.sub(SHARED, "...)", shown)
    signature = f"`{prefix}{name}{shown}`\n\n" if shown else ""
    return f"### {name}\n\n{signature}{text.replace(SEE_PATTERN, '')}"


def is_langgraphs(name: str) -> bool:
    """Whether `name` only overrides a method that every LangGraph graph has."""
    owner, _, method = name.partition(".")
    return owner == "CompiledPattern" and hasattr(CompiledStateGraph, method)


def _markdown(docstring: str) -> str:
    """A docstring with its `Args:` section as a list."""
    text = re.sub(r"\n {8}", " ", docstring)
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.M)
    return re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.M)


def page() -> str:
    parts = [HEAD]
    for module in MODULES:
        parts.append(f"## {module}")
        parts += [entry(name, found) for name, found in public(module) if not is_langgraphs(name)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
