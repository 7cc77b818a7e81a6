"""The embedded model's speed: beside `llama-server`, with several samples, in a second command,
and on a busy machine. Run it alone."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack

import httpx2

import mullover
from mullover.models import embedded

STORY = "Tell a long story about a lighthouse."
FILLER = "The quick brown fox jumps over the lazy dog. " * 25


def speeds(url, key):
    """Tokens read and written in a second, by the server's own clock."""
    body = {"messages": [{"role": "user", "content": f"{uuid.uuid4()} {FILLER}{STORY}"}]}
    timings = httpx2.post(
        f"{url}/chat/completions",
        json=body | {"max_tokens": 48, "temperature": 0},
        headers={"Authorization": f"Bearer {key}"},
        timeout=None,
        trust_env=False,
    ).json()["timings"]
    return f"reads {timings['prompt_per_second']:.1f}, writes {timings['predicted_per_second']:.1f}"


def peer(args):
    print("Embedded:", speeds(*embedded.serve(embedded.DEFAULT)))
    if args.peer:
        print("llama-server:", speeds(args.peer, "none"))


def timed(count, tokens=60, filler=FILLER[:400]):
    model = mullover.load_model(f"local:{embedded.DEFAULT}", temperature=0.7, max_tokens=tokens)
    started = time.perf_counter()
    replies = model.batch([f"{uuid.uuid4()} {filler}{STORY}"] * count)
    assert all(reply.usage_metadata["output_tokens"] == tokens for reply in replies)
    return time.perf_counter() - started


def samples(args):
    one, four = timed(1), timed(4)
    print(f"One sample: {one:.1f} s. Four: {four:.1f} s ({four / one:.2f} times)")


def busy(args):
    """Beside as many endless loops as there are cores, a fair share is half of the machine."""
    alone = timed(1, 24, "")
    with ExitStack() as loops:
        for _ in range(os.cpu_count()):
            loop = loops.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            loops.callback(loop.kill)
        beside = timed(1, 24, "")
    print(f"Alone: {alone:.1f} s. On a busy machine: {beside:.1f} s ({beside / alone:.1f} times)")


def again(args):
    with tempfile.TemporaryDirectory() as home:
        for task in ("What is the status of order A17?", "What is the status of order B31?"):
            command = [sys.executable, "-m", "mullover.cli", "run", task, "--json", "--no-stdin"]
            command += ["--pattern=program", "--tool=benchmarks/tuning_tasks.py:get_order"]
            done = subprocess.run(
                command, env=os.environ | {"MULLOVER_HOME": home}, capture_output=True
            )
            usage = json.loads(done.stdout)["usage"]
            read = usage["input_tokens"] - usage["cached_tokens"]
            print(f"Read {read} of {usage['input_tokens']} tokens, in {usage['seconds']:.1f} s")


PARTS = {part.__name__: part for part in (peer, samples, busy, again)}

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--part", action="append", choices=PARTS, help="repeatable")
    options.add_argument("--peer", metavar="URL", help="a llama-server that has the same file")
    given = options.parse_args()
    for name in given.part or PARTS:
        PARTS[name](given)
