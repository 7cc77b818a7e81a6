"""Where runs and comparisons are saved."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    return Path(os.environ.get("MULLOVER_HOME") or user_data_path("mullover")).expanduser()
