"""Every package that the source imports is declared, and not just brought in by another."""

import ast
import re
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def canonical(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_every_import_is_declared():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    extras = settings["project"]["optional-dependencies"]
    optional = [each for name, listed in extras.items() if name != "dev" for each in listed]
    declared = set(map(canonical, settings["project"]["dependencies"] + optional))
    owners = {}  # By module and not by top package, since several distributions share `langgraph`.
    for distribution in distributions():
        name = canonical(distribution.name)
        for path in re.findall(r"^([\w/]+)\.py,", distribution.read_text("RECORD") or "", re.M):
            owners.setdefault(path.removesuffix("/__init__").replace("/", "."), set()).add(name)
    modules = {
        module
        for folder in settings["tool"]["hatch"]["build"]["only-include"]
        for file in (ROOT / folder).rglob("*.py")
        for module in imported(file)
        if module.split(".")[0] not in {*sys.stdlib_module_names, "mullover"}
        and "guest" not in file.parts  # That code runs in the sandbox, whose build has its imports.
    }
    assert "langgraph.graph" in modules
    sources = {
        module: owners.get(module) or {canonical(module.split(".")[0])} for module in modules
    }
    assert {module: names for module, names in sources.items() if not names & declared} == {}
