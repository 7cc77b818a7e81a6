"""The names and codes of countries and their states, from ISO 3166, in English and Chinese."""

import gettext
import re
import unicodedata
from collections import defaultdict
from functools import cache

import pycountry

_KIND = re.compile(
    r"^(?:the|state of) | (?:province|state|prefecture|sheng|shi)$"
    r"|(?<=..)(?:特别行政区|(?:壮族|回族|维吾尔)?自治区|[省市州县縣区])$"
)
_COMMON = {
    "GB": ("UK", "Britain", "Great Britain"),
    "US": ("America",),
    "AE": ("UAE",),
    "KR": ("Korea", "韩国"),
    "RU": ("Russia",),
    "TR": ("Turkey",),
}


def folded(name: str) -> str:
    """`name` without case, accents, punctuation, or a word such as "province"."""
    bare = _KIND.sub("", name.strip().casefold())
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", bare)))


def spellings(region: str) -> set[str]:
    """The folded names of all that `region` may stand for: ME is Maine, and Montenegro."""
    return {folded(region), *_names().get(folded(region), ())} - {""}


@cache
def _names() -> dict[str, set[str]]:
    known: dict[str, set[str]] = defaultdict(set)
    for domain, regions in (
        ("iso3166-1", pycountry.countries),
        ("iso3166-2", pycountry.subdivisions),
    ):
        chinese = [
            gettext.translation(domain, pycountry.LOCALES_DIR, [language], fallback=True)
            for language in ("zh_CN", "zh_TW")
        ]
        for fields in map(dict, regions):
            names = [fields[k] for k in ("name", "common_name", "official_name") if k in fields]
            names += [words.gettext(name) for words in chinese for name in names]
            names += _COMMON.get(fields.get("alpha_2", ""), ())
            codes = [fields[k] for k in ("alpha_2", "alpha_3", "code") if k in fields]
            for key in (*names, *codes, codes[0].rpartition("-")[2]):
                known[folded(key)].update(map(folded, names))
    return known
