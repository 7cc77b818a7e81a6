"""A user's own patterns."""

from langgraph.graph import END, START
from langgraph.types import interrupt
from pydantic import Field, SecretStr

from mullover import Pattern, Run, Settings, react


class Shop(Settings):
    shop: str
    count: int = Field(default=1, ge=1)
    tags: list[str] = Field(default_factory=list)
    token: SecretStr | None = None


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def of(node, *args, **options):
    pattern = Pattern(node.__name__, *args, **options)
    pattern.add_node("only", node)
    pattern.add_edge(START, "only")
    pattern.add_edge("only", END)
    return pattern.compile()


async def tell_settings(state, run: Run):
    return await run.finish(f"{run.settings.shop} {run.settings.count!r} {run.settings.tags}")


async def add_up(state, run: Run):
    await run.ask(run.task, role="clerk")
    return await run.finish(str(await run.call_tool("add", {"a": 20, "b": 22})))


async def ask_a_person(state, run: Run):
    return await run.finish(repr(interrupt("How many?")))


async def take_notes(state, run: Run):
    """Built-in kinds and names of data, meant otherwise."""
    run.note("plan", "My plan", steps=["first"])
    run.note("prune", "Roses", fate="grim", score="high", started=True, id=[1])
    run.note("attempt", "A try", number=7)
    run.note("review", "Fine", attempt=1, stars="<b>five</b>")
    return await run.finish("noted")


async def never_finish(state, run: Run):
    return {}


def adder(model, tools, approve=()):
    return of(add_up, model, tools, approve=approve)


def waiter(model, tools):
    async def wait(state, run: Run):
        await run.ask(run.task, role="clerk")
        return await run.finish(await run.call_tool("wait", {}))

    return of(wait, model, tools)


def choosy(model="openai:mine"):
    return react(model)


shop = of(tell_settings, settings=Shop(shop="corner", count=2))
guarded = of(add_up, "openai:mine", [add], approve=["add"])
asking, noting, endless = of(ask_a_person), of(take_notes), of(never_finish)
built_in = react("openai:mine", [add])
uncompiled = Pattern("uncompiled")
