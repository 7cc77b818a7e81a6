"""The settings in force for one graph: its run's, its own and its enclosing graphs'."""

import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, cast

from pydantic import TypeAdapter, create_model
from pydantic_core import to_jsonable_python

from mullover.state.settings import BUDGETS, DEFAULTS, Limits, ResolvedSettings, Settings, chosen

_UNSAVED = "(unsaved)"
_MOST_SAMPLES = 40  # The default of `samples` where `confidence` makes it a ceiling.
_SECRET = re.compile(r"api_?key|token$|secret|password|credential", re.I)
_SERVER_KEY = re.compile(
    r"(thread|run|assistant|graph|user|cron)_id|checkpoint(_id|_ns|_map)?|thread_ts"
    r"|user_display_name|(langgraph_|__|x-).*"
)


class RunSettings:
    def __init__(
        self,
        schema: type[Settings],
        built_with: Settings | None,
        context: object,
        saved: Mapping[str, Any],
        outer: "RunSettings | None",
        defaults: Mapping[str, Any],
        *,
        is_sample: bool = False,
    ) -> None:
        kinds = [schema, *([type(context)] if isinstance(context, Settings) else [])]
        self.schema: type[Settings] = _joined(*kinds, *([outer.schema] if outer else []))
        own = _class_defaults(schema) | chosen(built_with)
        caps = _caps(own) if isinstance(built_with, Limits) or issubclass(schema, Limits) else {}
        own = {name: own[name] for name in own if name in BUDGETS or name not in caps}
        given = _restored(self.schema, saved, chosen(context))
        self.to_save = saveable(self.schema, given)
        of_run, of_graphs = (outer._of_run, outer._of_graphs) if outer else ({}, {})
        self.in_vote: bool = is_sample or bool(outer and outer.in_vote)
        self._of_run: dict[str, Any] = _passed_down(of_run, is_sample) | given
        self._of_graphs: dict[str, Any] = _passed_down(of_graphs, is_sample) | own
        self._caps: dict[str, Any] = caps | (outer._caps if outer else {})
        of_classes = _passed_down(_class_defaults(self.schema), self.in_vote)
        values = of_classes | self._of_graphs | self._of_run
        ceiling = {} if values.get("confidence") is None else {"samples": _MOST_SAMPLES}
        self._prices: dict[str, Any] = (outer._prices if outer else {}) | own.get("prices", {})
        values = _capped({**DEFAULTS, **defaults, **ceiling, **values}, self._caps)
        values["prices"] = self._prices_in_force()
        _check(self.schema, values)
        self.values = cast(ResolvedSettings, self.schema.model_construct(**values))
        # A nested graph enforces only its own budgets: each enclosing graph has its own count.
        enforced = _capped(own | given, caps) if outer else values
        self.budgets = {name: enforced.get(name) for name in BUDGETS}

    def _prices_in_force(self) -> dict[str, Any]:
        """Model by model, the run's before the graphs'. A lower price would lift a limit."""
        prices: dict[str, Any] = self._prices | self._of_run.get("prices", {})
        if "max_cost" in self._caps and prices != self._prices:
            raise ValueError(
                "A run cannot set `prices`, because this graph's Limits have a max_cost. "
                "Give the prices in the Limits."
            )
        return prices


def _passed_down(values: dict[str, Any], into_vote: bool) -> dict[str, Any]:
    """A vote's own settings do not reach the graphs in it."""
    return {k: v for k, v in values.items() if not (into_vote and k in ("samples", "confidence"))}


@cache
def has_own_fields(schema: type[Settings]) -> bool:
    return len(schema.model_fields) > len(DEFAULTS)


def without_server_keys(
    schema: type[Settings], context: Any, configurable: Mapping[str, Any]
) -> Any:
    """Aegra copies `configurable` into an empty context, with the keys that are the server's."""
    if not isinstance(context, dict):
        return context
    copied = (context.keys() & configurable.keys()) - schema.model_fields.keys()
    return {k: v for k, v in context.items() if not (k in copied and _SERVER_KEY.fullmatch(k))}


