"""A worked example from the steps of a right run: what each role did, without its dead ends."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mullover.nodes.program.code_blocks import find_block
from mullover.parsing.answers.matching import matches
from mullover.parsing.errors import FormatError
from mullover.parsing.text import clip
from mullover.state.contract import Step
from mullover.state.learned import Exchange, LearnedExample, Move, Work

# A right answer does not show that their replies were right, or which of them led to it.
_UNTAUGHT = {"critic", "evaluator", "grader", "output", "proposer", "reflector", "summarizer"}
_RESULT = 1500  # Characters of a result that an example shows.
Path = tuple[str, ...]


class _Misleading(Exception):
    """Without its dead ends, the run would seem to know what it had not looked up."""


def worked_example(
    task: str, steps: list[Step], is_right: Callable[[str], bool]
) -> LearnedExample | None:
    """A nested try that was right counts, even if the run around it chose another answer."""
    by_path = defaultdict[Path, list[Step]](list)
    for step in steps:
        by_path[tuple(step["path"])].append(step)
    ends = {path: end[-1] for path, own in by_path.items() if (end := _events(own, "end"))}
    inner = defaultdict[Path, list[Path]](list)
    for path in filter(None, ends):
        inner[next((path[:n] for n in range(len(path) - 1, 0, -1) if path[:n] in ends), ())].append(
            path
        )

    def found(path: Path, right: bool) -> LearnedExample | None:
        end, roles = ends.get(path), dict[str, Work]()
        answer = end["answer"] if end else ""
        tries = [each for each in inner[path] if ends[each]["is_try"] or not end]
        for each in tries:
            own = ends[each]["answer"]
            won = ends[each]["status"] == "done" and ((right and own == answer) or is_right(own))
            if best := found(each, won):
                roles, answer = best["roles"], answer if right else best["answer"]
                break
        if right and end:
            for each in inner[path]:
                if each not in tries and ends[each]["status"] == "done":
                    roles |= (found(each, True) or {"roles": {}})["roles"]
            try:
                roles |= _work(task, by_path[path], end, chose_well=len(tries) < 2)
            except _Misleading:
                return None
        return LearnedExample(task=task, answer=answer, roles=roles) if roles else None

    whole = ends.get(())
    return found((), bool(whole and whole["status"] == "done" and is_right(whole["answer"])))


def _events(steps: list[Step], *names: str) -> list[dict[str, Any]]:
    return [s["data"] for s in steps if s["kind"] == "practice" and s["text"] in names]


def _work(task: str, steps: list[Step], end: dict[str, Any], chose_well: bool) -> dict[str, Work]:
    given = f"{task} {end['task']}"
    task, nested = end["task"], Work() if end["task"] == task else Work(task=end["task"])
    replies = defaultdict[str, list[dict[str, Any]]](list)
    for reply in _events(steps, "reply") if chose_well else ():
        replies[reply["role"]].append(reply)

    def tools(names: Iterable[str | None]) -> Work:
        known = {name: end["tools"][name] for name in names if name and name in end["tools"]}
        return Work(tools=known) if known else Work()

    called = tools(step["data"].get("tool") for step in steps if step["kind"] == "action")
    roles: dict[str, Work] = {}
    for role in replies.keys() - _UNTAUGHT:
        if replies[role][-1]["request"] is None:
            roles[role] = Work(turns=_conversation(task, role, steps)) | called
        elif turns := _exchange(replies[role], end["answer"]):
            roles[role] = Work(turns=turns)
    if "reason" in end["roles"]:
        notes = end.get("notes", "")
        acted = _actions(given, notes, steps)
        if end["tools"] and not any("tool" in step for step in acted):
            # It did not look the answer up, but may have read it in a failed call or earlier try.
            _check_sources([end["answer"]], given, notes + _observed(steps))
        roles["reason"] = nested | Work(steps=acted, answer=end["answer"])
        roles["reason"] |= tools(step.get("tool") for step in acted)
    if "planner" in replies and any(step["kind"] == "plan" for step in steps):
        plan = _plan(task, steps)
        roles["planner"] = nested | Work(plan=plan) | tools(s.get("tool") for s in plan["steps"])
        for code in [step["text"] for step in steps if step["kind"] == "code"][-1:]:
            _check_sources(_arguments(list(ast.walk(ast.parse(code)))), task, _observed(steps))
            roles["planner"] |= Work(code=code) | called
        if _was_repaired(steps):  # The answer's prompt lists the steps that were removed.
            roles.pop("answer", None)
    return dict(sorted(roles.items()))


def _observed(steps: list[Step]) -> str:
    return "".join(step["text"] for step in steps if step["kind"] == "observation")


def _was_repaired(steps: list[Step]) -> bool:
    last_stages = sum(step["kind"] == "plan" and not step["data"].get("more") for step in steps)
    return last_stages > 1 or any(step["data"].get("status") == "failed" for step in steps)


def _exchange(replies: list[dict[str, Any]], answer: str) -> list[Exchange]:
    """A role's last exchange. Of samples, one that gave the answer."""
    samples = [each for each in replies if each["request"] == replies[-1]["request"]]
    if len({each["reply"] for each in samples}) > 1:
        samples = [each for each in samples if matches(each["reply"], answer)]
    return [Exchange(request=each["request"], reply=each["reply"]) for each in samples[-1:]]


