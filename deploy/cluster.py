"""Two Aegra workers on PostgreSQL and Redis, all on loopback: `python -m deploy.cluster`."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dotenv import load_dotenv
from filelock import FileLock, Timeout

from deploy.install import HOME, ROOT, aegra_python, postgres_programs, redis_server
from deploy.postgres import postgres
from deploy.processes import HOST, answers, free_port, is_listening, running

CONFIG = ROOT / "deploy" / "langgraph.json"


class Worker(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]


@contextmanager
def cluster(
    folder: Path, env: Mapping[str, str], ports: Sequence[int], config: Path = CONFIG
) -> Iterator[list[Worker]]:
    """A worker on each of `ports`, with the data and the logs in `folder`."""
    if taken := [port for port in ports if is_listening(port)]:
        raise RuntimeError(f"Port {taken[0]} is in use: choose others with --ports.")
    python, workers = aegra_python(), []
    with ExitStack() as stack:
        settings = {
            **env,
            "AEGRA_CONFIG": str(config),
            "DATABASE_URL": stack.enter_context(postgres(postgres_programs(), folder / "postgres")),
            "REDIS_URL": stack.enter_context(_redis(folder)),
            "REDIS_BROKER_ENABLED": "true",
            "CRON_ENABLED": "false",
        }
        for number, port in enumerate(ports, 1):  # One at a time: the first makes the tables.
            url, log = f"http://{HOST}:{port}", folder / f"worker-{number}.log"
            command = [python, "-m", "uvicorn", "aegra_api.main:app", "--host", HOST]
            ready = partial(answers, f"{url}/ready")
            worker = running([*command, "--port", port], log, ready, env=settings)
            workers.append(Worker(url, stack.enter_context(worker)))
        yield workers


@contextmanager
def _redis(folder: Path) -> Iterator[str]:
    """It saves nothing: PostgreSQL has every run, and Aegra queues the unfinished ones again."""
    port, password, config = free_port(), secrets.token_hex(16), folder / "redis.conf"
    config.touch(mode=0o600)
    config.write_text(f'bind {HOST}\nport {port}\nrequirepass {password}\nsave ""\n')
    ready = partial(is_listening, port)
    with running([redis_server(), config], folder / "redis.log", ready, cwd=folder):
        yield f"redis://:{password}@{HOST}:{port}/0"


def _own_token() -> str:
    """A token for the user `me`, made once, for when the operator has listed none."""
    if not (file := HOME / "token").exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_urlsafe(32))
    print(f"MULLOVER_TOKENS is not set, so there is one user, whose token is in {file}")
    return file.read_text().strip()


def _serve(ports: Sequence[int]) -> None:
    env = dict(os.environ)
    env["MULLOVER_TOKENS"] = env.get("MULLOVER_TOKENS") or f"me:{_own_token()}"
    with cluster(HOME, env, ports) as workers:
        urls = " and ".join(worker.url for worker in workers)
        print(f"Workers are at {urls}, with logs in {HOME}. Ctrl-C stops them.", flush=True)
        while any(worker.process.poll() is None for worker in workers):
            time.sleep(1)
    raise RuntimeError(f"Every worker has stopped: see the logs in {HOME}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ports", type=int, nargs="+", default=[2026, 2027], help="one a worker")
    ports = parser.parse_args().ports
    load_dotenv(".env")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with FileLock(HOME / "lock", blocking=False):
            _serve(ports)
    except KeyboardInterrupt:
        print("Stopped.")
    except Timeout:
        sys.exit(f"A cluster is already running in {HOME}.")
    except (RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
