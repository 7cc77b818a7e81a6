"""Arithmetic on fractions of bounded size: exact where it can be, else to 60 digits."""

import decimal
import math
from decimal import Decimal
from fractions import Fraction

MAX_DIGITS = 1000
OUT_OF_RANGE = f"A number is too large or too small: the limit is {MAX_DIGITS} digits."

_LIMIT = 10**MAX_DIGITS
_MAX_EXPONENT = 10**15  # Past this, rounding the base to working digits would show in the result.
_WORKING_DIGITS = 60
_TRUSTED_DIGITS = 40
_SHOWN_DIGITS = 15
_EXACT_PLACES = 50


class Arithmetic:
    """The operations of one calculation. Remembers whether any of them had to round."""

    def __init__(self) -> None:
        self.exact = True

    def bounded(self, value: Fraction) -> Fraction:
        if value and not Fraction(1, _LIMIT) < abs(value) < _LIMIT:
            raise ValueError(OUT_OF_RANGE)
        if value.denominator < _LIMIT:
            return value
        self.exact = False
        return Fraction(_to_decimal(value, _WORKING_DIGITS))

    def pi(self) -> Fraction:
        self.exact = False
        return Fraction("3.14159265358979323846264338327950288419716939937510582097494")

    def power(self, base: Fraction, exponent: Fraction) -> Fraction:
        if abs(exponent) > _MAX_EXPONENT:
            raise ValueError("The exponent is too large.")
        if base == 0 and exponent < 0:
            raise ZeroDivisionError
        if exponent.denominator == 1:
            digits = math.log10(max(abs(base.numerator), base.denominator))
            if digits * abs(exponent) <= MAX_DIGITS:
                return self.bounded(base**exponent.numerator)
        elif base < 0:
            raise ValueError("A negative number has no real root or fractional power here.")
        elif exponent == Fraction(1, 2):
            root = Fraction(math.isqrt(base.numerator), math.isqrt(base.denominator))
            if root * root == base:
                return root
        # Long fractions of modest size land here too, such as daily compound interest.
        self.exact = False
        context = decimal.Context(
            _WORKING_DIGITS,
            Emin=-MAX_DIGITS,
            Emax=MAX_DIGITS,
            traps=[decimal.Overflow, decimal.Underflow],
        )
        operands = (_to_decimal(value, _WORKING_DIGITS) for value in (base, exponent))
        try:
            return self.bounded(Fraction(context.power(*operands)))
        except decimal.DecimalException:
            raise ValueError(OUT_OF_RANGE) from None

    def settled(self, value: Fraction) -> Fraction:
        """`value` without rounding noise, so that floor(sqrt(2)^2) is 2."""
        return value if self.exact else Fraction(_to_decimal(value, _TRUSTED_DIGITS))

    def round(self, value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
        """Halves go away from zero, as at school, and not to even as in Python."""
        if places.denominator != 1 or abs(places) > _EXACT_PLACES:
            raise ValueError(f"round takes a whole number of places, up to {_EXACT_PLACES}.")
        scale = Fraction(10) ** places.numerator
        size = math.floor(abs(self.settled(value)) * scale + Fraction(1, 2)) / scale
        return size if value >= 0 else -size

    def show(self, value: Fraction) -> str:
        digits = _SHOWN_DIGITS
        if self.exact:
            whole_digits = len(str(abs(math.trunc(value))))
            terminates = 10**_EXACT_PLACES % value.denominator == 0
            digits = whole_digits + _EXACT_PLACES if terminates else max(digits, whole_digits + 2)
        number = _to_decimal(value, digits).normalize(decimal.Context(digits))
        return format(number, "f" if -digits <= number.adjusted() < digits else "e")


def _to_decimal(value: Fraction, digits: int) -> Decimal:
    return decimal.Context(digits).divide(value.numerator, value.denominator)