def _conversation(task: str, role: str, steps: list[Step]) -> list[Exchange]:
    turns: list[dict[str, Any]] = []
    is_open = False
    for event in _events(steps, "reply", "turn"):
        if event.get("role") == role:
            turns.append({"reply": event["reply"], "observation": "", "dead_end": False})
        elif is_open and "observation" in event:
            turns[-1] = event
        is_open = event.get("role") == role or (is_open and "role" in event)
    kept, request, known, dropped = list[Exchange](), task, task, ""
    lost, defined = set[str](), set[str]()  # The variables of dead ends, and of the other turns.
    for turn in turns:
        nodes = list(_code(turn["reply"]))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        stored |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.alias)}
        if turn["dead_end"]:
            lost, dropped = lost | stored, dropped + turn["observation"]
            continue
        defined |= stored
        if (lost - defined).intersection(name.id for name in names):
            raise _Misleading
        _check_sources(_arguments(nodes), known, dropped)
        kept.append(Exchange(request=request, reply=turn["reply"]))
        request, known = clip(turn["observation"], _RESULT), known + turn["observation"]
    return kept


def _code(reply: str) -> Iterable[ast.AST]:
    """The reply's Python, which is parsed and never run."""
    try:
        return ast.walk(ast.parse(block.code)) if (block := find_block(reply)) else ()
    except (FormatError, SyntaxError, ValueError, RecursionError):
        return ()


def _arguments(nodes: list[ast.AST]) -> Iterator[Any]:
    for node in nodes:
        given: list[ast.expr] = []
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.Assign):
            given = getattr(node.value, "elts", [node.value])
        yield from (each.value for each in given if isinstance(each, ast.Constant))


def _check_sources(values: Iterable[Any], known: str, dropped: str) -> None:
    texts = (str(value) for value in values if type(value) in (str, int, float))
    if any(len(text) > 1 and text not in known and text in dropped for text in texts):
        raise _Misleading


def _actions(task: str, notes: str, steps: list[Step]) -> list[Move]:
    """`notes` came with the task, such as an earlier try's results. An example has none."""
    results = {step["data"].get("id"): step for step in steps if step["kind"] == "observation"}
    kept: list[Move] = []
    thoughts: list[str] = []
    known, dropped = task, notes
    for step in steps:
        if step["kind"] == "thought":
            thoughts.append(step["text"])
        elif step["kind"] == "action" and (result := results.get(step["data"]["id"])):
            call = Move(tool=step["data"]["tool"], args=step["data"]["args"])
            if result["data"]["status"] != "ok" or result["text"] in ("[]", "{}"):
                dropped += result["text"]
            elif not any(each | call == each for each in kept):
                _check_sources(call["args"].values(), known, dropped)
                thought = Move(thought=" ".join(thoughts)) if thoughts else Move()
                kept.append(thought | call | Move(observation=clip(result["text"], _RESULT)))
                known += result["text"]
            thoughts = []
    return [*kept, {"thought": " ".join(thoughts)}] if thoughts else kept


def _plan(task: str, steps: list[Step]) -> dict[str, Any]:
    """The plan as its repairs left it. Of one in stages, the first stage."""
    plans = [step["data"] for step in steps if step["kind"] == "plan"]
    plan = next((each for each in plans if each.get("more")), plans[-1])
    listed = [
        {key: value for key, value in step.items() if value and key not in ("status", "reused")}
        for step in plan["steps"]
    ]
    if plan is not plans[0]:
        seen = _observed(steps)
        _check_sources((v for step in listed for v in step.get("args", {}).values()), task, seen)
    return {"steps": listed} | ({"more": True} if plan.get("more") else {})
