"""One round of 16 scores with 100 ms model calls, beside the same scores one at a time."""

import statistics
import time

import mullover
from harness.endpoint import Reply
from harness.loopback import loopback


def round_seconds(graph, concurrency):
    settings, ended = {"max_concurrency": concurrency}, {}
    for update in graph.stream({"task": "Go"}, context=settings, stream_mode="updates"):
        ended.update(dict.fromkeys(update, time.perf_counter()))
    return ended["prune"] - ended["grow"]


if __name__ == "__main__":
    problem = mullover.Problem(
        str,
        lambda state, thought: thought,
        lambda state: False,
        lambda state: list("abcdefghijklmnop"),
    )
    with loopback(lambda request: Reply({"content": "0"}, delay=0.1)) as url:
        search = mullover.tree_of_thoughts(
            mullover.load_model("openai:m", base_url=url), problem=problem
        )
        together = statistics.median(round_seconds(search, 16) for _ in range(5))
        alone = round_seconds(search, 1)
    print(f"16 scores: {together * 1000:.0f} ms, {together / alone:.2f} of one at a time")
