"""Runs that call the tool `pay` for each of `count` invoices: a graph, and its input."""

import json

import mullover
from harness.plans import GOOD, plan, step
from mullover.testing import scripted_model


def program(count, tools, **options):
    code = f"```python\nfinal_answer([pay(n) for n in range({count})])\n```"
    return mullover.program(scripted_model(code), tools, **options), {"task": "Pay"}


def for_each(count, tools, **options):
    def invoices() -> list[int]:
        """List the invoices."""
        return list(range(count))

    loop = step("paid", "pay", invoice="${item}") | {"for_each": "${all}"}
    steps = plan({"id": "all", "tool": "invoices"}, loop)
    model = scripted_model(json.dumps(GOOD), "Paid")
    graph = mullover.plan_execute_reflect(model, [*tools, invoices], **options)
    return graph, {"task": "Pay", "plan": steps}
