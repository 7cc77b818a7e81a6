"""More tasks to tune on, over a clinic's tools. They are model-written, and never reported."""

from typing import TypedDict


class Owner(TypedDict):
    id: str
    name: str
    phone: str


class Pet(TypedDict):
    id: str
    name: str
    species: str
    kg: float


class Visit(TypedDict):
    id: str
    vet: str
    fee: int
    paid: bool


class Vet(TypedDict):
    id: str
    name: str
    room: int


OWNERS = [
    Owner(id="W1", name="Ines Duarte", phone="555-0142"),
    Owner(id="W6", name="赵敏", phone="555-0177"),
]
PETS = {
    "W1": [
        Pet(id="E4", name="Biscuit", species="dog", kg=21),
        Pet(id="E7", name="Olive", species="cat", kg=4),
        Pet(id="E9", name="Rex", species="dog", kg=33),
    ],
    "W6": [Pet(id="E2", name="Mochi", species="rabbit", kg=2)],
}
VISITS = {
    "E2": [Visit(id="S11", vet="N3", fee=45, paid=True)],
    "E4": [
        Visit(id="S12", vet="N3", fee=80, paid=True),
        Visit(id="S15", vet="N8", fee=135, paid=False),
        Visit(id="S19", vet="N3", fee=62, paid=False),
    ],
    "E7": [Visit(id="S13", vet="N8", fee=58, paid=True)],
}
VETS = {"N3": Vet(id="N3", name="Dr Haas", room=12), "N8": Vet(id="N8", name="Dr Okoye", room=27)}


def search_owners(name: str) -> list[Owner]:
    """Owners whose name contains this text."""
    return [owner for owner in OWNERS if name in owner["name"]]


def pets_of(owner_id: str) -> list[Pet]:
    """An owner's pets."""
    return PETS.get(owner_id, [])


def visits_of(pet_id: str) -> list[Visit]:
    """A pet's visits. `vet` is the id of a vet."""
    return VISITS.get(pet_id, [])


def get_vet(vet_id: str) -> Vet:
    """A vet's details."""
    return VETS[vet_id]


TOOLS = [search_owners, pets_of, visits_of, get_vet]
TASKS = [
    ("look-up", "What is the phone number of Ines Duarte?", "555-0142"),
    ("look-up", "Which room is vet N8 in?", "27"),
    ("chain", "What species is the pet of 赵敏?", "rabbit"),
    ("chain", "What is the name of the vet who saw pet E7?", "Okoye"),
    ("sum", "What do the pets of Ines Duarte weigh together?", "58"),
    ("condition", "How much is still unpaid for pet E4?", "197"),
    ("condition", "What is Ines Duarte's heaviest pet called?", "Rex"),
    ("Chinese", "主人 W1 养了几只狗（dog）？", "2"),
    ("chain", "In which room did the most expensive visit of pet E4 take place?", "27"),
    ("sum", "What have all the visits of Ines Duarte's pets cost?", "335"),
    ("Chinese", "赵敏的宠物看病花了多少钱？", "45"),
    ("condition", "How many visits has Ines Duarte's dog Biscuit had?", "3"),
]
