"""One spelling for an answer's text."""

import re
import unicodedata

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[^\S\n]+", " "),
        (r"[−–‐]", "-"),
        (r",\\! ", ","),
        (r"[\u200b\ufeff`]|\\[,!()\[\]]|\\left\b|\\right\b", ""),
        (r"(?<!\\)\$\$?((?:[^$\n\\]|\\.){1,200}+)\$\$?(?![\d$])", r"\1"),
        (r"\\([$%# ])", r"\1"),
        (r" ?(?:\^ ?(?:\\circ|\{\\circ\})|\\degree)", "°"),
        (r"\\pi(?![a-z])", "π"),
        (r"\\[dt]frac", r"\\frac"),
        (r"\\frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
        (r"\{,\}", ","),
        (r"\\(?:text|textbf|mathrm|mathbf) ?\{([^{}]*)\}", r" \1"),
        (r"\\frac\{(-?[\d.]+)\}\{([\d.]+)\}", r" \1/\2"),
        (r"(?<![^ {=])- +(?=[\d.]+/)(?<!\d - )", "-"),
        (r"⁄", "/"),
        (r"\\times|\\cdot|×|(?<=\d) ?x ?(?=\d)", "*"),
        (r"(?<=\d) ?\*\* ?(?=\d)", "^"),
        (r"(?<=\d) ?\* ?10\^\{?([-+]?\d+)\}?", r"e\1"),
        (r"(?<=\d)'(?=\d{3}(?!\d))", ","),
        (r" +", " "),
        (r"(?<=\d) ?([-*/]) ?(?=\d)", r"\1"),
        (r"= ?- (?=\d)", "= -"),
        (r"\*\*", ""),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"[.?。] ?(?=or |或)", " "),  # An afterthought is still a hedge.
    ]
]
SENTENCE_END = re.compile(r"[.!?](?= |$)|[。\n]")
FORMULA = re.compile(r"[\\+^=*<>|√π]|(?<![a-z]{2}) ?[-/] ?(?:[a-z](?![a-z])|\()|\b[a-z] ?[-/] ?\d")
_ARTICLE = re.compile(r"\b(?:the|an?) (?=\w\w)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Punctuation that carries meaning: -5, 2.6, 3:30, 1 2, C#, a grade of B-.
_TEXT_PIECE = re.compile(
    r"(?P<kept>(?<![a-z])-(?=\d)|(?<=\d)[./:*](?=\d)|(?<=[a-z])#|%|(?<=\b[a-z])-{1,2}(?![\w-]))"
    r"|(?P<gap>(?<=\d)[ ,;\n]{1,4}(?=\d))|.",
    re.DOTALL,
)


def clean(text: str) -> str:
    """One spelling for case, width, dashes, bold type and LaTeX."""
    # Folded as they stand, 1½ would be 11/2 and 10² would be 102.
    text = re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", text)
    text = re.sub(r"[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = re.sub(r"(?<=\d)[\u2009\u202f\xa0](?=\d{3}(?!\d))", ",", text)
    # In pieces, as sorting a long run of accents takes quadratic time.
    pieces = (text[start : start + 256] for start in range(0, len(text), 256))
    text = "".join(unicodedata.normalize("NFKD", piece) for piece in pieces).casefold()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def text_key(text: str) -> str:
    # In a formula, and where there is nothing else, every sign counts.
    if FORMULA.search(text) or not any(map(str.isalnum, text)):
        return re.sub(r"\{(\w)\}", r"\1", "".join(text.split())).strip(".。\"'$") or text
    bare = _THOUSANDS.sub("", _ARTICLE.sub("", text))
    key = "".join(
        " " if piece["gap"] else piece[0]
        for piece in _TEXT_PIECE.finditer(bare)
        if piece.lastgroup or (unicodedata.category(piece[0])[0] in "LMNS" and piece[0] != "$")
    )
    return key or text


def same_text(given: str, wanted: str) -> bool:
    """Brackets may be left out, but not exchanged: [1, 2) is not [1, 2]."""
    brackets = [re.sub(r"[^()\[\]{}]", "", text) for text in (given, wanted)]
    exchanged = all(brackets) and brackets[0] != brackets[1]
    return not exchanged and text_key(given) == text_key(wanted)


def words(text: str) -> set[str]:
    """Without articles and accents. Chinese has no spaces, so there each two characters are one."""
    text = re.sub("[\u0300-\u036f]", "", _ARTICLE.sub("", text))
    pairs = re.findall(r"(?=([一-鿿]{2}))", text)
    return {*pairs, *re.findall(r"[^\W一-鿿]+", text)}
