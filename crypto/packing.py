"""Many slot sums in one ciphertext.

The sum of a ciphertext's slots is its constant coefficient, up to a factor. The PackLWEs algorithm of
Chen, Dai, Kim and Song ("Efficient Homomorphic Conversion Between (Ring) LWE Ciphertexts", 2021) moves
the constant coefficients of n ciphertexts into one and makes every other coefficient zero, so that
decrypting shows those n numbers and nothing else. It takes about one key switch a number, where
rotating and adding takes twelve.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import tenseal.sealapi as api
from numpy.typing import NDArray

from . import seal
from .cores import spread
from .fixed import Floats
from .seal import DEGREE, Ciphertext

_LEVELS = DEGREE.bit_length() - 1
_SHARED = 4
"""So many levels from the top, the subtrees of a large batch are shared out among the cores."""
GALOIS_ELEMENTS = [2**level + 1 for level in range(1, _LEVELS + 1)]


def batches(count: int) -> list[range]:
    """Which of `count` numbers share a ciphertext."""
    return [range(start, min(start + DEGREE, count)) for start in range(0, count, DEGREE)]


def pack(evaluator: seal.Evaluator, galois: Any, count: int, term: Callable[[int], Ciphertext]) -> bytes:
    """Pack the slot sums of `term(0)` to `term(count - 1)`, holding only a few terms at a time."""

    done: dict[tuple[range, int], Ciphertext] = {}

    def merge(indices: range, level: int) -> Ciphertext:
        if (indices, level) in done:
            return done.pop((indices, level))
        if level == 0:
            return _over_degree(evaluator, term(indices[0]))
        total = other = merge(indices[::2], level - 1)
        if len(indices) > 1:
            odd = merge(indices[1::2], level - 1)
            evaluator.multiply_plain_inplace(odd, _monomial(DEGREE >> level, tuple(odd.parms_id())))
            other = evaluator.new("sub", total, odd)
            evaluator.add_inplace(total, odd)
        evaluator.add_inplace(total, evaluator.new("apply_galois", other, 2**level + 1, galois))
        return total

    pieces = []
    for batch in batches(count):
        if (depth := _depth(batch)) > _SHARED + 2:
            parts = [(batch[start :: 2**_SHARED], depth - _SHARED) for start in range(2**_SHARED)]
            saved = spread(lambda part: seal.save(merge(*part)), parts)
            done.update({part: seal.load(api.Ciphertext(), each) for part, each in zip(parts, saved, strict=True)})
        packed = merge(batch, depth)
        for element in GALOIS_ELEMENTS[depth:]:
            evaluator.add_inplace(packed, evaluator.new("apply_galois", packed, element, galois))
        pieces.append(seal.save(packed))
    return b"".join(pieces)


def _over_degree(evaluator: seal.Evaluator, term: Ciphertext) -> Ciphertext:
    """Divide by N modulo Q, since packing multiplies by it. Else a cheat could hide multiples of Q/N.

    Every prime is 1 modulo N, so the inverse is (1 - Q) / N. That is too long for a float, so it is
    applied a prime at a time.
    """
    level = term.parms_id()
    total, below = None, 1
    for modulus in seal.context().get_context_data(level).parms().coeff_modulus():
        part = evaluator.new("multiply_plain", term, seal.encode(float((1 - modulus.value()) // DEGREE), 1.0, level))
        if total is not None:
            evaluator.multiply_plain_inplace(part, seal.encode(float(below), 1.0, level))
            evaluator.add_inplace(part, total)
        total, below = part, below * modulus.value()
    return total


def unpack(slots: NDArray[np.complex128], batch: range) -> Floats:
    """The real parts of the slot sums, from a packed ciphertext's decoded slots."""
    spectrum = np.zeros(2 * DEGREE, np.complex128)
    spectrum[_exponents()] = slots
    return np.fft.fft(spectrum).real[: DEGREE : DEGREE >> _depth(batch)][: len(batch)]


def _depth(batch: range) -> int:
    return (len(batch) - 1).bit_length()


@cache
def _exponents() -> NDArray[np.int64]:
    """SEAL's slot i is the polynomial's value at the 2N-th root of unity raised to 3**i."""
    return np.array([pow(3, slot, 2 * DEGREE) for slot in range(DEGREE // 2)])


@cache
def _monomial(power: int, level: tuple[int, ...]) -> Any:
    """X**power. Its coefficients are whole, so it is exact at scale 1 and adds no noise."""
    return seal.encode(np.exp(1j * np.pi * (_exponents() * power % (2 * DEGREE)) / DEGREE).tolist(), 1.0, list(level))
