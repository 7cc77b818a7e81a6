"""Where runs and comparisons are saved."""

import os
from pathlib import Path

from platformdirs import user_data_path

PROMPTS = "prompts"  # The folder in it for what the embedded model has read.


def home() -> Path:
    folder = os.environ.get("MULLOVER_HOME") or user_data_path("mullover")
    return Path(folder).expanduser().resolve()
