"""What a reader raises for text that it cannot use."""

EMPTY = "it is empty"
CUT_OFF = "it was cut off by the token limit, so keep it shorter"


class FormatError(ValueError):
    """A reply that cannot be used. The message tells the model what was wrong."""


class TruncatedError(FormatError):
    def __init__(self) -> None:
        super().__init__("it is cut off before its end")


class LineError(ValueError):
    """A fault that the user can find and fix."""

    def __init__(self, line: int, cause: str, fix: str) -> None:
        super().__init__(f"line {line}: {cause}. {fix}.")
