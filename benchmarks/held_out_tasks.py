"""Tool tasks that no prompt was tuned on, with tools of other shapes. They are model-written."""

from mullover.tools import calculator

BOOKINGS = {7301: ("R12", 4), 7302: ("R40", 9)}
ROOMS = {"R12": ("Garden Suite", 3, 145), "R40": ("Attic", 1, 68)}
HARVESTS = {("hill", "wheat"): 2315, ("river", "wheat"): 1478, ("hill", "barley"): 590}
PRICES = {"wheat": 6, "barley": 4}
PATIENTS = {"赵敏": {"科室": "眼科", "年龄": 63}, "孙浩": {"科室": "骨科", "年龄": 38}}
HEADS = {"眼科": "周丽", "骨科": "吴刚"}


def booking(number: int) -> str:
    """Which room a booking is for, and for how long."""
    return "Room {}, {} nights".format(*BOOKINGS[number])


def room(code: str) -> str:
    """Describe a room."""
    return '"{}", {} beds, {} euros a night'.format(*ROOMS[code])


def harvest(farm: str, crop: str) -> int:
    """How many sacks of a crop (wheat, barley) a farm (hill, river) has harvested."""
    return HARVESTS[farm.lower(), crop.lower()]


def sack_price(crop: str) -> int:
    """The price of one sack of a crop."""
    return PRICES[crop.lower()]


def patient(name: str) -> dict:
    """查询病人的科室和年龄。"""
    return PATIENTS[name]


def head_of(department: str) -> str:
    """查询一个科室的主任。"""
    return HEADS[department]


TOOLS = {
    "hotel": [booking, room, calculator],
    "farms": [harvest, sack_price, calculator],
    "clinic": [patient, head_of, calculator],
}
# The tools, the task, its answer, and the calls that it needs.
TASKS = [
    ("hotel", "How many beds does room R12 have?", "3", 1),
    ("hotel", "For how many nights is booking 7302?", "9", 1),
    ("hotel", "What is the room of booking 7301 called?", "Garden Suite", 2),
    ("hotel", "I pay for one night in room R40 with 200 euros. What is my change?", "132", 2),
    ("hotel", "How many euros are owed for booking 7302?", "612", 3),
    ("hotel", "What does one night in both R12 and R40 cost in total?", "213", 3),
    ("farms", "How many sacks of barley did the hill farm harvest?", "590", 1),
    ("farms", "A barn takes 64 rows of 39 sacks. How many sacks is that?", "2496", 1),
    ("farms", "What do I pay for 287 sacks of wheat?", "1722", 2),
    ("farms", "The river farm sells 659 sacks of its wheat. How many does it keep?", "819", 2),
    ("farms", "How much more wheat did the hill farm harvest than the river one?", "837", 3),
    ("farms", "Count the sacks of wheat from both farms.", "3793", 3),
    ("clinic", "孙浩今年多少岁？", "38", 1),
    ("clinic", "赵敏所在科室的主任是谁？", "周丽", 2),
    ("clinic", "赵敏比孙浩大多少岁？", "25", 3),
]