def read_context(
    schema: type[Settings], built_with: Settings | None, context: Any, *, partial: bool
) -> Any:
    """A run's `context`, which as a dict may leave out the fields that the builder was given.
    If `partial`, any may be left out: a resumed or nested run has them from elsewhere."""
    if not isinstance(context, dict) or not has_own_fields(schema):
        return context
    valid = (_all_optional(schema) if partial else schema).model_validate(
        chosen(built_with) | context
    )
    return schema.model_construct(set(context), **dict(valid))


@cache
def _all_optional(schema: type[Settings]) -> type[Settings]:
    fields: dict[str, Any] = {
        name: (Annotated[field.annotation, field], None)
        for name, field in schema.model_fields.items()
        if field.is_required()
    }
    return create_model(schema.__name__, __base__=schema, **fields)


@cache
def _joined(*kinds: type[Settings]) -> type[Settings]:
    """A class with the fields of all."""
    own = [
        k for k in dict.fromkeys(kinds) if not any(o is not k and issubclass(o, k) for o in kinds)
    ]
    return own[0] if len(own) == 1 else type(own[0].__name__, tuple(own), {})


@cache
def _class_defaults(schema: type[Settings]) -> dict[str, Any]:
    """The defaults that a subclass has given to the shared fields."""
    fields = ((name, schema.model_fields[name]) for name in DEFAULTS)
    return {name: f.default for name, f in fields if f.default is not None and not f.is_required()}


def _caps(values: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers that `Limits` bounds. A mark such as pass_score is not one of them."""
    return {
        name: value
        for name, value in values.items()
        if name in DEFAULTS
        and isinstance(value, int | float)
        and not name.endswith(("_score", "confidence"))
    }


def _capped(values: dict[str, Any], caps: Mapping[str, Any]) -> dict[str, Any]:
    return values | {name: min(values[name], cap) for name, cap in caps.items() if name in values}


def _check(schema: type[Settings], values: Mapping[str, Any]) -> None:
    if missing := [
        n for n, f in schema.model_fields.items() if n not in values and f.is_required()
    ]:
        raise ValueError(f"{schema.__name__} needs {', '.join(missing)}: give it in `context`.")
    if spec := values["model"]:
        listed = os.environ.get("MULLOVER_MODELS", "").replace(",", " ").split()
        if spec not in listed:
            raise ValueError(f"The model setting must be one of MULLOVER_MODELS: {listed}.")


@cache
def _adapter(schema: type[Settings], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(cast(Any, schema.model_fields[name].annotation))


def saveable(schema: type[Settings], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` as JSON. Of secrets and live objects, only the names are saved."""
    saved: dict[str, Any] = {}
    for name, value in given.items():
        if name in DEFAULTS or name not in schema.model_fields:
            saved[name] = value
        elif not (schema.model_fields[name].exclude or _SECRET.search(name)) and _survives(
            schema, name, value
        ):
            saved[name] = to_jsonable_python(value)
        else:
            saved.setdefault(_UNSAVED, []).append(name)
    return saved


def _survives(schema: type[Settings], name: str, value: Any) -> bool:
    try:
        return bool(_adapter(schema, name).validate_python(to_jsonable_python(value)) == value)
    except (ValueError, TypeError, RuntimeError):  # As pydantic refuses a type or a value.
        return False


def _restored(
    schema: type[Settings], saved: Mapping[str, Any], given: dict[str, Any]
) -> dict[str, Any]:
    if missing := [name for name in saved.get(_UNSAVED, ()) if name not in given]:
        raise ValueError(
            f"The run was given {', '.join(missing)}, which is a secret or not JSON, and so was "
            "not saved: give it again in `context` to resume."
        )
    own = schema.model_fields.keys() - DEFAULTS.keys()
    return {
        name: _adapter(schema, name).validate_python(value) if name in own else value
        for name, value in saved.items()
        if name != _UNSAVED
    } | given
