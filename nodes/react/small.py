"""Worked examples for a small model.

It stops after the first call unless it sees chains of them, with thoughts that repeat what is
known, name what is missing, and say which tool gives it.
"""

from typing import Any

_CALCULATOR = "- calculator(expression: string): Do arithmetic."


def _step(thought: str, tool: str, observation: str, **args: str) -> dict[str, Any]:
    return {"thought": thought, "tool": tool, "args": args, "observation": observation}


EXAMPLES: list[dict[str, Any]] = [
    {
        "tools": "- get_port(port_id: string): A port's name and country.\n"
        "- get_ship(ship_id: string): A ship's captain and port.",
        "task": "In which country is ship K7 at home?",
        "steps": [
            _step(
                "K7 is a ship, so I start with get_ship.",
                "get_ship",
                '{"captain": "Z2", "port": "H5"}',
                ship_id="K7",
            ),
            _step(
                "The task asks for a country, and I see none yet. get_port gives the country of "
                "port H5.",
                "get_port",
                '{"name": "Brest", "country": "France"}',
                port_id="H5",
            ),
            {"thought": "The task asks for a country, and it is France."},
        ],
        "answer": "France",
    },
    {
        "tools": f"- get_tower(name: string): A tower's height and age.\n{_CALCULATOR}",
        "task": "How much taller is tower T1 than tower T6?",
        "steps": [
            _step(
                "I need both T1 and T6. I start with get_tower for T1.",
                "get_tower",
                '{"height": 315, "age": 80}',
                name="T1",
            ),
            _step(
                "The height of T1 is 315. get_tower gives the height of T6.",
                "get_tower",
                '{"height": 128, "age": 44}',
                name="T6",
            ),
            _step(
                "The heights are 315 and 128. calculator gives the difference.",
                "calculator",
                "187",
                expression="315 - 128",
            ),
            {"thought": "The task asks for the difference, and it is 187."},
        ],
        "answer": "187",
    },
    {
        "tools": "- get_parcel(parcel_id: string): A parcel's item and count.\n"
        f"- get_item(item_id: string): An item's name and weight.\n{_CALCULATOR}",
        "task": "What is the whole weight of parcel X9?",
        "steps": [
            _step(
                "X9 is a parcel, so I start with get_parcel.",
                "get_parcel",
                '{"item": "M4", "count": 13}',
                parcel_id="X9",
            ),
            _step(
                "The task asks for a weight, and I see none yet. get_item gives the weight of "
                "item M4.",
                "get_item",
                '{"name": "mug", "weight": 271}',
                item_id="M4",
            ),
            _step(
                "One weighs 271, and the count is 13. calculator gives the whole weight.",
                "calculator",
                "3523",
                expression="271 * 13",
            ),
            {"thought": "The task asks for the whole weight, and it is 3523."},
        ],
        "answer": "3523",
    },
]
