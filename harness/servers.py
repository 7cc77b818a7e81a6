"""Real servers on loopback, run from a folder outside the checkout."""

import json
import os
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from deploy.cluster import CONFIG, cluster
from deploy.processes import HOST, answers, free_port, running
from langgraph_sdk import get_sync_client

from harness import roles

OWN = Path(__file__).with_name("served.py")
TOKENS = {"ann": "ann-0123456789abcdef", "anna": "anna-0123456789abcdef"}


def environment(endpoint, **variables):
    """No real key, no tracing, no analytics and no version check."""
    kept = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH")
    return {name: os.environ[name] for name in kept if name in os.environ} | {
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
        "LANGSMITH_TRACING": "false",
        "PYTHON_DOTENV_DISABLED": "1",
        "OPENAI_BASE_URL": endpoint.url,
        "MULLOVER_MODEL": "openai:x",
        "MULLOVER_MODELS": "openai:listed",
        "MULLOVER_TOOLS": f"{OWN}:add,{OWN}:pay",
        "MULLOVER_APPROVE": "pay",
        "MULLOVER_TOKENS": ",".join(f"{name}:{token}" for name, token in TOKENS.items()),
        **roles.ENVIRONMENT,
        **variables,
    }


def copy_config(shipped, folder):
    """The shipped config in `folder`, without its .env, and with a user's own graph added."""
    config = json.loads(shipped.read_text().replace('"./', f'"{shipped.parent}/'))
    del config["env"]
    config["graphs"]["reviewed"] = f"{OWN}:reviewed"
    config["graphs"]["debate"] = f"{OWN.parents[1] / 'examples/debate.py'}:graph"
    (copy := folder / "langgraph.json").write_text(json.dumps(config | {"dependencies": ["."]}))
    return copy


@contextmanager
def dev_server(shipped, folder, env):
    copy_config(shipped, folder)
    url = f"http://{HOST}:{(port := free_port())}"
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload"]
    command += ["--host", HOST, "--port", port]
    ready = partial(answers, f"{url}/ok")
    with running(command, folder / "log", ready, cwd=folder, env=env):
        yield url


@contextmanager
def two_workers(env):
    with tempfile.TemporaryDirectory(prefix="mullover-cluster-") as name:
        (folder := Path(name)).chmod(0o711)  # Under root, PostgreSQL runs as another user.
        with cluster(folder, env, [free_port(), free_port()], copy_config(CONFIG, folder)) as pair:
            yield pair


def connect(url, user):
    return get_sync_client(
        url=url, api_key=None, headers={"Authorization": f"Bearer {TOKENS[user]}"}
    )
