"""What keeps a small model on track.

It copies its examples closely. It stops after the first call unless it sees chains of them, uses
every tool unless it sees some left unused, and translates a Chinese name unless it sees one passed
on. It repeats itself whatever it is told, and it gets arithmetic wrong in its head.
"""

import re
from collections.abc import Sequence
from typing import Any

from mullover.parsing.lenient_json import FormatError
from mullover.state.react import ReActState

UNGROUNDED = "no tool gave the number in your answer; get it with a tool"
# The thought before a call: one that says "Nothing is missing" can only go on to an answer.
UNFINISHED = {"type": "string", "pattern": r'^([^"\\\nN]|N[^"\\\no]|No[^"\\\nt]){1,300}$'}
_CALCULATOR = "calculator(expression: string): Do arithmetic."
_SHIPS = (
    "get_port(port_id: string): A port's name and country.",
    "get_ship(ship_id: string): A ship's captain and port.",
)
_STORE = (
    "stock(item: string): How many of an item we have.",
    "weight(item: string): The weight of one item in grams.",
)
_TRAINS = (
    "ticket(number: integer): The line and length of a trip.",
    "line(code: string): Describe a line.",
)
_PARCELS = (
    "get_parcel(parcel_id: string): A parcel's item and count.",
    "get_item(item_id: string): An item's name and weight.",
)
_DRIVERS = (
    "driver(name: string): 查询司机的车队和年龄。",
    "fleet(title: string): 查询车队所在的城市。",
)


def _call(thought: str, tool: str, observation: str, **args: Any) -> dict[str, Any]:
    return {"thought": thought, "tool": tool, "args": args, "observation": observation}


def _example(
    tools: Sequence[str], task: str, wanted: str, *calls: dict[str, Any], answer: str
) -> dict[str, Any]:
    """Every thought names `wanted`, which holds the model to the question."""
    first, *rest = calls
    steps = [
        first | {"thought": f"The task asks for the {wanted}. {first['thought']}"},
        *(c | {"thought": f"{c['thought']} The {wanted} is still missing."} for c in rest),
        {"thought": f"The {wanted} is {answer}. Nothing is missing."},
    ]
    listing = "\n".join(f"- {tool}" for tool in (*tools, _CALCULATOR))
    return {"tools": listing, "task": task, "steps": steps, "answer": answer}


_EXAMPLES = [
    _example(
        _STORE,
        "A shelf holds 26 rows of 17 jars. How many jars is that?",
        "number of jars",
        _call("It gives all the numbers.", "calculator", "442", expression="26 * 17"),
        answer="442",
    ),
    _example(
        _SHIPS,
        "What is the country of the port of ship K7?",
        "country",
        _call("I need ship K7.", "get_ship", '{"captain": "Z2", "port": "H5"}', ship_id="K7"),
        _call(
            "Its port is H5.", "get_port", '{"name": "Brest", "country": "France"}', port_id="H5"
        ),
        answer="France",
    ),
    _example(
        _STORE,
        "We use 140 of our nails. How many do we have then?",
        "rest",
        _call("I need the stock of nails.", "stock", "925", item="nail"),
        _call("We have 925, and use 140.", "calculator", "785", expression="925 - 140"),
        answer="785",
    ),
    _example(
        _TRAINS,
        "How much longer is line L1 than line L6?",
        "difference",
        _call("I need L1, then L6.", "line", "Coast Line, 12 stops, 315 km", code="L1"),
        _call("L1 has 315 km. I need L6.", "line", "Hill Line, 7 stops, 128 km", code="L6"),
        _call("L1 has 315, L6 has 128.", "calculator", "187", expression="315 - 128"),
        answer="187",
    ),
    _example(
        _TRAINS,
        "How many minutes does the trip on ticket 88 take?",
        "number of minutes",
        _call("I need ticket 88.", "ticket", "Line L3, 52 minutes", number=88),
        answer="52",
    ),
    _example(
        _PARCELS,
        "How much do the contents of parcel X9 weigh?",
        "total weight",
        _call("I need parcel X9.", "get_parcel", '{"item": "M4", "count": 13}', parcel_id="X9"),
        _call(
            "It has 13 of M4. I need M4.",
            "get_item",
            '{"name": "mug", "weight": 271}',
            item_id="M4",
        ),
        _call("It has 13, and one weighs 271.", "calculator", "3523", expression="13 * 271"),
        answer="3523",
    ),
]
_IN_CHINESE = _example(
    _DRIVERS,
    "刘洋的车队在哪个城市？",
    "城市",
    _call("I need 刘洋.", "driver", '{"车队": "红队", "年龄": 41}', name="刘洋"),
    _call("The 车队 is 红队.", "fleet", "南京", title="红队"),
    answer="南京",
)


def examples_for(task: str) -> list[dict[str, Any]]:
    return [*_EXAMPLES, _IN_CHINESE] if re.search(r"[\u4e00-\u9fff]", task) else _EXAMPLES


def check_grounded(answer: str, state: ReActState) -> None:
    """Once a run, turn down an answer with a number that is not in the conversation."""
    known = _numbers(" ".join(message.text for message in state["messages"]))
    doubted = any(UNGROUNDED in step["text"] for step in state["steps"])
    if known and not doubted and _numbers(answer) - known:
        raise FormatError(UNGROUNDED)


def _numbers(text: str) -> set[float]:
    return {float(n) for n in re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))}
