"""Fetching a GGUF repository, with the real hub client against a hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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


@pytest.mark.parametrize(
    ("name", "fetched"), [("owner/m", "m-Q4_K_M.gguf"), ("owner/m/m-f16.gguf", "m-f16.gguf")]
)
def test_the_right_file_is_fetched_and_checked(name, fetched, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        # In a process of its own, since the client reads these when it is imported.
        env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "MULLOVER_CACHE": str(tmp_path),
        }
        command = sys.executable, "-m", "mullover.cli", "run", "Hi", "--model", f"local:{name}"
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        hub.shutdown()
    assert "is not a GGUF file" in done.stderr
    assert [file.read_text() for file in tmp_path.glob("*.gguf")] == [fetched]
