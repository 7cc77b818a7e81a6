"""Tool tasks that no prompt was tuned on, with tools of other shapes. They are model-written."""

from mullover.tools import calculator

RENTALS = {6120: ("V7", 8), 6121: ("V2", 13)}
VANS = {"V2": ("Transit", 3, 74), "V7": ("Sprinter", 9, 118)}
VISITS = {("zoo", "may"): 4265, ("museum", "may"): 2790, ("zoo", "june"): 5130}
FEES = {"zoo": 14, "museum": 9}
PLAYERS = {"高翔": {"球队": "海狮队", "进球": 31}, "林涛": {"球队": "飞鹰队", "进球": 17}}
COACHES = {"海狮队": "马强", "飞鹰队": "何军"}


def rental(number: int) -> str:
    """Which van a rental is for, and for how long."""
    return "Van {}, {} days".format(*RENTALS[number])


def van(code: str) -> str:
    """Describe a van."""
    return "Model {}, {} seats, {} dollars a day".format(*VANS[code])


def visitors(place: str, month: str) -> int:
    """How many people visited a place (zoo, museum) in a month (May, June)."""
    return VISITS[place.lower(), month.lower()]


def entry_fee(place: str) -> int:
    """What one person pays to enter a place."""
    return FEES[place.lower()]


def player(name: str) -> dict:
    """查询球员的球队和进球数。"""
    return PLAYERS[name]


def coach(team: str) -> str:
    """查询一支球队的教练。"""
    return COACHES[team]


TOOLS = {
    "vans": [rental, van, calculator],
    "sights": [visitors, entry_fee, calculator],
    "league": [player, coach, calculator],
}
# The tools, the task, its answer, and the calls that it needs.
TASKS = [
    ("vans", "How many seats does van V7 have?", "9", 1),
    ("vans", "For how many days is rental 6121?", "13", 1),
    ("vans", "Which model is the van of rental 6120?", "Sprinter", 2),
    ("vans", "I have 500 dollars and rent van V2 for a day. How much is left?", "426", 2),
    ("vans", "How many dollars are owed for rental 6121?", "962", 3),
    ("vans", "What does one day with both V2 and V7 cost in total?", "192", 3),
    ("sights", "How many people visited the zoo in June?", "5130", 1),
    ("sights", "A hall has 53 rows of 28 chairs. How many chairs is that?", "1484", 1),
    ("sights", "What do 163 people pay to enter the museum?", "1467", 2),
    ("sights", "Of the zoo's visitors in May, 1587 were children. How many were not?", "2678", 2),
    ("sights", "How many more people visited the zoo than the museum in May?", "1475", 3),
    ("sights", "Count the zoo's visitors in May and June.", "9395", 3),
    ("league", "林涛进了多少个球？", "17", 1),
    ("league", "高翔所在球队的教练是谁？", "马强", 2),
    ("league", "高翔比林涛多进了几个球？", "14", 3),
]
