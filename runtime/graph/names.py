"""Names in `once`, `approve` and `prompts` that name nothing. A misspelt `approve` would let
the tool run unasked."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from mullover.runtime.graph.options import Options
from mullover.state.contract import Usage
from mullover.state.roles import ROLES
from mullover.tools.pauses import PauseError


def check_tools(options: Options, found: Iterable[str] = (), *, connected: bool = False) -> None:
    """Raise if a controlled name is no tool's, as far as can be told with the tools `found`."""
    if not connected and any(each.toolbox.sources for each in options.family if each):
        return
    known = {*found, *options.visible_tools}
    unknown = options.controlled - known
    if options.opaque:  # There may be more tools, so only a near miss is surely wrong.
        unknown = frozenset(name for name in unknown if _near(name, known - options.controlled))
    if unknown:
        names = sorted(unknown)
        raise PauseError(f"`once` or `approve` names {names}; the tools are {sorted(known)}.")


def unseen_tools(options: Options, seen: Iterable[str]) -> list[str]:
    """The names that `check_tools` had to let pass, and that no tool has had since."""
    if not (options.controlled and options.opaque):
        return []
    return sorted(options.controlled.difference(options.visible_tools, seen))


def check_roles(options: Options, prompts: Iterable[str]) -> None:
    """Raise for a near miss of a built-in role. Another name may be another pattern's role."""
    known = ROLES.union(*(each.roles or () for each in options.family if each))
    for role in prompts:
        if role not in known and not options.opaque and (meant := _near(role, known)):
            raise ValueError(f"`prompts` names {role!r}, which is no role: did you mean {meant!r}?")


def unused_roles(prompts: Collection[str], usage: Usage) -> list[str]:
    used = {part.rpartition(" / ")[2] for part in usage["parts"]}
    return [role for role in prompts if role not in ROLES and role not in used]


def _near(name: str, known: Iterable[str]) -> str | None:
    folded = {each.casefold(): each for each in known}
    name = name.strip().casefold()
    same_letters = [each for each in folded if sorted(each) == sorted(name)]
    close = same_letters or get_close_matches(name, folded, 1, 0.8)
    return folded[close[0]] if close else None
