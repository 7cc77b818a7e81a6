"""Short ways to write plans and reviews."""

GOOD = {"score": 1, "fault": "none"}


def step(id_, tool="work", needs=(), **args):
    args = args or {"name": id_}
    return {
        "id": id_,
        "description": f"Do {id_}",
        "tool": tool,
        "args": args,
        "depends_on": list(needs),
    }


def plan(*steps):
    return {"steps": list(steps)}


def review(fault, *failed):
    return {
        "score": 0.2,
        "fault": fault,
        "failed_steps": list(failed),
        "feedback": f"It is {fault}",
    }


def fates(result):
    return {step["id"]: step["status"] for step in result["plan"]["steps"]}


def worker(failures=()):
    """The tool `work`, which fails once for each time that a name is in `failures`, and its log."""
    ran, failures = [], list(failures)

    def work(name: str, given: object = None) -> str:
        ran.append(name)
        if name in failures:
            failures.remove(name)
            raise RuntimeError(f"{name} broke")
        return f"{name}({'' if given is None else given})"

    return work, ran
