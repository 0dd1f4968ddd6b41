"""Whole numbers under a requestor's own CKKS key: anyone can encrypt and add them, and only the requestor reads them.

Several small counts share a value, so a deep level of a tree takes a fifth of the ciphertexts.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import tenseal.sealapi as api
from numpy.typing import NDArray

from ..proto.errors import Refused
from . import seal
from .fixed import CHUNK, chunk_count

Counts = NDArray[np.int32]
BITS = 27
_SCALE = 2.0**19
"""Values of `BITS` bits then fit the first prime, and the noise of 50 ciphertexts has a deviation of 0.02."""


class Form:
    """A table of counts, in which the sum over all who add to a row stays under 2 to the power of that row's width."""

    def __init__(self, widths: NDArray[np.int64], columns: int) -> None:
        self.shape = len(widths), columns
        shares = BITS // widths
        self._groups = [(np.flatnonzero(shares == share), int(share)) for share in np.unique(shares)]
        self._sizes = [-(-len(rows) * columns // share) for rows, share in self._groups]
        self.ciphertexts = chunk_count(sum(self._sizes))

    def packed(self, counts: Counts) -> NDArray[np.float64]:
        values, start = np.zeros(self.ciphertexts * CHUNK), 0
        for (rows, share), size in zip(self._groups, self._sizes, strict=True):
            flat = counts.reshape(self.shape)[rows].ravel()
            digits = np.pad(flat, (0, share * size - len(flat))).reshape(share, size)
            values[start : start + size] = (digits << _places(share)).sum(axis=0)
            start += size
        return values

    def unpacked(self, values: Counts) -> Counts:
        counts, start = np.empty(self.shape, np.int32), 0
        for (rows, share), size in zip(self._groups, self._sizes, strict=True):
            digits = values[start : start + size] >> _places(share) & 2 ** (BITS // share) - 1
            counts[rows] = digits.ravel()[: len(rows) * self.shape[1]].reshape(len(rows), -1)
            start += size
        return counts


def _places(share: int) -> Counts:
    return np.arange(share, dtype=np.int32)[:, None] * np.int32(BITS // share)


def generate_pair() -> tuple[bytes, bytes]:
    """A new secret key, from the system's randomness, and its public key."""
    generator, public = api.KeyGenerator(seal.context()), api.PublicKey()
    generator.create_public_key(public)
    return seal.save(generator.secret_key()), seal.save(public)


class PublicKey:
    def __init__(self, saved: bytes) -> None:
        self._encryptor = api.Encryptor(seal.context(), seal.load(api.PublicKey(), saved))

    def encrypt(self, counts: Counts, form: Form) -> bytes:
        def pieces() -> Iterator[bytes]:
            for slots in form.packed(counts).view(np.complex128).reshape(-1, CHUNK // 2):
                self._encryptor.encrypt(seal.encode(slots.tolist(), _SCALE, seal.level(False)), ciphertext)
                yield seal.save(ciphertext)

        ciphertext = api.Ciphertext()
        return b"".join(pieces())


class SecretKey:
    def __init__(self, saved: bytes) -> None:
        self._decryptor = api.Decryptor(seal.context(), seal.load(api.SecretKey(), saved))

    def decrypt(self, payload: bytes, form: Form) -> Counts:
        """Raises `Refused` if it is malformed."""
        slots = [seal.decrypt(self._decryptor, each) for each in _ciphertexts(payload, form.ciphertexts)]
        values = np.rint(np.concatenate(slots).view(np.float64))
        if not 0 <= values.min() <= values.max() < 2**BITS:
            raise Refused("it holds no counts")
        return form.unpacked(values.astype(np.int32))


def add(payloads: Sequence[bytes], ciphertexts: int) -> Iterator[bytes]:
    """The pieces of their sum, or `Refused`."""
    evaluator = seal.Evaluator()
    for total, *rest in zip(*(_ciphertexts(payload, ciphertexts) for payload in payloads), strict=True):
        for term in rest:
            evaluator.add_inplace(total, term)
        yield seal.save(total)


def _ciphertexts(payload: bytes, count: int) -> Iterator[seal.Ciphertext]:
    return seal.ciphertexts(payload, count, [(seal.level(False), _SCALE)])
