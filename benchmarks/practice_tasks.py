"""Tasks over a haulage firm's five tools, as `(kind, task, expected)`: 24 to practise on, and 24
of the same eight kinds to test on. They are model-written, and no prompt is tuned on them."""

from random import Random
from typing import TypedDict


class Driver(TypedDict):
    id: str
    name: str
    depot_id: str
    truck_id: str


class Truck(TypedDict):
    id: str
    make: str
    capacity: int


class Trip(TypedDict):
    id: str
    km: int
    late: bool
    client_id: str


class Place(TypedDict):
    id: str
    name: str
    city: str


_random = Random(7)
_NAMES = "Ana Ruiz,Ben Cole,李伟,Dara Singh,陈静,Finn Moss".split(",")  # noqa: SIM905
_CITIES = "Leeds Porto Graz Lyon Gdansk Cork Bergen Split Ghent Basel Turku Bari".split()  # noqa: SIM905
_MAKES = "Volvo Scania Iveco Renault Isuzu Hino".split()  # noqa: SIM905
DEPOTS = [Place(id=f"D{n + 3}", name=f"Depot {n + 3}", city=_CITIES[n]) for n in range(6)]
CLIENTS = [Place(id=f"K{n + 21}", name=f"Client {n + 21}", city=_CITIES[n + 6]) for n in range(6)]
TRUCKS = [Truck(id=f"T{n + 40}", make=m, capacity=9 + 3 * n) for n, m in enumerate(_MAKES)]
DRIVERS = [
    Driver(id=f"V{n + 11}", name=name, depot_id=DEPOTS[n - 2]["id"], truck_id=TRUCKS[n - 3]["id"])
    for n, name in enumerate(_NAMES)
]
TRIPS = {
    driver["id"]: [
        Trip(
            id=f"R{n}{m}",
            km=_random.randrange(60, 900),
            late=m % 2 == n % 2,
            client_id=_random.choice(CLIENTS)["id"],
        )
        for m in range(3 + n % 3)
    ]
    for n, driver in enumerate(DRIVERS)
}


def _find(records, key, value):
    if found := [record for record in records if record[key] == value]:
        return found[0]
    raise ValueError(f"Nothing has the {key} {value!r}.")


def find_driver(name: str) -> Driver:
    """Find a driver by full name."""
    return _find(DRIVERS, "name", name)


def get_truck(truck_id: str) -> Truck:
    """A truck's make, and its capacity in tonnes."""
    return _find(TRUCKS, "id", truck_id)


def list_trips(driver_id: str) -> list[Trip]:
    """A driver's trips."""
    return TRIPS.get(driver_id, [])


def get_depot(depot_id: str) -> Place:
    """A depot's details."""
    return _find(DEPOTS, "id", depot_id)


def get_client(client_id: str) -> Place:
    """A client's details."""
    return _find(CLIENTS, "id", client_id)


def _tasks(driver, wording):
    trips, truck = TRIPS[driver["id"]], get_truck(driver["truck_id"])
    longest = max(trips, key=lambda trip: trip["km"])
    kinds = [
        (
            "look-up",
            driver["truck_id"],
            "What is the id of {}'s truck?",
            "Which truck id has {} got?",
        ),
        ("chain", truck["make"], "What make is {}'s truck?", "Who made the truck that {} drives?"),
        (
            "chain",
            get_depot(driver["depot_id"])["city"],
            "In which city is {}'s depot?",
            "Which city is {} based in, going by the depot?",
        ),
        (
            "sum",
            sum(trip["km"] for trip in trips),
            "How many km has {} driven in all?",
            "What is the total distance of the trips of {}?",
        ),
        (
            "condition",
            sum(trip["late"] for trip in trips),
            "How many of {}'s trips were late?",
            "Count the late trips of {}.",
        ),
        (
            "chain",
            get_client(longest["client_id"])["city"],
            "In which city is the client of {}'s longest trip?",
            "Take the longest trip of {}. Which city is its client in?",
        ),
        ("Chinese", truck["capacity"], "{}的卡车能装多少吨？", "{}开的那辆车载重是几吨？"),
        (
            "Chinese",
            sum(trip["km"] for trip in trips if not trip["late"]),
            "{}准时的行程一共多少公里？",
            "不算迟到的行程，{}总共跑了多少公里？",
        ),
    ]
    return [(kind, texts[wording].format(driver["name"]), str(a)) for kind, a, *texts in kinds]


TOOLS = [find_driver, get_truck, list_trips, get_depot, get_client]
PRACTICE = [task for driver in DRIVERS[:3] for task in _tasks(driver, 0)]
TASKS = [task for driver in DRIVERS[3:] for task in _tasks(driver, 1)]
