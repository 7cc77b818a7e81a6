"""Convert a SmolLM2 checkpoint from safetensors to 8-bit GGUF, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from rich.console import Console
from rich.progress import track
from safetensors import safe_open

from mullover.models.errors import ModelError

_SMOLLM_VOCABULARY = 49152
_Q8 = gguf.GGMLQuantizationType.Q8_0


def check_convertible(config_file: Path) -> None:
    """Another family would convert without an error, and then write nonsense."""
    config = json.loads(config_file.read_bytes())
    if (config.get("model_type"), config.get("vocab_size")) != ("llama", _SMOLLM_VOCABULARY):
        raise ModelError(
            "This repository has no GGUF file, and only SmolLM2 models can be converted. "
            "Name a GGUF repository or file."
        )


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for file in sorted(folder.glob("model*.safetensors")):
        with safe_open(file, "numpy") as tensors:
            for key in track(tensors.keys(), "Converting the model", console=Console(stderr=True)):
                tensor = tensors.get_tensor(key).astype(np.float32)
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
                    writer.add_tensor(name, gguf.quantize(tensor, _Q8), raw_dtype=_Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    writer.add_chat_template(settings.get("chat_template"))
