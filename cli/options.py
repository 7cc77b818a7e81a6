"""Options that several commands share, and what they resolve to."""

import functools
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from mullover.evals.setting_values import read_pairs
from mullover.state.settings import DEFAULTS, Settings, chosen

ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="SPEC",
        help="PROVIDER:NAME. Default: MULLOVER_MODEL, a provider with a key, the embedded model.",
    ),
]
ToolOption = Annotated[
    list[str] | None,
    typer.Option("--tool", metavar="NAME", help="A ready tool or module:function. Repeatable."),
]
McpOption = Annotated[
    str | None, typer.Option("--mcp", metavar="FILE", help="A JSON file with mcpServers.")
]
ReadOnlyOption = Annotated[
    list[str] | None,
    typer.Option("--read-only", metavar="NAME", help="This tool changes nothing. Repeatable."),
]
IdempotentOption = Annotated[
    list[str] | None,
    typer.Option("--idempotent", metavar="NAME", help="This tool is safe to repeat. Repeatable."),
]
WorkspaceOption = Annotated[
    str | None, typer.Option("--workspace", metavar="DIR", help="Tools for this folder's files.")
]
SqliteOption = Annotated[
    str | None, typer.Option("--sqlite", metavar="FILE", help="SQL on this database or CSV file.")
]
WriteOption = Annotated[
    bool, typer.Option("--write", help="Let the model change the --workspace and --sqlite.")
]
JudgeOption = Annotated[
    str | None,
    typer.Option("--judge", metavar="MODULE:FUNCTION", help="A function of a task and an answer."),
]
ProblemOption = Annotated[
    str | None,
    typer.Option("--problem", metavar="NAME", help="game24, time-travel or module:name."),
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database", metavar="URL", help="PostgreSQL in place of SQLite (or MULLOVER_DATABASE)."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting of your own pattern. Repeatable."),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")
]

# `--model` is the builder's model; the setting of that name is for servers.
_SETTINGS = [name for name in Settings.model_fields if name != "model"]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` an option for each setting, in place of its keyword `settings`, a dict."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        values = {name: given.pop(name) for name in _SETTINGS}
        values["prompts"] = _prompts(values["prompts"] or ()) or None
        values["prices"] = _prices(values["prices"] or ()) or None
        settings, own = chosen(_read_settings(values)), read_pairs(given.pop("set") or ())
        if twice := sorted(settings.keys() & own.keys()):
            raise ValueError(f"Give either {flag(twice[0])} or --set {twice[0]}, not both.")
        command(**given, settings=settings | own)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    parameters = [*own, _keyword("set", SetOption), *map(_parameter, _SETTINGS)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def _read_settings(values: Mapping[str, Any]) -> Settings:
    """Numbers may be text. A fault is a ValueError that names the option."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        faults = (f"{flag(str(fault['loc'][0]))}: {fault['msg']}." for fault in error.errors())
        raise ValueError(" ".join(faults)) from None


def resolve(
    tools: Iterable[str] | None = None,
    mcp: str | None = None,
    judge: str | None = None,
    problem: str | None = None,
    read_only: Iterable[str] | None = None,
    idempotent: Iterable[str] | None = None,
    workspace: str | None = None,
    sqlite: str | None = None,
    write: bool = False,
) -> dict[str, Any]:
    """The builders' keywords that the options of these names stand for."""
    from mullover.tools.catalog import load_environments, load_object, load_problem, load_tools

    loaded = load_tools(tools or (), mcp, read_only or (), idempotent or ())
    options: dict[str, Any] = {"tools": [*load_environments(workspace, sqlite, write), *loaded]}
    if judge:
        options["judge"] = load_object(judge)
        if not callable(options["judge"]):
            raise ValueError(f"The judge {judge!r} is not a function.")
    if problem:
        options["problem"] = load_problem(problem)
    return options


def _parameter(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    metavar = {"prompts": "ROLE=TEXT", "prices": "MODEL=IN,OUT[,CACHED]"}.get(name)
    kind = list[str] | None if metavar else field.annotation
    default = "" if DEFAULTS[name] in (None, "", {}) else f" Default: {DEFAULTS[name]}."
    option = typer.Option(flag(name), metavar=metavar, help=f"{field.description}{default}")
    return _keyword(name, Annotated[kind, option])


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _prices(given: Iterable[str]) -> dict[str, Any]:
    prices: dict[str, Any] = {}
    for text in given:
        name, _, numbers = text.rpartition("=")
        try:
            if text.lstrip().startswith("{"):
                prices |= json.loads(text)
                continue
            rates = [float(number) for number in numbers.split(",")]
            keys = ("input", "output", "cached")[: max(len(rates), 2)]
            prices[name] = dict(zip(keys, rates, strict=True))
        except ValueError:
            name = ""
        if not name:
            raise ValueError(
                "--prices takes MODEL=IN,OUT or MODEL=IN,OUT,CACHED, in US dollars for a million "
                "tokens, once for each model; or the setting as JSON."
            )
    return prices


def _prompts(pairs: Iterable[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(equals for _, equals, _ in split):
        raise ValueError("--prompts takes ROLE=TEXT, once for each role.")
    return {role: text for role, _, text in split}


LimitOption = Annotated[int | None, typer.Option(min=1, help="Use only the first tasks.")]
WorkersOption = Annotated[int, typer.Option(min=1, help="How many runs go in parallel.")]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Discard these runs' saved results.")]
RevisionOption = Annotated[
    str | None,
    typer.Option(help="Your code's version. Your own patterns' results are saved under it."),
]
TemplateOption = Annotated[
    str | None,
    typer.Option(help='Build each task from columns, as in "{Body} {Question}".'),
]
EncodingOption = Annotated[
    str | None, typer.Option(help="The file's encoding, such as cp1250. Default: detected.")
]
SetupOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:NAME",
        help="A function of a task's row, which returns tools or an Environment for one run.",
    ),
]
LearnedOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Show the examples that `mullover learn` saved.")
]
