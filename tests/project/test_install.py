"""What a user gets from a wheel or a git URL."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import mullover
from harness.endpoint import call

ROOT = Path(__file__).parents[2]
USERS_ENVIRONMENT = os.environ.copy()  # With the certificates for the package registry.


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not os.environ.get("CI"), reason="fetches packages; set CI=true to run it")
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout(source, tmp_path, serve):
    uv = partial(run, sys.executable, "-m", "uv", env=USERS_ENVIRONMENT)
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":  # By way of the sdist.
        uv("build", "--out-dir", tmp_path, ROOT)
        [target] = tmp_path.glob("*.whl")
    uv("venv", "--python", sys.executable, venv := tmp_path / "venv")
    uv("pip", "install", "--python", venv, "-c", ROOT / "constraints.txt", target)
    endpoint = serve(
        call("calculator", expression="6 * 7"), lambda request: f"It is {request.last}"
    )
    env = os.environ | {"MULLOVER_MODEL": "openai:m", "OPENAI_BASE_URL": endpoint.url}
    command = partial(run, venv / "bin" / "mullover", env=env, cwd=tmp_path)
    result = json.loads(command("run", "6 times 7?", "--tool", "calculator", "--json"))
    assert result["answer"] == "It is 42"
    if source == "wheel":  # No command may lean on a package that only an extra brings.
        (tmp_path / "tasks.csv").write_text("task,answer\n42,42\n")
        assert "1/1" in command("compare", "tasks.csv", "--pattern", "direct", "--html", "all.html")
        assert "It is 42" in command("resume", result["run_id"])
        assert result["run_id"] in command("runs")
        assert "calculator" in command("tools")
        command("show", result["run_id"])
        command("lessons")
        assert len(list(tmp_path.glob("*.html"))) == 2
    [packages] = venv.glob("lib/*/site-packages")
    folders = {path.name for path in (ROOT / "src/mullover").iterdir() if path.is_symlink()}
    assert not folders & {path.name for path in packages.iterdir()}
    assert folders <= {path.name for path in (packages / "mullover").iterdir()}


def test_importing_every_public_name_loads_no_extra():
    code = "import sys; from mullover import *; from mullover.tools import *; print(*sys.modules)"
    extras = {"xllamacpp", "huggingface_hub", "gguf", "fastmcp", "psycopg", "langgraph_api"}
    assert not extras & set(run(sys.executable, "-c", code).split())


def test_the_public_names():
    """Each is a promise, so none is added by accident."""
    names = """
        BudgetExceeded CompiledPattern Entry Environment Excerpts FormatError Input Learned
        Limits Memory ModelError Pattern Plan Problem Profile Question Result Run Settings State
        ToolCall ToolError ToolInfo Verdict as_tool auto cascade chain_of_thought compare
        create_app deliberate learn load_model match_judge plan_execute_reflect program react
        reflexion rubric_judge tree_of_thoughts tree_to_mermaid view vote with_profile
    """
    assert sorted(mullover.__all__) == names.split()
