"""A throwaway PostgreSQL. Tests share its database, so each should use thread ids of its own."""

import os
import tempfile
from pathlib import Path

import pytest
from deploy.postgres import find_postgres, postgres


@pytest.fixture(scope="session")
def postgres_url():
    if not (programs := find_postgres()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("PostgreSQL is not installed.")
    # Not under tmp_path, which the server's user cannot enter when the tests run as root.
    with (
        tempfile.TemporaryDirectory(prefix="mullover-postgres-") as folder,
        postgres(programs, Path(folder), "fsync=off") as url,
    ):
        yield url
