"""The many ways to write a digit or an operator, reduced to one."""

# Not NFKC, which would read 2² as 22 and 1½ as 11/2.
_ASCII = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | {
    ord(variant): plain
    for plain, variants in {"*": "×✕✖·⋅∗", "/": "÷∕⁄", "-": "−–", "(": "【", ")": "】"}.items()
    for variant in variants
}


def normalize(text: str) -> str:
    """`text` in lower case, with ASCII digits and operators, and single spaces."""
    return " ".join(text.translate(_ASCII).lower().split())
