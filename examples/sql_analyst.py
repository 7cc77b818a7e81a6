"""An analyst that answers a question about a SQLite database or a CSV file. It only reads.

    python examples/sql_analyst.py
    python examples/sql_analyst.py sales.csv "Which region sold the most?"

With no arguments it works on orders.csv in the current folder, and makes that sample if it is
missing. The right answer is Noor, who owes 165.
"""

import sys
from pathlib import Path

from mullover import react
from mullover.tools import sqlite

TASK = "Which customer has the largest sum of amount over orders with the status 'unpaid'?"
SAMPLE = """customer,amount,status
Ada,40,unpaid
Ada,300,paid
Noor,90,unpaid
Noor,75,unpaid
Lei,120,unpaid
Lei,500,paid
"""


def main(name: str = "", *words: str) -> None:
    file = Path(name or "orders.csv")
    if not name and not file.exists():
        file.write_text(SAMPLE)
    result = react(None, [sqlite(file)]).invoke({"task": " ".join(words) or TASK})
    print(f"{result['answer']}\n\n{result['status']} {result['reason']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
