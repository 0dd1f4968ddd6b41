"""Numbers of any size as digits, which add up exactly under encryption. A site need agree on no unit or bound."""

import numpy as np

from .fixed import Floats

DIGITS = 18
_PLACES = 2.0 ** (22 * np.arange(DIGITS) - 154)
"""From 4e-47 to 7e72. The digits of 500 sites add up within 32 bits."""


def to_digits(values: Floats) -> Floats:
    digits, rest = np.empty((DIGITS, len(values))), values.copy()
    for digit, place in zip(digits[::-1], _PLACES[::-1], strict=True):
        rest -= np.trunc(rest / place, out=digit) * place
    return digits.ravel()


def from_digits(digits: Floats) -> Floats:
    """From the highest place, so that sums that cancel there lose nothing below."""
    values = np.zeros(len(digits) // DIGITS)
    for digit, place in zip(digits.reshape(DIGITS, -1)[::-1], _PLACES[::-1], strict=True):
        values += digit * place
    return values
