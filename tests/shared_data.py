"""Public data sets that are kept beside the checkout, not in it."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "data"


def shared(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not beside the checkout")
    return (FOLDER / name).read_text(encoding="utf-8")
