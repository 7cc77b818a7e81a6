"""Thirty tasks over a town library's five tools, as `(kind, task, expected)`.

The set is model-written, without sight of the prompts. It is for reporting only, never for tuning.
"""

# ruff: noqa: E501
from typing import TypedDict


class Member(TypedDict):
    id: str
    name: str
    branch: str
    year_joined: int


class Book(TypedDict):
    id: str
    title: str
    author: str
    genre: str
    year: int
    pages: int


class Loan(TypedDict):
    book_id: str
    days_overdue: int
    fine: float


def _records(kind, *rows):
    return [dict(zip(kind.__annotations__, row, strict=True)) for row in rows]


MEMBERS = _records(
    Member,
    ("M17", "Alice Thornton", "Millbrook", 2009),
    ("M23", "Omar Haddad", "Quayside", 2016),
    ("M38", "Priya Nair", "Foxhill", 1998),
    ("M44", "Tom Becker", "Westgate", 2013),
    ("M52", "Grace Okafor", "Quayside", 2004),
    ("M69", "王丽华", "青石桥", 2011),
    ("M75", "陈志远", "柳树湾", 2007),
)
BOOKS = _records(
    Book,
    ("B104", "The Salt Ledger", "Nora Whitlock", "mystery", 1994, 327),
    ("B118", "Winter at Harrow Lock", "Nora Whitlock", "mystery", 2003, 412),
    ("B131", "Canals and Kings", "Nora Whitlock", "history", 1987, 268),
    ("B207", "Glass Orbit", "Felix Amado", "fantasy", 2014, 539),
    ("B226", "The Ninth Lantern", "Felix Amado", "fantasy", 2019, 463),
    ("B245", "Small Hours", "Felix Amado", "poetry", 2006, 87),
    ("B259", "A Map of Ashes", "Felix Amado", "fantasy", 2008, 371),
    ("B312", "Bread for Beginners", "Ingrid Solberg", "cookery", 2017, 194),
    ("B340", "The Herring Years", "Ingrid Solberg", "history", 2001, 356),
    ("B403", "江南旧雨", "林晚舟", "散文", 1996, 243),
    ("B427", "雾港来信", "林晚舟", "小说", 2012, 388),
    ("B461", "北坡的灯", "林晚舟", "小说", 2018, 296),
)
LOANS = {
    "M17": _records(Loan, ("B104", 13, 3.25), ("B207", 0, 0.0), ("B312", 34, 8.5)),
    "M23": _records(Loan, ("B340", 19, 4.75)),
    "M38": _records(Loan, ("B118", 7, 1.75), ("B245", 41, 10.25), ("B259", 26, 6.5)),
    "M44": _records(Loan, ("B226", 0, 0.0)),
    "M52": _records(Loan, ("B131", 0, 0.0), ("B226", 23, 5.75)),
    "M69": _records(Loan, ("B403", 17, 4.25), ("B461", 38, 9.5), ("B312", 0, 0.0)),
    "M75": _records(Loan, ("B427", 29, 7.25)),
}
CHECKOUTS = {"B104": 146, "B118": 83, "B131": 57, "B207": 219, "B226": 174, "B245": 31}
CHECKOUTS |= {"B259": 262, "B312": 128, "B340": 49, "B403": 67, "B427": 153, "B461": 94}


def find_member(name: str) -> Member:
    """Look up a library member by their full name."""
    for member in MEMBERS:
        if member["name"].casefold() == name.casefold():
            return member.copy()
    raise ValueError(f"No member named {name!r}")


def list_loans(member_id: str) -> list[Loan]:
    """List a member's current loans, with the fine in dollars owed on each."""
    if member_id not in LOANS:
        raise ValueError(f"No member with id {member_id!r}")
    return [loan.copy() for loan in LOANS[member_id]]


def get_book(book_id: str) -> Book:
    """Get the catalogue record of a book by its id."""
    for book in BOOKS:
        if book["id"] == book_id:
            return book.copy()
    raise ValueError(f"No book with id {book_id!r}")


def books_by_author(author: str, genre: str | None = None) -> list[str]:
    """List the ids of an author's books, optionally only those of one genre."""
    books = [book for book in BOOKS if book["author"].casefold() == author.casefold()]
    if not books:
        raise ValueError(f"No author named {author!r}")
    return [book["id"] for book in books if not genre or book["genre"] == genre.casefold()]


def times_borrowed(book_id: str) -> int:
    """Return how many times a book has been borrowed in all."""
    return CHECKOUTS[get_book(book_id)["id"]]


TOOLS = [find_member, list_loans, get_book, books_by_author, times_borrowed]

# fmt: off
TASKS = [
    ("look-up", "Which branch is Priya Nair registered at?", "Foxhill"),
    ("chain", "Omar Haddad has one book out. What's it called?", "The Herring Years"),
    ("sum", "How much does Alice Thornton owe in fines altogether?", "11.75"),
    ("condition", "Grace Okafor got a reminder about a late book but can't remember which. Give me the title of the one that is overdue.", "The Ninth Lantern"),
    ("Chinese", "请问王丽华是在哪个分馆登记的？", "青石桥"),
    ("look-up", "how many pages is book B259", "371"),
    ("chain", "I'm after the poetry collection by Felix Amado. Could you tell me its title?", "Small Hours"),
    ("sum", "I plan to read everything the library has by Nora Whitlock. How many pages is that in total?", "1007"),
    ("condition", "Of books B118 and B340, take the one published earlier and tell me who wrote it.", "Ingrid Solberg"),
    ("Chinese", "陈志远现在借着的那本书叫什么名字？", "雾港来信"),
    ("look-up", "For the annual report I need the number of times B207 has been borrowed.", "219"),
    ("chain", "Who is the author of the book that Tom Becker currently has on loan?", "Felix Amado"),
    ("sum", "Across Priya Nair's loans, what is the largest number of days overdue?", "41"),
    ("condition", "Add up the fines for member M38, counting only loans that are more than 20 days late.", "16.75"),
    ("Chinese", "帮我算一下，馆里林晚舟写的书加起来一共有多少页？", "927"),
    ("look-up", "A book came back without its cover, and the sticker says B131. What is the title?", "Canals and Kings"),
    ("chain", "How many times has Ingrid Solberg's cookery book been checked out?", "128"),
    ("sum", "Total checkouts for all of Felix Amado's books, please.", "686"),
    ("condition", "If Tom Becker has anything overdue, tell me his fine. Otherwise just tell me the name of his branch.", "Westgate"),
    ("Chinese", "王丽华借的书里，逾期超过30天的是哪一本？请告诉我书名。", "北坡的灯"),
    ("look-up", "In what year did Grace Okafor join the library?", "2004"),
    ("chain", "Omar Haddad is at the desk and wants to know how many days late his loan is.", "19"),
    ("sum", "What's the average page count of the books member M38 has out right now?", "290"),
    ("condition", "Which of Nora Whitlock's books came out after 2000? I need the title.", "Winter at Harrow Lock"),
    ("Chinese", "编号为 B403 的书是哪一年出版的？", "1996"),
    ("look-up", "Quick check: what genre is B104 filed under?", "mystery"),
    ("chain", "Find the publication year of the history book written by Nora Whitlock.", "1987"),
    ("sum", "Member M52 is taking all her borrowed books on holiday. How many pages do they come to?", "731"),
    ("condition", "Compare Alice Thornton and Omar Haddad: which branch does the one who joined first belong to?", "Millbrook"),
    ("Chinese", "我想知道会员 M75 正在借的那本书，累计被借阅过多少次。", "153"),
]
# fmt: on
