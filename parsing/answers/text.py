"""One spelling for an answer's text, and the part of it that is marked as the answer."""

import re
import unicodedata

from mullover.parsing.lenient_json import past_braces

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[^\S\n]+", " "),
        (r"[−–‐]", "-"),
        (r"[\u200b\ufeff`]|\\[,!()\[\]]|\\left\b|\\right\b", ""),
        (r"\\([$%#])", r"\1"),
        (r"\{,\}", ","),
        (r"\\(?:text|textbf|mathrm|mathbf) ?\{([^{}]*)\}", r" \1"),
        (r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r" \1/\2"),
        (r"⁄", "/"),
        (r"\\times|\\cdot|×|(?<=\d) ?x ?(?=\d)", "*"),
        (r"(?<=\d) ?\*\* ?(?=\d)", "^"),
        (r"(?<=\d) ?\* ?10\^\{?([-+]?\d+)\}?", r"e\1"),
        (r"(?<=\d)'(?=\d{3}(?!\d))", ","),
        (r" +", " "),
        (r"(?<=\d) ?([-*/]) ?(?=\d)", r"\1"),
        (r"= ?- (?=\d)", "= -"),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"[.?。] ?(?=or |或)", " "),  # An afterthought is still a hedge.
    ]
]
_MARK = re.compile(
    r"(?<!#)####(?= ?[-$]{0,2}\d[^ \n]{0,99}\Z)"
    r"|\banswer[* ]{0,3}(?:(?:is|was|would be|should be|will be)\b|[:=])"
    r"|\bfinal answer[* ]{0,3}\n|答案[* ]{0,3}(?:[应就]?该?[是为]|:)|(?<![回解])答:"
)
SENTENCE_END = re.compile(r"[.!?](?= |$)|[。\n]")
REASON = re.compile(r"\b(?:because|since|given that)\b|因为")
BOLD = re.compile(r"\*\*([^*]{1,80})(?<!:)\*\*(?!:)")
_ARTICLE = re.compile(r"\b(?:the|an?) (?=\w\w)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Punctuation that carries meaning: -5, 2.6, 3:30, 1 2, C#, a grade of B-.
_TEXT_PIECE = re.compile(
    r"(?P<kept>(?<![a-z])-(?=\d)|(?<=\d)[./:*](?=\d)|(?<=[a-z])#|(?<=\b[a-z])-{1,2}(?![\w-]))"
    r"|(?P<gap>(?<=\d)[ ,;\n]{1,4}(?=\d))|.",
    re.DOTALL,
)


def clean(text: str) -> str:
    """One spelling for case, width, dashes and LaTeX."""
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


def marked_part(text: str) -> str:
    """What the text marks as its answer, or "" if it marks nothing."""
    earlier, boxed, _ = text.rpartition("\\boxed{")
    if boxed and earlier.rstrip(" $").endswith((" or", "或")):
        return text.replace("\\boxed{", "").replace("}", "").replace("$", "")
    if boxed and (end := past_braces(text, len(earlier))):
        return text[len(earlier + boxed) : end - 1].strip()
    marks = list(_MARK.finditer(text))
    return text[marks[-1].end() :].lstrip(" \n:*") if marks else ""


def text_key(text: str) -> str:
    if not any(map(str.isalnum, text)):  # The signs are all there is to compare.
        return "".join(text.replace("**", "").split()).strip(".。\"'$") or text
    bare = _THOUSANDS.sub("", _ARTICLE.sub("", text.replace("**", "")))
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


def mentions(text: str, wanted: str) -> bool:
    words = r"\W{0,3}".join(re.findall(r"\w+", _ARTICLE.sub("", wanted[:200])))
    return bool(words and re.search(rf"(?<![a-z\d]){words}(?![a-z\d])", text))
