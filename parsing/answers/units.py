"""One spelling for the words after a number. Nothing is converted."""

import re
from itertools import groupby

from mullover.parsing.answers.text import clean

# The symbol comes first. A plural in -s is understood.
_SPELLINGS = """
km kilometer kilometre 公里 千米; m meter metre 米; cm centimeter centimetre 厘米;
mm millimeter millimetre 毫米; mi mile 英里; yd yard; ft foot feet 英尺; in inch inches 英寸;
kg kilogram kilo 千克 公斤; g gram 克; mg milligram 毫克; t ton tonne 吨; lb pound 磅; oz ounce;
l liter litre 升; ml milliliter millilitre 毫升; gal gallon; ms millisecond 毫秒;
s sec second 秒 秒钟; min minute 分钟; h hr hour 小时 个小时; d day 天; wk week 周; mo month 个月;
yr year 年 岁;
$ usd dollar 美元; € eur euro 欧元; cny yuan rmb 元 块; ° deg degree 度;
c celsius centigrade; f fahrenheit; k kelvin; n newton; j joule; kj kilojoule; w watt; kw kilowatt;
v volt; amp ampere; hz hertz; pa pascal; mol mole; cal calorie; kcal kilocalorie; kb kilobyte;
mb megabyte; gb gigabyte; tb terabyte; / per 每; ^2 square sq squared 平方; ^3 cubic cubed 立方
"""
_SYMBOLS = {
    spelling: spellings[0]
    for spellings in map(str.split, clean(_SPELLINGS).split(";"))
    for spelling in spellings
}
_COMPOUNDS = {"mph": "mi/h", "kph": "km/h", "kmh": "km/h", "摄氏度": "°c", "an hour": "/h"}
_COMPOUNDS |= {"years old": "yr", "year old": "yr"}
_HAN = sorted((name for name in _SYMBOLS if not name.isascii()), key=len, reverse=True)
_PIECE = re.compile(rf"{'|'.join(_HAN)}|[a-z]+|\^[23]|[/°$€£¥₹]|[^\W\d_]|[,;(]")
UNITS = frozenset(_SYMBOLS.values())
_POWERS = ("^2", "^3")


def symbols_of(text: str) -> list[str]:
    for compound, parts in _COMPOUNDS.items():
        text = text.replace(compound, parts)
    pieces = _PIECE.findall(text)
    singular = [p if p in _SYMBOLS else p.removesuffix("s") for p in pieces]
    symbols = [symbol for symbol, _ in groupby(_SYMBOLS.get(p, p) for p in singular)]
    if len(symbols) > 1 and symbols[0] in _POWERS:  # Square metres are m^2.
        symbols[:2] = symbols[1], symbols[0]
    return symbols[1:] if symbols[:1] == ["°"] and symbols[1:2] in (["c"], ["f"]) else symbols
