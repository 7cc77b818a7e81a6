"""From the name of an embedded model to its GGUF file, which is fetched and converted once."""

import os
import re
import sys
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rich.filesize import decimal

from mullover.models.errors import ModelError

_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+?)(?<!\.gguf)(?:/(.+\.gguf)|:(\w+))?")
_CHECKPOINT = ["model*.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]


def gguf_file(name: str, otherwise: str) -> Path:
    """`name` is a file, or `owner/repository` with `/file.gguf`, `:QUANTIZATION` or neither.
    `otherwise` tells the user what to do if it cannot be fetched."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if not (match := _NAME.fullmatch(name)):
        raise ModelError(f"local:{name} is neither a file nor a model hub repository.")
    repository, file, quantization = match[1], match[2], match[3] and match[3].upper()
    cache = Path(os.environ.get("MULLOVER_CACHE") or user_cache_path("mullover"))
    stem = "/".join(filter(None, [repository, file, quantization])).removesuffix(".gguf")
    target = cache / f"{stem.replace('/', '--')}.gguf"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.exists():
                _fetch(repository, file, quantization, target)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"Could not fetch {name}: {error}. Try again, or {otherwise}.") from error
    return target


def _fetch(repository: str, file: str | None, quantization: str | None, target: Path) -> None:
    """Make `target` appear whole or not at all. The hub client resumes its own downloads."""
    from huggingface_hub import hf_hub_download, list_repo_files

    from mullover.models.convert import QUANTIZATIONS, convert, family_of

    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    listed = [file] if file else list_repo_files(repository)
    if files := [name for name in listed if name.endswith(".gguf")]:
        source = _download(repository, [_best_file(repository, files, quantization)]).resolve()
        try:
            partial.hardlink_to(source)
        except OSError:  # Another file system.
            partial.symlink_to(source)
    else:
        if quantization not in (None, *QUANTIZATIONS):
            raise ModelError(
                f"{repository} has no GGUF file, and can be converted to "
                f"{' or '.join(QUANTIZATIONS)}, not {quantization}."
            )
        family = family_of(Path(hf_hub_download(repository, "config.json")))
        files = [name for name in listed if any(fnmatch(name, wanted) for wanted in _CHECKPOINT)]
        convert(_download(repository, files).parent, partial, family, quantization)
    with partial.open("rb") as written:
        os.fsync(written.fileno())
    partial.replace(target)


def _download(repository: str, files: list[str]) -> Path:
    """The last file's path. The hub client shows each file's progress in a terminal."""
    from huggingface_hub import hf_hub_download

    planned = [hf_hub_download(repository, file, dry_run=True) for file in files]
    if size := sum(file.file_size or 0 for file in planned if file.will_download):
        print(f"Downloading {repository} ({decimal(size)}). This happens once.", file=sys.stderr)
    paths = [hf_hub_download(repository, file) for file in files]
    return Path(paths[-1])


def _best_file(repository: str, files: list[str], quantization: str | None) -> str:
    whole = sorted(f for f in files if "-of-" not in f and "mmproj" not in f)
    if not whole:
        raise ModelError(f"{repository} has only split GGUF files: download them, and name one.")
    if not quantization:
        return min(whole, key=lambda f: ("q4_k_m" not in f.lower(), "q8_0" not in f.lower()))
    for file in whole:
        if re.search(rf"(?<![A-Z0-9]){quantization}\.GGUF", file.upper()):
            return file
    raise ModelError(f"{repository} has no {quantization} file. It has {', '.join(whole)}.")
