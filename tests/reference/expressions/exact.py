"""Exact arithmetic on fractions, with SQL's NULL as None. An operation that has no value raises ArithmeticError."""

import math
import re
from fractions import Fraction


def strict(function):
    """The function, but NULL if any argument is."""
    return lambda *values: None if any(value is None for value in values) else function(*values)


def half_up(number, places=0):
    power = Fraction(10) ** int(places)
    return math.floor(abs(number) * power + Fraction(1, 2)) * sign(number) / power


def cut(number, places=0):
    power = Fraction(10) ** int(places)
    return math.trunc(number * power) / power


def sign(number):
    return Fraction((number > 0) - (number < 0))


def remainder(dividend, divisor):
    return dividend - cut(dividend / divisor) * divisor


def positive_remainder(dividend, divisor):
    rest = remainder(dividend, divisor)
    return remainder(rest + divisor, divisor) if rest < 0 else rest


def decimal(number, precision, scale):
    rounded = half_up(number, scale)
    if abs(rounded) >= 10 ** (precision - scale):
        raise OverflowError
    return rounded


def integer(number, bits=64):
    if not -(2 ** (bits - 1)) <= cut(number) < 2 ** (bits - 1):
        raise OverflowError
    return cut(number)


def parsed(text):
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", text.strip(" "), re.ASCII | re.IGNORECASE):
        raise ArithmeticError
    return Fraction(text.strip(" "))


def or_null(function):
    def attempt(*values):
        try:
            return function(*values)
        except ArithmeticError:
            return None

    return attempt


def present(choose):
    """Chooses among the values that are not NULL."""
    return lambda *values: choose([value for value in values if value is not None] or [None])


def both(left, right):
    return False if left is False or right is False else strict(lambda *_: True)(left, right)


def either(left, right):
    return True if left or right else strict(lambda *_: False)(left, right)
