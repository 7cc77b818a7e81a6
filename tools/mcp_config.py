"""An MCP configuration, as Claude, Cursor, Cline, Gemini CLI and VS Code write it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dotenv import dotenv_values

Server = dict[str, Any]

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")
_VARIABLE = re.compile(r"\$(\$?)\{([^{}]*+)\}")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|)")
_SHORTEST_SECRET = 6  # A shorter value, such as 1 or true, is in any text by chance.

_SYNONYMS = {
    **dict.fromkeys(["httpUrl", "serverUrl", "baseUrl"], "url"),
    **dict.fromkeys(["excludeTools", "disabled_tools"], "disabledTools"),
    **dict.fromkeys(["includeTools", "allowedTools", "enabled_tools"], "enabledTools"),
}
_EITHER = {"type", "transport", "timeout", "disabledTools", "enabledTools", "tools"}
_EITHER |= {"include_tags", "exclude_tags", "disabled", "enabled", "isActive"}
_LABELS = {"name", "description", "icon", "version", "gallery"}
_HONOURED = {
    "command": _EITHER | {"command", "args", "env", "envFile", "cwd"},
    "url": _EITHER | {"url", "headers", "auth", "sse_read_timeout", "max_sse_event_size"},
}
_TYPES: dict[str, dict[str, str | None]] = {
    "command": {"stdio": "stdio", "local": "stdio"},
    "url": {"http": "http", "streamablehttp": "streamable-http", "sse": "sse", "remote": None},
}
_EXPANDED = ("command", "args", "env", "envFile", "cwd", "url", "headers", "auth")


def read_servers(config: str | Path | Mapping[str, Any], notes: list[str]) -> dict[str, Server]:
    """The enabled servers. What comes from the environment is checked, but left to `Expanded`."""
    source = "The MCP configuration" if isinstance(config, Mapping) else str(config)
    try:
        data = config if isinstance(config, Mapping) else _jsonc(Path(config).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"{source} cannot be read as JSON: {error}") from None
    data = data if isinstance(data, Mapping) else {}
    data = data["mcp"] if isinstance(data.get("mcp"), Mapping) else data  # VS Code's settings.
    groups = [data[key] for key in ("mcpServers", "servers") if data.get(key)]
    if len(groups) != 1 or not isinstance(groups[0], Mapping):
        raise ValueError(
            f'{source} must be an object with either "mcpServers" or "servers", which names a '
            "server."
        )
    known, servers = _known_values(config, data.get("inputs")), {}
    for name, given in groups[0].items():
        own: list[str] = []
        try:
            if not isinstance(given, Mapping):
                raise ValueError('needs a "command" or a "url"')
            if _is_on(given):
                servers[name] = server = _server(given, known, own)
                Expanded(server)
        except ValueError as error:
            raise ValueError(f"{source}: the server {name!r} {error}.") from None
        notes += [f"{source}: the server {name!r} {note}." for note in own]
    return servers


def _jsonc(data: bytes) -> Any:
    text = data.decode(json.detect_encoding(data))
    for ignored in (_COMMENT, _LAST_COMMA):  # Blanked, so that an error's line and column hold.
        text = ignored.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    return json.loads(text, object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found


def _known_values(config: object, inputs: object) -> dict[str, str]:
    """Of the variables that an editor fills in."""
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    folder = Path(config).absolute().parent if isinstance(config, str | Path) else Path.cwd()
    folder = folder.parent if folder.name in (".vscode", ".cursor", ".roo") else folder
    known |= {"workspaceFolder": str(folder), "workspaceFolderBasename": folder.name}
    for each in inputs if isinstance(inputs, list) else ():
        if isinstance(each, Mapping) and "default" in each:
            known[f"input:{each.get('id')}"] = str(each["default"])
    return known


def _is_on(given: Mapping[str, Any]) -> bool:
    usual = {"disabled": False, "enabled": True, "isActive": True}
    for key in usual:
        if given.get(key) not in (True, False, None):
            raise ValueError(f'needs true or false, without quotes, in "{key}"')
    return all(given.get(key) in (value, None) for key, value in usual.items())


def _server(given: Mapping[str, Any], known: dict[str, str], notes: list[str]) -> Server:
    pairs = [(_SYNONYMS.get(key, key), value) for key, value in given.items()]
    pairs = [("enabledTools" if k == "tools" and isinstance(v, list) else k, v) for k, v in pairs]
    server = _unique([pair for pair in pairs if pair[1] is not None])
    kinds = [key for key in _HONOURED if server.get(key)]
    if len(kinds) != 1:
        raise ValueError('needs a "command" or a "url"' + ", not both" * bool(kinds))
    honoured = _HONOURED[kind := kinds[0]]
    for key in [key for key in server if key not in honoured | _LABELS]:
        if not server.pop(key):
            continue
        if re.search("(?i)tool|sandbox", key):  # Without it, more might be allowed than is meant.
            raise ValueError(f'has "{key}", which mullover cannot honour: remove it')
        notes.append(f'has "{key}", which mullover ignores')
    _check_shapes(server)
    for key in server.keys() & {"type", "transport"}:
        if (written := re.sub("[-_]", "", str(server[key]).lower())) not in _TYPES[kind]:
            raise ValueError(f'has a "{kind}", which does not go with the {key} {server[key]!r}')
        server[key] = _TYPES[kind][written]
    if "timeout" in server:
        server["timeout"] = _milliseconds(server["timeout"], notes)
    text = repr([server.get(key) for key in _EXPANDED])
    used = {name: value for name, value in known.items() if f"${{{name}}}" in text}
    return server | {"variables": used} if used else server


def _check_shapes(server: Server) -> None:
    for key in server.keys() & {"command", "url", "cwd", "envFile"}:
        if not isinstance(server[key], str):
            raise ValueError(f'needs text in "{key}"')
    for key in server.keys() & {"args", "disabledTools", "enabledTools"}:
        if not (isinstance(server[key], list | tuple) and all(map(_is_scalar, server[key]))):
            raise ValueError(f'needs a list of texts in "{key}"')
    for key in server.keys() & {"env", "headers"}:
        if not (isinstance(server[key], Mapping) and all(map(_is_scalar, server[key].values()))):
            raise ValueError(f'needs an object of texts in "{key}"')


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _milliseconds(timeout: object, notes: list[str]) -> int:
    """Cline and Roo Code count seconds, up to 3,600. Other clients count milliseconds."""
    if not (found := _DURATION.fullmatch(str(timeout).strip())):
        raise ValueError('needs a "timeout" such as "30s" or "500ms"')
    number, unit = float(found[1]), found[2]
    if not unit and 0 < number <= 3600:
        fix = f'write "{number:g}s" or "{number:g}ms"'
        if number >= 1000 and number % 500:
            raise ValueError(f'has a "timeout" that may be seconds or milliseconds: {fix}')
        unit = "s" if number < 1000 else "ms"
        notes.append(f'has a "timeout" with no unit, which is read as {number:g} {unit}: {fix}')
    return round(number * 1000 if unit == "s" else number)


class Expanded:
    """A server with its variables filled in. Only a session holds one, so no run can save it."""

    def __init__(self, server: Server) -> None:
        self._known: dict[str, str] = server.get("variables", {})
        self._secrets: dict[str, str] = {}
        ours = ("variables", "disabledTools", "enabledTools")
        self.server = {
            key: self._filled(value) if key in _EXPANDED else value
            for key, value in server.items()
            if key not in ours
        }
        if path := self.server.pop("envFile", None):
            if not Path(path).is_file():
                raise ValueError(f'has an "envFile" that does not exist: {server["envFile"]}')
            saved = {k: v for k, v in dotenv_values(path, encoding="utf-8-sig").items() if v}
            self._secrets |= {value: name for name, value in saved.items()}
            self.server["env"] = saved | self.server.get("env", {})

    def masked(self, text: str) -> str:
        """`text`, with each variable's name in place of its value."""
        for value in sorted(self._secrets, key=len, reverse=True):
            if len(value) >= _SHORTEST_SECRET:
                for form in (value, repr(value)[1:-1], quote(value), quote(value, safe="")):
                    text = text.replace(form, f"${{{self._secrets[value]}}}")
        return text

    def _filled(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._filled(item) for item in value]
        if isinstance(value, int | float):
            return json.dumps(value)
        return _VARIABLE.sub(self._value, value) if isinstance(value, str) else value

    def _value(self, found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        written, has_default, default = found[2].partition(":-")
        name = written.removeprefix("env:")
        if written.startswith("input:"):
            name = "MULLOVER_" + re.sub(r"\W", "_", written).upper()
        elif written in self._known:
            return self._known[written]
        elif not name.isidentifier():
            raise ValueError(
                f"uses ${{{written}}}, which mullover cannot fill in: write its value, or start "
                "it with $$ to pass it on as it is"
            )
        if value := os.environ.get(name):
            self._secrets[value] = name
            return value
        if has_default or written in self._known or value is not None:
            return self._known.get(written, default)
        raise ValueError(f"uses ${{{written}}}, but the environment variable {name} is not set")
