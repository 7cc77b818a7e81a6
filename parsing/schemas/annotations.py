"""A function's return annotation as a JSON schema."""

import typing
from types import UnionType
from typing import Any, NotRequired, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter


def annotation_schema(hint: Any) -> dict[str, Any] | None:
    """None for a type that says nothing, or that JSON Schema cannot describe."""
    try:
        return TypeAdapter(_readable(hint, ())).json_schema(mode="serialization") or None
    except (PydanticUserError, PydanticUndefinedAnnotation, NameError):
        return None


def _readable(hint: Any, within: tuple[Any, ...]) -> Any:
    """Before Python 3.12, pydantic reads only the TypedDict of typing_extensions."""
    if typing.is_typeddict(hint):
        if hint in within:
            return dict[str, Any]
        fields = {k: _readable(v, (*within, hint)) for k, v in get_type_hints(hint).items()}
        fields |= {key: NotRequired[fields[key]] for key in hint.__optional_keys__}
        make: Any = typing_extensions.TypedDict
        made = make(hint.__name__, fields)
        made.__pydantic_config__ = getattr(hint, "__pydantic_config__", {})
        return made
    args = tuple(_readable(arg, within) for arg in get_args(hint))
    if args == get_args(hint):
        return hint
    origin: Any = Union if get_origin(hint) is UnionType else get_origin(hint)
    return origin[args]
