"""Python runs this at start-up in a process that has `harness.roles.ENVIRONMENT`.

It loads roles.py just before the model client, so a process that calls no model is unchanged.
"""

import importlib.util
import sys
from pathlib import Path


class BeforeTheClient:
    done = False

    def find_spec(self, name, *_):
        if name == "langchain_openai" and not self.done:
            self.done = True
            file = Path(__file__).parents[1] / "roles.py"
            spec = importlib.util.spec_from_file_location("harness_roles", file)
            spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, BeforeTheClient())
