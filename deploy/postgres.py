"""A private PostgreSQL server in a folder."""

import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deploy.processes import HOST, free_port, running


def find_postgres() -> Path | None:
    """The folder of the server's programs. Debian keeps them off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in found), key=lambda p: float(p.parent.name), default=None)


@contextmanager
def postgres(programs: Path, folder: Path, *settings: str) -> Iterator[str]:
    """Serve the database in `folder`, made at first use, and give its URL."""
    folder.mkdir(mode=0o700, exist_ok=True)
    data, password = folder / "data", folder / "password"
    if not password.exists():
        password.write_text(secrets.token_hex(16))
    options: dict[str, Any] = {"cwd": folder}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        for path in (folder, password):
            shutil.chown(path, "nobody")
        options |= {"user": "nobody", "group": 65534, "extra_groups": []}
    if not data.exists():
        login = ["--username=mullover", "--auth=scram-sha-256", f"--pwfile={password}"]
        initdb = [str(programs / "initdb"), "--encoding=UTF8", "--locale=C", "--no-sync", *login]
        subprocess.run([*initdb, str(data)], check=True, stdout=subprocess.DEVNULL, **options)
    address = ["-h", HOST, "-p", str(port := free_port())]

    def ready() -> bool:
        return subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0

    command = [programs / "postgres", "-D", data, *address, "--unix_socket_directories="]
    command += [f"--{setting}" for setting in settings]
    # SIGINT is its fast shutdown; on SIGTERM it waits for every client to leave.
    with running(command, folder / "log", ready, stop=signal.SIGINT, **options):
        yield f"postgresql://mullover:{password.read_text()}@{HOST}:{port}/postgres"
