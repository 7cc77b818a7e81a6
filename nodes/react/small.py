"""What keeps a small model on track.

It stops after the first call unless it sees chains of them, with thoughts that name what is still
missing. It repeats itself whatever it is told, and it gets arithmetic wrong in its head. Unless it
sees otherwise, it translates the Chinese names that it should pass to a tool.
"""

import re
from typing import Any

from mullover.state.literals import Unreadable
from mullover.state.react import ReActState

UNGROUNDED = "no tool gave the number in your answer; get it with a tool"
# The thought before a call: one that says "Nothing is missing" can only go on to an answer.
UNFINISHED = {"type": "string", "pattern": r'^([^"\\\nN]|N[^"\\\no]|No[^"\\\nt]){1,300}$'}
_CALCULATOR = "- calculator(expression: string): Do arithmetic."


def _step(thought: str, tool: str, observation: str, **args: str) -> dict[str, Any]:
    return {"thought": thought, "tool": tool, "args": args, "observation": observation}


_EXAMPLES: list[dict[str, Any]] = [
    {
        "tools": "- get_port(port_id: string): A port's name and country.\n"
        "- get_ship(ship_id: string): A ship's captain and port.",
        "task": "What is the country of the port of ship K7?",
        "steps": [
            _step("I need ship K7.", "get_ship", '{"captain": "Z2", "port": "H5"}', ship_id="K7"),
            _step(
                "The port is H5. The country of H5 is still missing.",
                "get_port",
                '{"name": "Brest", "country": "France"}',
                port_id="H5",
            ),
            {"thought": "The country is France. Nothing is missing."},
        ],
        "answer": "France",
    },
    {
        "tools": f"- get_tower(name: string): A tower's height and age.\n{_CALCULATOR}",
        "task": "How much taller is tower T1 than tower T6?",
        "steps": [
            _step("I need T1, then T6.", "get_tower", '{"height": 315, "age": 80}', name="T1"),
            _step(
                "T1 has 315. T6 is still missing.",
                "get_tower",
                '{"height": 128, "age": 44}',
                name="T6",
            ),
            _step(
                "T1 has 315, T6 has 128. The difference is still missing.",
                "calculator",
                "187",
                expression="315 - 128",
            ),
            {"thought": "The difference is 187. Nothing is missing."},
        ],
        "answer": "187",
    },
    {
        "tools": "- get_parcel(parcel_id: string): A parcel's item and count.\n"
        f"- get_item(item_id: string): An item's name and weight.\n{_CALCULATOR}",
        "task": "How much do the contents of parcel X9 weigh?",
        "steps": [
            _step("I need parcel X9.", "get_parcel", '{"item": "M4", "count": 13}', parcel_id="X9"),
            _step(
                "It has 13 of M4. The weight of M4 is still missing.",
                "get_item",
                '{"name": "mug", "weight": 271}',
                item_id="M4",
            ),
            _step(
                "One weighs 271. The total for 13 is still missing.",
                "calculator",
                "3523",
                expression="13 * 271",
            ),
            {"thought": "The total is 3523. Nothing is missing."},
        ],
        "answer": "3523",
    },
]
_IN_CHINESE = {
    "tools": "- driver(name: string): 查询司机的车队和年龄。\n"
    "- fleet(title: string): 查询车队所在的城市。",
    "task": "刘洋的车队在哪个城市？",
    "steps": [
        _step("I need 刘洋.", "driver", '{"车队": "红队", "年龄": 41}', name="刘洋"),
        _step("The 车队 is 红队. Its 城市 is still missing.", "fleet", "南京", title="红队"),
        {"thought": "The 城市 is 南京. Nothing is missing."},
    ],
    "answer": "南京",
}


def examples_for(task: str) -> list[dict[str, Any]]:
    return [*_EXAMPLES, _IN_CHINESE] if re.search(r"[\u4e00-\u9fff]", task) else _EXAMPLES


def check_grounded(answer: str, state: ReActState) -> None:
    """Once a run, turn down an answer with a number that is not in the conversation."""
    known = _numbers(" ".join(message.text for message in state["messages"]))
    doubted = any(UNGROUNDED in step["text"] for step in state["steps"])
    if known and not doubted and _numbers(answer) - known:
        raise Unreadable(UNGROUNDED)


def _numbers(text: str) -> set[float]:
    return {float(n) for n in re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))}
