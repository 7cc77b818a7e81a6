"""Convert a SmolLM2 or SmolLM3 checkpoint from safetensors to GGUF, without torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from rich.console import Console
from rich.progress import track
from safetensors import safe_open

from mullover.models.errors import ModelError

QUANTIZATIONS = ("Q4_0", "Q8_0")
_EMBEDDING = "token_embd.weight"  # It is the output layer too, which suffers most at 4 bits.


@dataclass(frozen=True)
class Family:
    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    template: str = ""  # A file beside this one, in place of the repository's chat template.
    quantization: str = "Q8_0"


_FAMILIES = {
    ("llama", 49152): Family(gguf.MODEL_ARCH.LLAMA, "smollm"),
    ("smollm3", 128256): Family(gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe", "smollm3.jinja", "Q4_0"),
}


def family_of(config_file: Path) -> Family:
    """Another family would convert without an error, and then write nonsense."""
    config = json.loads(config_file.read_bytes())
    if family := _FAMILIES.get((config.get("model_type"), config.get("vocab_size"))):
        _rope_theta(config)  # Refused before the weights are downloaded.
        return family
    raise ModelError(
        "This repository has no GGUF file, and only SmolLM2 and SmolLM3 models can be converted. "
        "Name a GGUF repository or file."
    )


def convert(folder: Path, target: Path, family: Family, quantization: str | None) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    quantization = quantization or family.quantization
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[family.architecture], use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, config, family)
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    files: list[Any] = [safe_open(f, "numpy") for f in sorted(folder.glob("model*.safetensors"))]
    tensors = {key: file for file in files for key in file.keys()}  # noqa: SIM118 (not a dict)
    for key in track(tensors, "Converting the model", console=Console(stderr=True)):
        tensor = tensors[key].get_tensor(key).astype(np.float32)
        if count := heads.get(key.split(".")[-2]):
            # llama.cpp rotates adjacent pairs of rows, where transformers rotates halves.
            pairs = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2)
            tensor = pairs.reshape(tensor.shape)
        name = names.get_name(key, try_suffixes=(".weight",))
        if name is None:
            raise ModelError(f"Cannot convert the model: unknown tensor {key}.")
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            kind = gguf.GGMLQuantizationType["Q8_0" if name == _EMBEDDING else quantization]
            writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(_rope_theta(config))


def _rope_theta(config: dict[str, Any]) -> float:
    """transformers 5 nests it, and prefers the nested value to the older one at the top."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if (kind := rope.get("rope_type") or rope.get("type")) not in (None, "default"):
        raise ModelError(f"Cannot convert a model with {kind} RoPE scaling. Name a GGUF file.")
    if not (theta := rope.get("rope_theta") or config.get("rope_theta")):
        raise ModelError("Cannot convert the model: its config.json has no rope_theta.")
    return float(theta)


def _describe_tokenizer(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], family: Family
) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    kinds = {
        text: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for text, token in added.items()
    }
    tokens, merges = sorted(ids, key=ids.get), tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if family.template:
        writer.add_chat_template(Path(__file__).with_name(family.template).read_text("utf-8"))
    elif (template := folder / "chat_template.jinja").is_file():
        writer.add_chat_template(template.read_text("utf-8"))
    else:
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        writer.add_chat_template(settings.get("chat_template"))
