"""`$s1`, `{s1}`, `{{s1}}` and the like: references to a step in another language's syntax."""

import re
from collections.abc import Container
from typing import Any

from mullover.parsing.errors import FormatError

_PATH = r"(\w[\w-]*+(?:\.\w++|\[(?:-?\d++|\*)\])*+)"
_NEAR = re.compile(
    r"\$++\{[^{}$]++\}"  # A true reference, or an escaped one.
    rf"|\$?\{{\{{ *+\$?{_PATH} *+\}}\}}|(?<![\\^_])\{{ *+\$?{_PATH} *+\}}|\$\({_PATH}\)"
    r"|(?<![\w$\\])\$(\w++(?:\.\w++|\[(?:-?\d++|\*)\])*+)(?!\$)"
    rf"|\A(?:<{_PATH}>|[#@]{_PATH})\Z"
)
_NUMBERED = re.compile(r"(?:s|step|e|t|task)[_-]?\d+", re.I)


def respelled(
    value: Any, own: str, ids: Container[str], needs: Container[str], strict: bool
) -> Any:
    """`value` of the step `own`, with `${s1}` wherever that is plainly meant.

    Other text that looks like a reference stays. If `strict`, which is for a model that can try
    again, it raises FormatError.
    """
    if isinstance(value, dict):
        return {key: respelled(item, own, ids, needs, strict) for key, item in value.items()}
    if isinstance(value, list):
        return [respelled(item, own, ids, needs, strict) for item in value]
    if not isinstance(value, str):
        return value
    variables = set(re.findall(r"\b(\w++)(?: ?=(?!=)| in\b(?= [\w(\[$]\S*+[:;]))", value))

    def spelled(match: re.Match[str]) -> str:
        path = next(filter(None, match.groups()), "")
        id_ = re.split(r"[.\[]", path)[0]
        whole = match[0] == value.strip()
        if id_ == own or id_ not in ids or (id_ in variables and id_ not in needs):
            return match[0]
        if id_.isdigit() and "{{" not in match[0] and not (id_ in needs and (whole or strict)):
            return match[0]  # A price, or a count in a pattern.
        numbered = _NUMBERED.fullmatch(id_)
        if (whole and (strict or numbered or id_ in needs)) or (numbered and not strict):
            return f"${{{path}}}"
        if strict:
            raise FormatError(
                f"step {own} has {match[0]}; write ${{{path}}} for that step's result, or, if it "
                f"is only text, give step {id_} another id"
            )
        return match[0]

    return _NEAR.sub(spelled, value)
