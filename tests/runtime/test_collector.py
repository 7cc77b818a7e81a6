"""A sync run looks at the main thread for Ctrl-C. A collection just then must not freeze it."""

import subprocess
import sys

SCRIPT = """
import gc, sys, threading, time
from mullover import Problem, tree_of_thoughts

def start_threads():
    while True:
        threading.Thread(target=int).start()
        time.sleep(0.001)

def give_way(phase, info):
    if sys._getframe(1).f_code.co_filename.endswith("slots.py"):
        time.sleep(0.002)

problem = Problem(str, lambda s, t: t, lambda s: False, lambda s: map(str, range(20)), lambda s: 0)
graph = tree_of_thoughts(problem=problem, settings={"max_concurrency": 1})
threading.Thread(target=start_threads, daemon=True).start()
for _ in range(50):
    threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
gc.freeze()
gc.callbacks.append(give_way)
gc.set_threshold(10, 1, 1)
print(graph.invoke({"task": "Go"})["status"], gc.isenabled())
gc.callbacks.clear()
"""


def test_a_collection_while_threads_start_freezes_no_run():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, timeout=30)
    assert ended.stdout.split() == [b"failed", b"True"], ended.stderr
