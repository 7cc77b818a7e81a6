"""Reading a reply as an instance of a user's type."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mullover.parsing.lenient_json import FormatError, find_object

Typed = TypeVar("Typed", bound=BaseModel)


def read_typed(kind: type[Typed], text: str) -> Typed:
    try:
        return kind.model_validate_json(json.dumps(find_object(text)))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise FormatError("; ".join(faults).lstrip(": ")) from error
