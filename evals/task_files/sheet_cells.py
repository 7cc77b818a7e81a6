"""The text of a workbook's cell, which has both a value and a format to show it in."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

# Quoted or escaped text, padding, and a colour or locale. [h] is a count of hours.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\[\]]*\]')
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)


class Unclear(str):
    """A cell's value, where its format shows something else."""

    shown: str


def formatted(value: object, number_format: str) -> str:
    written = number_format.lower().partition(";")[0]
    codes = _LITERAL.sub("", written)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(value, codes, "%" if "%" in written else "")
    if isinstance(value, datetime):
        text = value.isoformat(" ").removesuffix(" 00:00:00")
        if "h" in codes and not re.search("[yd]", codes):
            return _either(text, _time(value.time(), codes))
        # What a spreadsheet makes of 1/2 or 3-4, in the year in which it was typed.
        return _either(text, "no year") if "d" in codes and "y" not in codes else text
    if isinstance(value, time | timedelta):
        return _time(value, codes)
    return "" if value is None else str(value).strip()


def _either(value: str, shown: str) -> str:
    cell = Unclear(value)
    cell.shown = shown
    return cell


def _number(value: float, codes: str, sign: str) -> str:
    value = value * 100 if "%" in codes else value
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if "?/" in codes:
        fraction = Fraction(value).limit_denominator(999)
        return f"{fraction}{sign}" if f"{float(fraction):.15g}" == text else text + sign
    if re.fullmatch("00+", codes) and text.isdigit():
        return text.zfill(len(codes)) + sign
    if "e" not in codes and (digits := re.search(r"[0#](?:\.([0#?]*))?(?![0#,])", codes)):
        shown = _ROUNDING.quantize(Decimal(text), Decimal(10) ** -len(digits[1] or ""))
        if shown != Decimal(text):
            return _either(text + sign, f"{shown:f}{sign}")
    return text + sign


def _time(value: time | timedelta, codes: str) -> str:
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    sign, total = "-" * (value < timedelta()), round(abs(value.total_seconds()), 3)
    minutes, seconds = divmod(total, 60)
    end = f":{seconds:06.3f}".rstrip("0").rstrip(".") if seconds or "s" in codes else ""
    if "h" not in codes and "s" in codes:
        return f"{sign}{minutes:0{2 if 'mm' in codes else 1}.0f}{end}"
    hours, minutes = divmod(int(minutes), 60)
    if "am/pm" in codes:
        return f"{hours % 12 or 12}:{minutes:02}{end} {'AM' if hours % 24 < 12 else 'PM'}"
    return f"{sign}{hours:0{2 if 'hh' in codes else 1}}:{minutes:02}{end}"
