"""Tasks that need one to three dependent tool calls. They are model-written."""

from mullover.tools import calculator

ORDERS = {
    "A17": {"customer": "C4", "product": "P8", "quantity": 14},
    "A52": {"customer": "C9", "product": "P3", "quantity": 37},
    "B06": {"customer": "C2", "product": "P5", "quantity": 23},
}
PRODUCTS = {
    "P3": {"name": "lamp", "price": 48},
    "P5": {"name": "kettle", "price": 29},
    "P8": {"name": "stool", "price": 67},
}
CUSTOMERS = {
    "C2": {"name": "Mara", "city": "Turin"},
    "C4": {"name": "Oskar", "city": "Malmo"},
    "C9": {"name": "Lin", "city": "Chengdu"},
}
EMPLOYEES = {
    "E11": {"name": "Tomas", "department": "D3", "salary": 4150},
    "E27": {"name": "Priya", "department": "D8", "salary": 5320},
    "E40": {"name": "Jonas", "department": "D3", "salary": 3875},
}
DEPARTMENTS = {
    "D3": {"title": "Design", "floor": 6, "budget": 91000},
    "D8": {"title": "Logistics", "floor": 11, "budget": 57400},
}
FLIGHTS = {
    "LH204": {"destination": "Lisbon", "distance_km": 1870, "seats": 186},
    "QF93": {"destination": "Nairobi", "distance_km": 6340, "seats": 254},
}
TEMPERATURES = {"Lisbon": 19, "Nairobi": 27, "Oslo": -4}


def get_order(order_id: str) -> dict:
    """An order's customer, product and quantity."""
    return ORDERS[order_id]


def get_product(product_id: str) -> dict:
    """A product's name and price."""
    return PRODUCTS[product_id]


def get_customer(customer_id: str) -> dict:
    """A customer's name and city."""
    return CUSTOMERS[customer_id]


def find_employee(employee_id: str) -> dict:
    """Look up an employee: name, department and monthly salary."""
    return EMPLOYEES[employee_id]


def find_department(department_id: str) -> dict:
    """Look up a department: title, floor and budget."""
    return DEPARTMENTS[department_id]


def flight_info(flight: str) -> dict:
    """The destination, distance and seats of a flight number."""
    return FLIGHTS[flight]


def temperature(city: str) -> int:
    """The temperature in a city, in degrees Celsius."""
    return TEMPERATURES[city]


TOOLS = {
    "sums": [calculator],
    "shop": [get_order, get_product, get_customer, calculator],
    "staff": [find_employee, find_department, calculator],
    "travel": [flight_info, temperature, calculator],
}
# The tools, the task, its answer, and the calls that it needs.
TASKS = [
    ("sums", "17 boxes of 24 pens and 35 loose pens: how many pens?", "443", 1),
    ("sums", "What is 4837 times 29?", "140273", 1),
    ("sums", "A bill of 1764 is shared equally by 12 people. What does each pay?", "147", 1),
    ("sums", "A tank holds 9350 litres and 2785 leak out. How many are left?", "6565", 1),
    ("sums", "每箱有36个苹果，48箱一共有多少个苹果？", "1728", 1),
    ("shop", "What is the price of product P5?", "29", 1),
    ("shop", "Which city does customer C9 live in?", "Chengdu", 1),
    ("shop", "What is the name of the customer who placed order A17?", "Oskar", 2),
    ("shop", "To which city does order B06 go?", "Turin", 2),
    ("shop", "What is the name of the product in order A52?", "lamp", 2),
    ("shop", "What do 19 units of product P8 cost?", "1273", 2),
    ("shop", "What is the total cost of order A17?", "938", 3),
    ("shop", "How much must be paid for order A52 in all?", "1776", 3),
    ("shop", "How much more does product P8 cost than product P5?", "38", 3),
    ("shop", "订单B06的总价是多少？", "667", 3),
    ("staff", "What is the monthly salary of employee E27?", "5320", 1),
    ("staff", "What is the budget of department D8?", "57400", 1),
    ("staff", "On which floor does employee E11 work?", "6", 2),
    ("staff", "What is the title of the department of employee E27?", "Logistics", 2),
    ("staff", "How much does employee E40 earn in 12 months?", "46500", 2),
    ("staff", "What is left of the budget of department D3 after spending 23450?", "67550", 2),
    ("staff", "What is the sum of the monthly salaries of employees E11 and E27?", "9470", 3),
    ("staff", "What is a quarter of the budget of the department of employee E27?", "14350", 3),
    ("travel", "How many seats has flight QF93?", "254", 1),
    ("travel", "What is the temperature in Oslo?", "-4", 1),
    ("travel", "How warm is it at the destination of flight LH204?", "19", 2),
    ("travel", "How many km are 7 trips on flight LH204?", "13090", 2),
    ("travel", "Flight QF93 has 178 passengers. How many seats are empty?", "76", 2),
    ("travel", "How many degrees warmer is Nairobi than Lisbon?", "8", 3),
    ("travel", "How many seats have flights LH204 and QF93 together?", "440", 3),
]
