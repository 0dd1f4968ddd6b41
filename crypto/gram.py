"""The updates' Gram matrix as sites disclose it, and the checks that rest on it.

All values here are in units of the round's bound squared.
"""

from collections.abc import Sequence

import numpy as np

from .cipher import is_small
from .fixed import NORM, Floats

_GRID = 2**20
"""Disclosed products are whole multiples of 1 / _GRID, some ten thousand times their noise."""
_UNFIT = 2.0


def tolerance(parameters: int) -> float:
    """How far an honest product may be off, as a share of the norms. A sketch's standard error is 0.008."""
    return 0.001 if is_small(parameters) else 0.1


def disclose(decrypted: Floats, sketched_truly: list[bool], parameters: int) -> list[int]:
    """Round the noise off decrypted products. Empty if no vectors could have these products.

    Of an update that is over the bound or unlike its sketch, only that it is unfit is disclosed.
    """
    count = len(sketched_truly)
    gram = _symmetric(np.nan_to_num(decrypted / NORM**2, nan=_UNFIT), count)
    over = np.flatnonzero((abs(gram.diagonal()) > 1 + tolerance(parameters)) | ~np.array(sketched_truly))
    gram[over, :] = gram[:, over] = 0
    gram[over, over] = _UNFIT
    if np.linalg.eigvalsh(gram.clip(-4, 4))[0] < -1 / _GRID:
        return []
    return [round(value * _GRID) for value in gram[np.triu_indices(count)].tolist()]


def disclose_progress(decrypted: Floats, fits: list[bool], own: int, expected: float) -> list[int]:
    """Round the noise off the products with the heading. Empty unless this site's own is `expected`.

    That is worked out from the same sketches, so it is all but exact. To pass with a false heading, a site would
    have to know the others' updates.
    """
    products = np.nan_to_num(decrypted / NORM**2, nan=_UNFIT).clip(-_UNFIT, _UNFIT) * fits
    if not fits[own] or abs(products[own] - expected / NORM**2) > 1 / _GRID:
        return []
    return [round(value * _GRID) for value in products.tolist()]


def vector(disclosed: Sequence[int]) -> Floats:
    products: Floats = np.array(disclosed) / _GRID
    return products


def bears_out(gram: Floats, shares: Floats, square: float, parameters: int) -> bool:
    """Whether a weighted mean's squared norm is the one that the inner products imply."""
    longest = float(shares @ np.sqrt(gram.diagonal().clip(0)))
    return bool(abs(square - shares @ gram @ shares) <= tolerance(parameters) * longest**2 + 2 / _GRID)


def matrix(disclosed: Sequence[int], count: int) -> Floats:
    return _symmetric(vector(disclosed), count)


def fit(gram: Floats) -> list[bool]:
    return [bool(square < _UNFIT) for square in gram.diagonal()]


def _symmetric(upper: Floats, count: int) -> Floats:
    gram = np.empty((count, count))
    gram[np.triu_indices(count)] = gram.T[np.triu_indices(count)] = upper
    return gram
