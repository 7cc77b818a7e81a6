"""`mullover serve`."""

import gc
import inspect
import os
import secrets
import signal
import socket
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mullover.cli import options
from mullover.cli.process import no_child_left
from mullover.cli.run import run
from mullover.cli.terminal import tell

if TYPE_CHECKING:
    from mullover.cli.saved_run import SavedRun

_GRACE = 5  # Seconds in which runs may still end after SIGTERM.
_GUARDS = ("approve", "once")


def _with_options_of_run(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` those that shape a graph, in place of its `**` parameter."""
    *own, _ = inspect.signature(command).parameters.values()
    skipped = {"task", "stdin", "follow", "as_json", *(parameter.name for parameter in own)}
    of_run = inspect.signature(inspect.unwrap(run)).parameters.values()
    more = [p.replace(kind=p.KEYWORD_ONLY) for p in of_run if p.name not in skipped]
    command.__signature__ = inspect.Signature([*own, *more])  # type: ignore[attr-defined]
    return options.with_settings(command)


@_with_options_of_run
def serve(
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]SPEC",
            help="A pattern, as for `run`. Clients name its label as the model. Repeatable. "
            "Default: react.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    max_runs: Annotated[int, typer.Option(min=1, help="Runs under way at once.")] = 256,
    max_request_bytes: Annotated[int, typer.Option(min=1, help="A request's size.")] = 20_000_000,
    expire_seconds: Annotated[
        float, typer.Option(help="How long a paused run and a stored response are kept.")
    ] = 86_400,
    model: options.ModelOption = None,
    database: options.DatabaseOption = None,
    *,
    settings: dict[str, Any],
    **given: Any,
) -> None:
    """Serve patterns to OpenAI and MCP clients. Each option goes to the patterns that take it."""
    if not all(map(find_spec, ("starlette", "uvicorn", "mcp"))):
        raise ValueError('This needs the extra `serve` (in a checkout: pip install ".[serve]").')
    import uvicorn

    from mullover.cli.saved_run import GraphOptions
    from mullover.server.access import read_tokens
    from mullover.server.app import create_app

    if "namespace" in settings:
        raise ValueError("A server takes no --namespace: each token has lessons of its own.")
    listed = os.environ.get("MULLOVER_TOKENS")
    tokens = read_tokens(listed) if listed else {"default": secrets.token_urlsafe(24)}
    given = {name: value for name, value in given.items() if value}
    runs = _runs(pattern or ["react"], given, model, settings)
    loaded = GraphOptions(**given).keywords()  # Once, so that the patterns share their tools.
    graphs = {
        label: each.graph({k: v for k, v in loaded.items() if _is_kept(k, each)})
        for label, each in runs.items()
    }
    app = create_app(
        graphs,
        tokens=tokens,
        settings={label: each.context() for label, each in runs.items()},
        database=database,
        max_runs=max_runs,
        max_request_bytes=max_request_bytes,
        expire_seconds=expire_seconds,
    )
    config = uvicorn.Config(
        app, ws="none", lifespan="on", log_level="warning", timeout_graceful_shutdown=_GRACE
    )
    family, address = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family) as listening, no_child_left():
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again at its end.
            signal.signal(number, server.handle_exit)
        tell(f"Serving {', '.join(graphs)} at http://{address}:{listening.getsockname()[1]}/v1")
        if not listed:
            tell(f"Token: {tokens['default']}")
        gc.freeze()  # Under load, a fifth of the time would go on scanning what was imported.
        server.run([listening])
    if not (server.started or server.should_exit):
        raise typer.Exit(1)


def _is_kept(keyword: str, run: "SavedRun") -> bool:
    return keyword not in _GUARDS or bool(getattr(run.options, keyword))


def _runs(
    specs: list[str], given: dict[str, Any], model: str | None, settings: dict[str, Any]
) -> dict[str, "SavedRun"]:
    """By label, what `mullover run` would start."""
    from mullover.cli.saved_run import GraphOptions, SavedRun
    from mullover.evals.combinations import builder_of
    from mullover.evals.specs import read_labelled

    runs: dict[str, SavedRun] = {}
    refusals: dict[str, list[ValueError]] = {name: [] for name in given}
    for spec in specs:
        label, part = read_labelled(spec)
        builder, taken = builder_of(part), {}
        for name, value in given.items():
            try:
                GraphOptions(**{name: value}).check(builder)
                if name in _GUARDS and builder.built_in and not builder.takes("tools"):
                    raise ValueError(f"The pattern {builder.name} has no tools to {name}.")
                taken[name] = value
            except ValueError as refusal:
                if name in _GUARDS and not builder.built_in:  # It may have that very tool.
                    raise
                refusals[name].append(refusal)
        each = SavedRun(
            task="",
            pattern=spec.partition(label)[2].partition("=")[2].strip() if label else spec,
            folder=str(Path.cwd()),
            options=GraphOptions(**taken),
            settings=dict(settings),
        )
        each.take_spec(model)
        if runs.setdefault(label := label or spec.strip(), each) is not each:
            raise ValueError(f"Two patterns are labelled {label!r}: use LABEL=SPEC.")
    for refused in refusals.values():
        if len(refused) == len(specs):
            raise refused[0]
    return runs
