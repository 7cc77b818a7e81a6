"""Checking a plan's references against the types of its results, before anything runs."""

from collections.abc import Container, Iterator, Mapping
from functools import cache
from typing import Any

from mullover.parsing.references import ITEM, paths_in
from mullover.parsing.schemas.json_types import Schema, element_of, field_of, is_text, schema_of
from mullover.parsing.schemas.type_text import type_text
from mullover.parsing.text import clip
from mullover.state.plan.steps import Plan, PlanStep

Schemas = dict[str, Schema]  # By tool.
_Type = tuple[Schema, Schema]  # A schema, and the one that holds its definitions.
_UNKNOWN: _Type = {}, {}
_FAULTS = 10


class _MismatchError(Exception):
    pass


def type_faults(
    plan: Plan, ids: Container[str], declared: Schemas, results: Mapping[str, Any]
) -> list[str]:
    """The first references of the steps `ids` that cannot exist. `results` are those in hand."""

    @cache
    def type_of(id_: str, conditional: bool) -> _Type:
        if id_ in results:  # A condition may be there to test for the very field.
            return _UNKNOWN if conditional else (schema_of(results[id_]), {})
        step = plan.steps[id_]
        root = declared.get(step.tool or "", {})
        return {"type": "array", "items": root} if step.for_each else root, root

    def faults(step: PlanStep) -> Iterator[str]:
        item, conditional = _UNKNOWN, bool(step.when)
        for text, id_, path in paths_in(step.for_each, plan.steps):
            try:
                schema, root = _followed(type_of(id_, conditional), path)
                item = _element(schema, root), root
            except _MismatchError as fault:
                yield f"step {step.id} cannot run for each of {text}: {fault}"
        for text, id_, path in paths_in([step.description, step.args, step.when], plan.steps):
            try:
                if path:
                    _followed(
                        item if id_ == ITEM and step.for_each else type_of(id_, conditional), path
                    )
            except _MismatchError as fault:
                yield f"step {step.id} refers to {text}, but {fault}"

    found: dict[str, None] = {}
    for step in plan.steps.values():
        if step.id in ids and len(found) < _FAULTS:
            found |= dict.fromkeys(faults(step))
    return list(found)[:_FAULTS]


def _followed(start: _Type, path: list[str]) -> _Type:
    (schema, root), many = start, False
    declared = bool(root)  # And not found in a result, where references read JSON in any text.
    for depth, key in enumerate(path):
        field = field_of(schema, key, root)
        if depth and declared and is_text(schema, root):  # Only a whole result may be JSON text.
            field = None
        if key == "*" and not field:
            schema, many = _element(schema, root), True
        elif field is None:
            raise _MismatchError(f"there is no {key!r} in {_shown(schema, root)}")
        else:
            schema = field
    return {"type": "array", "items": schema} if many else schema, root


def _element(schema: Schema, root: Schema) -> Schema:
    if (element := element_of(schema, root)) is None:
        raise _MismatchError(f"{_shown(schema, root)} is not a list")
    return element


def _shown(schema: Schema, root: Schema) -> str:
    return clip(type_text(schema, root), 1000)
