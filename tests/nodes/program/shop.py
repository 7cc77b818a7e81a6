"""Tools and replies that the tests of `program` share."""

from langchain_core.tools import StructuredTool


def block(code):
    return f"I will run this.\n```python\n{code}\n```"


def outputs(result):
    steps = result["steps"]
    return [s["text"] for s in steps if s["kind"] == "observation" and "block" in s["data"]]


def shop(made):
    """Tools that add each of their calls to `made`."""

    def price(item: int, times: int = 1) -> int:
        """The price of an item."""
        made.append(("price", item))
        if item < 0:
            raise ValueError("no such item")
        return item * 10 * times

    def pay(amount: float) -> str:
        """Pay an amount."""
        made.append(("pay", amount))
        return f"receipt-{len(made)}"

    def count(shelf: str) -> int:
        """Count a shelf."""
        return len(shelf)

    return [price, pay, StructuredTool.from_function(count, name="depot.count")]
