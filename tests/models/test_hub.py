"""Fetching a GGUF repository, with the real hub client against a hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mullover import ModelError
from mullover.models.hub import _best_file

pytest.importorskip("xllamacpp")

FILES = ["README.md", "m-f16.gguf", "m-Q4_K_M.gguf", "m-q8_0.gguf", "mmproj-q4_k_m.gguf"]


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own name."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        listing = [{"type": "file", "path": name, "size": len(name), "oid": "0"} for name in FILES]
        text = json.dumps(listing) if "/tree/" in self.path else self.path.rpartition("/")[2]
        self.send_response(200 if "owner/m" in self.path else 404)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("ETag", hashlib.sha1(text.encode()).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return text

    def do_GET(self):
        self.wfile.write(self.do_HEAD().encode())


@contextmanager
def running_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{hub.server_port}"
        hub.shutdown()


def run(name, url, folder, **variables):
    """In a process of its own, since the client reads its variables when it is imported."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
    env |= {"HF_ENDPOINT": url, "HF_HOME": str(folder / "hub"), "MULLOVER_CACHE": str(folder)}
    command = sys.executable, "-m", "mullover.cli", "run", "Hi", "--model", f"local:{name}"
    done = subprocess.run(command, env=env | variables, cwd=folder, capture_output=True, text=True)
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("name", "fetched"), [("owner/m", "m-Q4_K_M.gguf"), ("owner/m:m-f16.gguf", "m-f16.gguf")]
)
def test_the_right_file_is_fetched_and_checked(name, fetched, tmp_path):
    with running_hub() as url:
        assert "is not a GGUF file" in run(name, url, tmp_path)
    assert [file.read_text() for file in tmp_path.glob("*.gguf")] == [fetched]


def test_offline_the_hub_clients_cache_is_used(tmp_path):
    with running_hub() as url:
        assert "HF_HUB_OFFLINE" in run("owner/m", url, tmp_path, HF_HUB_OFFLINE="1")
        run("owner/m/m-f16.gguf", url, tmp_path)
        assert "is not a GGUF file" in run("owner/m", url, tmp_path, HF_HUB_OFFLINE="1")
    assert [file.read_text() for file in tmp_path.glob("*.gguf")] == ["m-f16.gguf"] * 2


@pytest.mark.parametrize(
    ("best", "others", "wanted"),
    [
        ("m-Q5_K_M", "m-BF16 m-IQ1_S m-Q2_K imatrix", None),
        ("m-Q4_K_M", "a-UD-Q4_K_M MMPROJ-Q4_K_M mtp-m-Q4_K_M m-Q4_K_M-imat", None),
        ("m-UD-Q4_K_M", "m-Q4_K_M", "UD-Q4_K_M"),
        ("m-Q8_0", "Q4_K_M/m-Q4_K_M-00001-of-00002", None),
        ("tree-of-thought", "mmproj-F16", None),
        ("m-q4_0-imat", "m-Q4_0_4_4 m-IQ4_0", "Q4_0"),
        ("m.f16", "m.bf16", "F16"),
    ],
)
def test_the_choice_among_files(best, others, wanted):
    files = [f"{name}.gguf" for name in (*others.split(), best)]
    assert _best_file("owner/m", files, wanted) == f"{best}.gguf"


@pytest.mark.parametrize("names", ["base-Q4_K_M chat-Q4_K_M", "base chat", "mmproj-F16"])
def test_no_model_is_guessed(names):
    with pytest.raises(ModelError, match="Name one"):
        _best_file("owner/m", [f"{name}.gguf" for name in names.split()], None)


@pytest.mark.parametrize(
    ("rope", "theta"),
    [
        ({"rope_theta": 5e6, "rope_scaling": None}, 5e6),
        ({"rope_parameters": {"rope_type": "default", "rope_theta": 5e6}}, 5e6),
        ({"rope_parameters": {"rope_theta": 5e6}, "rope_theta": 1e4}, 5e6),
        ({"rope_parameters": {"rope_type": "yarn", "rope_theta": 5e6}}, "yarn RoPE scaling"),
        ({}, "no rope_theta"),
    ],
)
def test_rope_theta_is_read_as_transformers_does(rope, theta):
    from mullover.models.convert import _rope_theta

    if isinstance(theta, str):
        with pytest.raises(ModelError, match=theta):
            _rope_theta(rope)
    else:
        assert _rope_theta(rope) == theta
