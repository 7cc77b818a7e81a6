"""The standard library and the time zones, which the build reads into memory."""

import importlib
import io
import sys
import zoneinfo
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

# These are imported by the build. Any other is compiled when a block imports it.
_READY = """
_strptime base64 bisect calendar cmath collections contextlib copy csv dataclasses datetime decimal
difflib encodings.ascii encodings.gbk encodings.latin_1 encodings.unicode_escape enum fractions
functools hashlib heapq html itertools json math operator pickle pprint random re secrets sqlite3
statistics string struct textwrap traceback typing unicodedata urllib.parse uuid warnings
"""
_LEFT_OUT = {"test", "idlelib", "tkinter", "turtledemo", "ensurepip", "pydoc_data", "site-packages"}


class Sources:
    """An importer."""

    def __init__(self, root: Path) -> None:
        self._found: dict[str, tuple[bytes, bool]] = {}
        for path in root.rglob("*.py"):
            parts = path.relative_to(root).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            if parts[0] not in _LEFT_OUT:
                self._found[name] = path.read_bytes(), path.stem == "__init__"

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._found:
            return None
        return ModuleSpec(name, self, is_package=self._found[name][1])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind."""

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        module.__file__ = f"<{name}>"
        exec(compile(self._found[name][0], module.__file__, "exec"), vars(module))


def install() -> None:
    for name in _READY.split():
        importlib.import_module(name)
    _install_zones(Path(__file__).with_name("tzdata"))
    # In place of the finder that looks for files.
    sys.meta_path[-1] = Sources(Path(zoneinfo.__file__).parents[1])
    sys.path.clear()


def _install_zones(root: Path) -> None:
    keys = (root / "zones").read_text().split()
    zones = {key: (root / "zoneinfo" / key).read_bytes() for key in keys}

    def load(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath([])
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load
    vars(zoneinfo)["available_timezones"] = lambda: set(zones)
