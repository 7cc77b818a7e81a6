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

_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+?)(?<!\.gguf)(?:[/:](.+\.gguf)|:([\w-]+))?", re.I)
_CHECKPOINT = ["model*.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]
_CHECKPOINT += ["chat_template.jinja"]
_SPLIT = re.compile(r"-\d{5}-of-(\d{5})\.\w+$")
# Files that go with a model: for images, for drafting tokens, and for quantising it.
_COMPANION = re.compile(r"mmproj|(^|/)(mtp|draft)-|(^|/)imatrix[^/]*$", re.I)
# The Hub's default, then those that keep a model good and fit in memory.
_PREFERRED = (
    *("Q4_K_M", "Q8_0", "Q5_K_M", "Q4_K_XL", "Q4_K_S", "Q4_K", "Q6_K", "Q5_K_S", "Q5_0"),
    *("IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "MXFP4", "Q3_K_L", "Q3_K_M", "F16", "FP16", "BF16"),
)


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
    from huggingface_hub import hf_hub_download

    from mullover.models.convert import QUANTIZATIONS, convert, family_of

    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    listed = [file] if file else _files_of(repository)
    if files := [name for name in listed if name.lower().endswith(".gguf")]:
        chosen = file or _best_file(repository, files, quantization)
        if _SPLIT.search(chosen):
            raise ModelError(f"{chosen} is one of several parts: download all, and name the first.")
        source = _download(repository, [chosen]).resolve()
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
        shards = [int(found[1]) for name in files if (found := _SPLIT.search(name))]
        if not any(name.endswith(".safetensors") for name in files) or {*shards} - {len(shards)}:
            raise ModelError(f"Not all of the safetensors files of {repository} were found.")
        convert(_download(repository, files).parent, partial, family, quantization)
    with partial.open("rb") as written:
        os.fsync(written.fileno())
    partial.replace(target)


def _files_of(repository: str) -> list[str]:
    """With HF_HUB_OFFLINE, those in the hub client's cache."""
    from huggingface_hub import constants, list_repo_files, snapshot_download

    if not constants.HF_HUB_OFFLINE:
        return list_repo_files(repository)
    folder = Path(snapshot_download(repository, allow_patterns=[]))
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _download(repository: str, files: list[str]) -> Path:
    """The last file's path. The hub client shows each file's progress in a terminal."""
    from huggingface_hub import constants, hf_hub_download

    asked = [] if constants.HF_HUB_OFFLINE else files
    planned = [hf_hub_download(repository, file, dry_run=True) for file in asked]
    if size := sum(file.file_size or 0 for file in planned if file.will_download):
        print(f"Downloading {repository} ({decimal(size)}). This happens once.", file=sys.stderr)
    paths = [hf_hub_download(repository, file) for file in files]
    return Path(paths[-1])


def _best_file(repository: str, files: list[str], quantization: str | None) -> str:
    """A file in parts is chosen only if no whole one will do. Between two models, none is."""
    models = sorted(f for f in files if not _COMPANION.search(f))
    whole = [file for file in models if not _SPLIT.search(file)]
    listing = f"It has {', '.join(sorted(files))}. Name one, as in local:{repository}/FILE.gguf."
    for among in (whole, models):
        for wanted in [quantization] if quantization else _PREFERRED:
            tag = rf"(?<![A-Z0-9]){wanted}(?![A-Z0-9_])[^/]*$"
            found = [file for file in among if re.search(tag, file, re.I)]
            # Q4_K_M comes before its variants, such as UD-Q4_K_M or Q4_K_M-imat.
            plain = [file for file in found if re.search(rf"(?<!UD-){wanted}\.gguf$", file, re.I)]
            if len(found := plain or found) > 1 and among is whole:
                raise ModelError(f"{repository} has several {wanted} files. {listing}")
            if found:
                return found[0]
        if len(among) == 1 and not quantization:
            return among[0]
    raise ModelError(f"{repository} has no {quantization or _PREFERRED[0]} model. {listing}")
