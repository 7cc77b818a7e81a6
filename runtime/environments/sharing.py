"""Runs that share an environment. A graph that may undo its tries has it to itself, from its
first call until it ends or pauses. Any other only waits while such a graph has it."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from mullover.runtime.concurrency.modes import Signal, Work
from mullover.runtime.concurrency.order import Order, Place
from mullover.tools.environment import Environment

InTime = Callable[[Work[Any]], Coroutine[Any, Any, Any]]


@dataclass
class Users:
    order: Order = field(default_factory=Order)
    last_writer: object = None  # The run in this process that last called a tool which may write.


_users: WeakKeyDictionary[Environment, Users] = WeakKeyDictionary()


def users_of(environment: Environment) -> Users:
    return _users.setdefault(environment, Users())


async def place_in(order: Order, alone: bool, in_time: InTime) -> Place:
    place, earlier = order.join(alone)
    try:
        for other in earlier:
            await in_time(other.wait)
    except BaseException:
        order.leave(place)
        raise
    return place


class Holds:
    """What one graph has to itself. The work within it has an order of its own."""

    def __init__(self) -> None:
        self.within: dict[Environment, Order] = {}
        self.taking: dict[None, Signal] = {}
        self._places: list[tuple[Order, Place]] = []

    async def take(self, environment: Environment, order: Order, in_time: InTime) -> None:
        self._places.append((order, await place_in(order, True, in_time)))
        self.within[environment] = Order()

    def release(self) -> None:
        places, self._places, self.within = self._places, [], {}
        for order, place in places:
            order.leave(place)
