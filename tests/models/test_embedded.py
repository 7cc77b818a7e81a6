"""The real llama.cpp, with a tiny model of random weights."""

import json
import stat
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import mullover
from mullover.graphs.direct import direct
from mullover.tools.home import PROMPTS, home

pytest.importorskip("xllamacpp")
gguf, np = pytest.importorskip("gguf"), pytest.importorskip("numpy")

WIDTH = 32
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
LONG = "Say something about this. " * 40


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Its spec. Each character is a token, and it writes only letters."""
    writer = gguf.GGUFWriter(path := tmp_path_factory.mktemp("model") / "tiny.gguf", "llama")
    writer.add_block_count(1)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3, 1, *[6] * 256])
    writer.add_chat_template(TEMPLATE)
    output = np.zeros((len(tokens), WIDTH), np.float32)
    output[4 + ord("a") : 4 + ord("z")] = 1
    writer.add_tensor("output.weight", output)
    writer.add_tensor("token_embd.weight", np.ones_like(output))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return f"local:{path}"


@pytest.mark.parametrize("count", [4, 6])
def test_samples_share_the_reading_of_their_prompt(count, tiny, invoke):
    model = mullover.load_model(tiny, stop=["a", "b"])
    graph = mullover.vote(direct(model), settings={"samples": count})
    result = invoke(graph, f"{count} {uuid.uuid4()} {LONG}")
    usage, each = result["usage"], result["usage"]["input_tokens"] / count
    assert usage["model_calls"] == count and each > 1000
    assert 1000 < usage["input_tokens"] - usage["cached_tokens"] < each + count


def test_samples_written_side_by_side_have_their_own_text_and_count(tiny):
    model = mullover.load_model(tiny, temperature=1, max_tokens=30)
    replies = model.batch([f"{uuid.uuid4()} {LONG * 5}"] * 4)
    assert len({reply.text for reply in replies}) == 4
    assert [reply.usage_metadata["output_tokens"] for reply in replies] == [30] * 4


def test_long_prompts_at_once_wait_their_turn(tiny):
    graph = direct(mullover.load_model(tiny, max_tokens=1))
    tasks = [{"task": letter * 5000} for letter in "wxyz"]
    with ThreadPoolExecutor(4) as pool:
        assert all(r["usage"]["input_tokens"] > 5000 for r in pool.map(graph.invoke, tasks))


def test_a_second_command_reads_only_what_is_new(tiny):
    def usage(task):
        command = [sys.executable, "-m", "mullover.cli", "run", task, "--json", "--no-stdin"]
        done = subprocess.run([*command, "--pattern=direct", "--model", tiny], capture_output=True)
        return json.loads(done.stdout)["usage"]

    first, second = usage(f"{LONG}One."), usage(f"{LONG}Two.")
    assert first["cached_tokens"] == 0 and second["input_tokens"] - second["cached_tokens"] < 20
    assert len(list((home() / PROMPTS).iterdir())) == 1
    assert stat.S_IMODE((home() / PROMPTS).stat().st_mode) == 0o700
