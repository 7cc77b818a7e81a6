"""What the cluster runs on: a program that the machine lacks is installed under .cluster/."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from deploy.postgres import find_postgres

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".cluster"


def aegra_python() -> Path:
    """The Python of an environment that has Aegra and this checkout."""
    venv, requirements = HOME / "venv", ROOT / "deploy" / "requirements.txt"
    inputs = requirements.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    stamp = venv / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing Aegra in {venv}", flush=True)
        _uv("venv", "--clear", "--python", _python_312(), venv)
        _uv(
            "pip",
            "install",
            "--python",
            venv,
            "-r",
            requirements,
            "-e",
            f"{ROOT}[postgres,program]",
        )
        stamp.touch()
    return venv / "bin" / "python"


def postgres_programs() -> Path:
    return find_postgres() or _from_conda_forge("postgresql", "initdb").parent


def redis_server() -> Path:
    found = shutil.which("redis-server")
    return Path(found) if found else _from_conda_forge("redis-server", "redis-server")


def _uv(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def _python_312() -> str:
    """Aegra needs 3.12. uv finds or downloads one, but not one that pyenv keeps switched off."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(max(pyenv.glob("versions/3.12.*/bin/python"), default="3.12"))


def _from_conda_forge(package: str, program: str) -> Path:
    prefix = HOME / package
    if not (path := prefix / "bin" / program).exists():
        if not shutil.which("micromamba"):
            raise RuntimeError(
                f"The cluster needs {program}: install the package {package}, or micromamba."
            )
        print(f"Installing {package} in {prefix}", flush=True)
        channel = ["--override-channels", "-c", "conda-forge"]
        command = ["micromamba", "create", "-q", "-y", "-p", str(prefix), *channel, package]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


if __name__ == "__main__":
    print(aegra_python(), postgres_programs(), redis_server(), sep="\n")
