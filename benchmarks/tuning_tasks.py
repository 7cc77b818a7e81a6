"""The tasks on which the small model's prompts are tuned. They are model-written, and no figure
is reported from them."""

from typing import TypedDict


class Customer(TypedDict):
    id: str
    name: str
    city: str
    tier: str


class Line(TypedDict):
    sku: str
    quantity: int


class Order(TypedDict):
    id: str
    customer_id: str
    status: str
    total: float
    lines: list[Line]


class Product(TypedDict):
    sku: str
    name: str
    price: float
    supplier: str


def _table(kind, *rows):
    return {row[0]: dict(zip(kind.__annotations__, row, strict=True)) for row in rows}


def _lines(**quantities):
    return [{"sku": sku, "quantity": count} for sku, count in quantities.items()]


CUSTOMERS = _table(
    Customer,
    ("C2", "Mara Rossi", "Turin", "gold"),
    ("C4", "Oskar Berg", "Malmo", "basic"),
    ("C9", "王芳", "成都", "gold"),
)
PRODUCTS = _table(
    Product,
    ("P3", "lamp", 48, "Lumo"),
    ("P5", "kettle", 29, "Brewster"),
    ("P8", "stool", 67, "Oakline"),
)
ORDERS = _table(
    Order,
    ("A17", "C4", "shipped", 938, _lines(P8=14)),
    ("A52", "C9", "pending", 279, _lines(P3=4, P5=3)),
    ("B06", "C2", "shipped", 667, _lines(P5=23)),
    ("B31", "C2", "cancelled", 182, _lines(P3=1, P8=2)),
    ("B44", "C2", "shipped", 240, _lines(P3=5)),
    ("D70", "C9", "shipped", 402, _lines(P8=6)),
)
STOCK = {"P3": {"north": 12, "south": 31}, "P5": {"north": 0, "south": 7}, "P8": {"north": 55}}


def find_customer(name: str) -> Customer:
    """Find a customer by name."""
    for customer in CUSTOMERS.values():
        if customer["name"] == name:
            return customer
    raise ValueError(f"no customer is named {name}")


def list_orders(customer_id: str) -> list[str]:
    """The ids of a customer's orders."""
    if customer_id not in CUSTOMERS:
        raise ValueError(f"unknown customer id {customer_id}")
    return [key for key, order in ORDERS.items() if order["customer_id"] == customer_id]


def get_order(order_id: str) -> Order:
    """An order with its lines."""
    return ORDERS[order_id]


def get_product(sku: str) -> Product:
    """A product's details."""
    return PRODUCTS[sku]


def stock(sku: str, warehouse: str | None = None) -> int:
    """Units in stock, in one warehouse (north or south) or in all."""
    return STOCK[sku].get(warehouse, 0) if warehouse else sum(STOCK[sku].values())


TOOLS = [find_customer, list_orders, get_order, get_product, stock]
TASKS = [
    ("look-up", "Which city does Oskar Berg live in?", "Malmo"),
    ("chain", "Who supplies the product in order A17?", "Oakline"),
    ("sum", "What do all of Mara Rossi's orders add up to?", "1089"),
    ("condition", "How much has Mara Rossi spent, not counting cancelled orders?", "907"),
    ("Chinese", "王芳一共下了几个订单？", "2"),
    ("look-up", "How many units of P3 do we have?", "43"),
    ("chain", "Oskar Berg has one order. What is the name of the product in it?", "stool"),
    ("sum", "How many items are in order A52 altogether?", "7"),
    ("condition", "Give me the id of customer C2's largest order.", "B06"),
    ("Chinese", "王芳已发货（shipped）的订单总金额是多少？", "402"),
    ("chain", "How many are in stock of the product that was ordered in B06?", "7"),
    ("sum", "What is the stock of P3, P5 and P8 worth at list price?", "5952"),
    ("condition", "Gold customers get 10% off. What would Mara Rossi pay for one P3?", "43.2"),
    ("Chinese", "订单 D70 里的商品叫什么名字？", "stool"),
    (
        "condition",
        "Name the product in order A52 that the north warehouse has run out of.",
        "kettle",
    ),
    ("chain", "What's the status of Oskar Berg's order?", "shipped"),
]
