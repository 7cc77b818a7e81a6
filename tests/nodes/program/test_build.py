"""The one-time build, and sessions beside each other and after a fork."""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mullover import program, reflexion
from mullover.nodes.program import build, execution
from mullover.testing import scripted_model
from tests.nodes.program.shop import block, outputs


def run(code, **settings):
    graph = program(scripted_model(block(code), "Done."))
    return outputs(graph.invoke({"task": "Go"}, context=settings))[0]


@pytest.fixture
def built():
    run("1")
    return build._target()


@pytest.mark.parametrize("nested", [False, True])
def test_a_damaged_build_is_replaced_off_the_clock(built, tmp_path, monkeypatch, invoke, nested):
    def slow_build():
        time.sleep(3)
        (tmp_path / built.name).unlink()
        (tmp_path / built.name).symlink_to(built)

    (tmp_path / built.name).write_text("damaged")
    monkeypatch.setenv("MULLOVER_CACHE", str(tmp_path))
    monkeypatch.setattr(execution, "build", slow_build)
    graph = program(scripted_model(block("final_answer(6 * 7)")))
    graph = reflexion(None, actor=graph, judge=lambda *_: True) if nested else graph
    result = invoke(graph, "Go", max_seconds=2, max_code_seconds=1)
    assert (result["status"], result["answer"]) == ("done", "42")


@pytest.mark.timeout(600)
def test_a_killed_build_is_taken_over_by_one_of_those_that_wait(tmp_path, monkeypatch):
    def start():
        command = [sys.executable, "-P", build.__file__]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    monkeypatch.setenv("MULLOVER_CACHE", str(tmp_path))
    with start() as first:
        assert "step 1 of 2" in first.stderr.readline()
        others = [start(), start()]
        assert all("waiting" in each.stderr.readline() for each in others)
        first.kill()
    said = "".join(each.communicate()[1] for each in others)
    assert [each.returncode for each in others] == [0, 0] and said.count("step 2 of 2") == 1
    assert not list(tmp_path.glob("*.partial")) and run("6 * 7") == "42"


def test_a_build_that_fails_names_the_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MULLOVER_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(RuntimeError, match="MULLOVER_CACHE"):
        run("1")


def in_a_child():
    assert run("import time\ntime.sleep(0.01)\n6 * 7") == "42"
    assert "max_code_seconds" in run("while True: pass", max_code_seconds=0.1)


def test_it_works_after_a_fork(built):
    (child := multiprocessing.get_context("fork").Process(target=in_a_child)).start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_no_session_harms_another(built):
    cases = {
        "x = 'a' * 10 ** 9": "max_code_memory",
        "while True: pass": "max_code_seconds",
        "import os\nos.abort()": "crashed",
        "import os\nos._exit(1)": "closed",
        "import select\nselect.select([], [], [], 999)": "closed",
        "import wit_world\nwit_world.call('[')": "cannot be read",
        "import sys\nsys.setrecursionlimit(10**7)\nf = lambda _: max([0], key=f)\nf(0)": "ecursion",
        "import time\ntime.sleep(1.9)\nsum(range(1000))": "499500",
    }
    with ThreadPoolExecutor(len(cases)) as pool:
        said = pool.map(lambda code: run(code, max_code_seconds=2), cases)
    for expected, output in zip(cases.values(), said, strict=True):
        assert expected in output
