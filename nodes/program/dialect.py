"""Ordinary Python, fitted to the sandbox."""

from collections.abc import Collection

PRELUDE = ""


def prepare(code: str, tool_names: Collection[str]) -> str:
    return code


def explain(error_text: str) -> str:
    return error_text
