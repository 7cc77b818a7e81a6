import time

import pytest
from langchain_core.tools import ToolException

from harness.endpoint import call
from mullover import react
from mullover.tools import workspace
from mullover.tools.environments.folder import Folder
from mullover.tools.home import home


class Killed(BaseException):
    pass


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (folder / "a.txt").write_text("one\ntwo\nthree\n")
    return folder


def name_of(tool):
    return getattr(tool, "name", None) or tool.__name__


def ask(environment, name, *args):
    tool = next(tool for tool in environment.tools if name_of(tool) == name)
    return getattr(tool, "func", tool)(*args)


def tree(root):
    return {str(p.relative_to(root)): p.is_file() and p.read_bytes() for p in root.rglob("*")}


def test_reading(root):
    (root / "b.bin").write_bytes(b"\x89PNG\0\0two")
    (root / "中.txt").write_bytes("第二个文件的内容是中文，这里有 two 个字。".encode("gb18030"))
    files = workspace(root)
    assert len(files.tools) == 3
    assert ask(files, "list_files") == ["a.txt", "b.bin", "中.txt"]
    assert ask(files, "read_file", "a.txt", 2, 2) == "two\n"
    first, second, note = ask(files, "search_files", "TWO")
    assert first == "a.txt:2: two" and "中文" in second and "b.bin" in note
    with pytest.raises(ToolException, match="binary"):
        ask(files, "read_file", "b.bin")


@pytest.mark.parametrize(
    "path", ["../secret", "link", "up/secret", "up/new", "dangling", ".env", ".git/hooks/x"]
)
def test_no_path_leaves(root, path):
    (root.parent / "secret").write_text("key")
    (root / ".env").write_text("key")
    for name, target in {"link": "../secret", "up": "..", "dangling": "../none"}.items():
        (root / name).symlink_to(target)
    files = workspace(root, write=True)
    for args in (("read_file", path), ("write_file", path, "x"), ("list_files", path)):
        with pytest.raises(ToolException, match=r"outside|private"):
            ask(files, *args)
    assert [line[:9] for line in ask(files, "search_files", "key")] == ["[Left out"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_edit_keeps_the_form(root, encoding, end):
    (file := root / "a.txt").write_bytes(f"é{end}b{end}c{end}".encode(encoding))
    file.chmod(0o750)
    files = workspace(root, write=True)
    ask(files, "edit_file", "a.txt", "é\nb", "x\ny\nz")
    assert file.read_bytes() == f"x{end}y{end}z{end}c{end}".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o750
    with pytest.raises(ToolException, match="more than once"):
        ask(files, "edit_file", "a.txt", "\n", "")


def test_back_and_forward_in_new_objects(root):
    files = workspace(root, write=True)
    start, before = files.snapshot(), tree(root)
    ask(files, "write_file", "x/y/new.txt", "new")
    ask(files, "edit_file", "a.txt", "two", "2")
    end, after = files.snapshot(), tree(root)
    assert end["files"] == {"x/y/new.txt": "new", "a.txt": "one\n2\nthree\n"}
    for snapshot, state in ((start, before), (end, after), (start, before)):
        (files := workspace(root, write=True)).restore(snapshot)
        assert tree(root) == state and files.snapshot() == snapshot


def test_the_work_of_others_stays(root):
    ours, theirs = workspace(root, write=True), workspace(root, write=True)
    start, _ = ours.snapshot(), theirs.snapshot()
    ask(ours, "write_file", "x/ours", "1")
    ask(theirs, "write_file", "x/theirs", "2")
    ours.restore(start)
    assert list(tree(root / "x")) == ["theirs"]
    ask(ours, "write_file", "b", "1")
    ask(ours, "write_file", "a.txt", "1")
    (root / "a.txt").write_text("mine")
    ask(ours, "write_file", "a.txt", "2")
    found = tree(root)
    with pytest.raises(Exception, match=r"Someone else has changed a\.txt"):
        ours.restore(start)
    assert tree(root) == found


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("at", range(4))
def test_a_kill_in_a_write_or_a_restore(root, monkeypatch, at, after):
    files, put, steps = workspace(root, write=True), Folder._put, iter(range(99))
    start, before = files.snapshot(), tree(root)

    def dying(*args):
        if (fatal := next(steps) == at) and not after:
            raise Killed
        put(*args)
        if fatal:
            raise Killed

    monkeypatch.setattr(Folder, "_put", dying)
    with pytest.raises(Killed):
        ask(files, "write_file", "a.txt", "1")
        ask(files, "write_file", "x/b", "2")
        files.restore(start)
    workspace(root, write=True).restore(start)
    assert tree(root) == before


def test_the_log_is_private_and_pruned(root, monkeypatch):
    (files := workspace(root, write=True)).snapshot()
    ask(files, "write_file", "b", "1")
    end = files.snapshot()
    assert not any(path.stat().st_mode & 0o077 for path in home().rglob("*"))
    later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(LookupError, match="30 days"):
        files.restore(end)


def test_one_try_leaves_no_log(root, serve):
    files = workspace(root, write=True)
    react(serve(call("write_file", path="b", text="1"), "Done").model(), [files]).invoke(
        {"task": "Go"}
    )
    assert files.snapshot()["files"] == {"b": "1"} and not (home() / "undo").exists()
