"""What the two protocols' requests share. A parameter arrives, or is refused by its name."""

import json
from itertools import zip_longest
from typing import Annotated, Any, ClassVar, Literal, Self

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from mullover.parsing.text import whole_text
from mullover.server.errors import invalid, unsupported
from mullover.server.jobs import Job, Json

Count = Annotated[int, Field(ge=0, strict=True)]
Amount = Annotated[float, Field(ge=0, strict=True)]
# Any other scheme would name a file or a service on the model's machine.
ImageUrl = Annotated[str, Field(pattern="^(?i:https?://|data:)")]

_MAX_NESTING = 64


class Part(BaseModel):
    """Any object of a request. Null stands for a key that is left out."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    # Keys that are taken only with a value that asks for nothing.
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v not in (None, *cls.NEUTRAL.get(k, ()))}


class Echoed(Part):
    """Clients send a reply back with all its keys, and with some of their own."""

    model_config = ConfigDict(extra="ignore")


def _checked_schema(schema: Json) -> Json:
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema, format_checker=None)  # type: ignore[call-arg]
        todo = [root := DRAFT202012.create_resource(schema)]
        resolver = Registry().resolver_with_root(root)
        while todo:
            part = todo.pop()
            if isinstance(part.contents, dict) and "$ref" in part.contents:
                resolver.lookup(part.contents["$ref"])
            todo += part.subresources()
    except SchemaError as error:
        raise ValueError(f"this is no JSON schema: {error.message}") from error
    except Unresolvable as error:
        raise ValueError(f"the $ref {error.ref} is not within the schema") from error
    return schema


Schema = Annotated[Json, AfterValidator(_checked_schema)]


class Function(Part):
    name: str = Field(pattern=r"^[\w.-]{1,128}$")
    description: str = ""
    parameters: Schema | None = None
    output_schema: Schema | None = None
    strict: bool = False  # Arguments are always checked against `parameters`.


class AnswerSchema(Part):
    name: str = ""
    description: str = ""
    schema_: Schema = Field(default={"type": "object"}, alias="schema")
    strict: bool = False  # So is an answer.

    def described(self) -> Json:
        return self.schema_ | ({"description": self.description} if self.description else {})


class Parameters(Part):
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {
        "temperature": [1],
        "top_p": [1],
        "top_logprobs": [0],
        "service_tier": ["auto", "default"],
    }

    model: str
    stream: bool = False
    tool_choice: Literal["auto", "none"] = "auto"
    parallel_tool_calls: bool = True
    max_model_calls: Count | None = None
    max_tokens: Count | None = None  # Of output, as OpenAI's clients mean it.
    max_total_tokens: Count | None = None  # The setting max_tokens.
    max_seconds: Amount | None = None
    max_cost: Amount | None = None
    # These describe the request, and go to its trace.
    metadata: dict[str, Any] | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            given = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise invalid(None, f"The body is not JSON: {error}.", "invalid_json") from None
        _check_nesting(given)
        try:
            return cls.model_validate(whole_text(given))
        except ValidationError as error:
            # Of the readings of a union, the one that got furthest is the one that was meant.
            faults = error.errors()
            first = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
            fault = max(first, key=lambda fault: len(fault["loc"]))
        param = _path(fault["loc"], given, missing=fault["type"] == "missing")
        if fault["type"] == "extra_forbidden":
            raise unsupported(param, "a pattern cannot honour it, so leave it out")
        raise invalid(param or None, f"Invalid `{param or 'body'}`: {fault['msg']}.")

    def job_of(
        self,
        owner: str,
        messages: list[Json],
        functions: list[Function] | None,
        schema: Json | None,
        max_tokens: int | None,
    ) -> Job:
        budget = self.model_dump(include={"max_model_calls", "max_seconds", "max_cost"})
        limits = [limit for limit in (self.max_tokens, max_tokens) if limit is not None]
        budget["max_output_tokens"] = min(limits, default=None)
        budget["max_tokens"] = self.max_total_tokens
        functions = [] if self.tool_choice == "none" else functions
        if len({each.name for each in functions or ()}) < len(functions or ()):
            raise invalid("tools", "Two of `tools` have the same name.")
        keys = set(Function.model_fields) - {"strict"}
        about = {"metadata", "user", "safety_identifier", "prompt_cache_key"}
        return Job(
            self.model,
            owner,
            messages,
            None if functions is None else [each.model_dump(include=keys) for each in functions],
            schema,
            {name: limit for name, limit in budget.items() if limit is not None},
            self.parallel_tool_calls,
            metadata=self.model_dump(include=about, exclude_none=True),
        )


def message_of(role: str, parts: str | list[Json]) -> Json:
    """Only a user's message and a tool's result hold more than text."""
    role = "system" if role == "developer" else role
    if not isinstance(parts, str) and all(part["type"] == "text" for part in parts):
        parts = "\n".join(part["text"] for part in parts)
    if not (isinstance(parts, str) or role in ("user", "tool")):
        raise invalid("content", f"The `content` of a message of the role {role} must be text.")
    return {"role": role, "content": parts}


def call_of(id_: str, name: str, arguments: str) -> Json:
    try:
        args = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        args = None
    if not isinstance(args, dict):
        raise invalid("arguments", f"The `arguments` of the call {id_} must be a JSON object.")
    return {"id": id_, "name": name, "args": args}


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(_MAX_NESTING):
        holders = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        if not (level := [item for holder in holders for item in holder]):
            return
    raise invalid(None, f"The body is nested more than {_MAX_NESTING} deep.", "invalid_json")


def _path(location: tuple[int | str, ...], value: Any, *, missing: bool) -> str:
    """As in `messages[0].content`, without the names that pydantic gives a union's members."""
    path = ""
    for key, following in zip_longest(location, location[1:]):
        if isinstance(value, list) and isinstance(key, int):
            path, value = f"{path}[{key}]", value[key]
        elif not isinstance(value, dict) or key == following == value.get("type"):
            continue
        elif key in value or (missing and following is None):
            path, value = f"{path}.{key}", value.get(key)
    return path.lstrip(".")
