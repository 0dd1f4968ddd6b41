"""Updates under CKKS. The sites share the secret key; the server holds evaluation keys only."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tenseal.sealapi as api
from numpy.typing import NDArray

from . import packing, seal
from .cipher import Calculator, Received, SiteKey, pairs
from .fixed import CHUNK, Floats
from .seal import SCALE, Ciphertext

_CONJUGATION = 2 * seal.DEGREE - 1
_LIFT = 8.0
"""Scaling a ciphertext up before conjugating it keeps the key switch's noise below the encryption's own."""
_NUMBERS_SCALE = SCALE * SCALE * _LIFT


def generate_keys() -> tuple[bytes, bytes]:
    """A new secret key, from the system's randomness, and its evaluation keys."""
    generator = api.KeyGenerator(seal.context())
    galois = generator.create_galois_keys([*packing.GALOIS_ELEMENTS, _CONJUGATION])
    return seal.save(generator.secret_key()), seal.save(generator.create_relin_keys()) + seal.save(galois)


class CkksKey(SiteKey):
    def __init__(self, secret_key: bytes) -> None:
        secret = seal.load(api.SecretKey(), secret_key)
        self._encryptor = api.Encryptor(seal.context(), secret)
        self._decryptor = api.Decryptor(seal.context(), secret)

    def open_numbers(self, payload: bytes, count: int) -> Floats:
        batches = packing.batches(count)
        packed = seal.ciphertexts(payload, len(batches), level=seal.context().first_parms_id(), scale=_NUMBERS_SCALE)
        return np.concatenate(
            [packing.unpack(self._slots(each), batch) for each, batch in zip(packed, batches, strict=True)]
        )

    def _encrypt(self, chunk: Floats) -> bytes:
        # Symmetric encryption lets SEAL send a seed in place of half the ciphertext.
        return seal.save(self._encryptor.encrypt_symmetric(seal.encode(chunk.view(np.complex128).tolist(), SCALE)))

    def _open_sum(self, payload: bytes, count: int) -> Floats:
        chunks = np.empty((count, CHUNK))
        loaded = seal.ciphertexts(payload, count, level=seal.context().last_parms_id(), scale=SCALE)
        for chunk, ciphertext in zip(chunks, loaded, strict=True):
            np.rint(self._slots(ciphertext).view(np.float64), out=chunk)
        return chunks

    def _slots(self, ciphertext: Ciphertext) -> NDArray[np.complex128]:
        plain = api.Plaintext()
        self._decryptor.decrypt(ciphertext, plain)
        return np.fromiter(seal.encoder().decode_complex(plain), np.complex128, CHUNK // 2)


class CkksCalculator(Calculator[Ciphertext]):
    def __init__(self, evaluation_keys: bytes) -> None:
        relin, galois = seal.split(evaluation_keys, 2)
        self._relin = seal.load(api.RelinKeys(), relin)
        self._galois = seal.load(api.GaloisKeys(), galois)
        self._evaluator = seal.Evaluator()

    def products(self, updates: Sequence[Received[Ciphertext]]) -> bytes:
        evaluator, lift, order = self._evaluator, seal.encode(1.0, _LIFT), pairs(len(updates))
        mirrors = [[evaluator.new("multiply_plain", bucket, lift) for bucket in update.sketch] for update in updates]
        for buckets in mirrors:
            for bucket in buckets:
                evaluator.complex_conjugate_inplace(bucket, self._galois)

        def product(index: int) -> Ciphertext:
            i, j = order[index]
            total = self._dot("multiply", updates[i].sketch, mirrors[j])
            evaluator.relinearize_inplace(total, self._relin)
            return total

        return b"".join(map(seal.save, packing.pack(evaluator, self._galois, len(order), product)))

    def _combine(self, chunks: Sequence[Ciphertext], weights: Sequence[int]) -> bytes:
        level = seal.context().last_parms_id()
        factors = [seal.encode(float(weight), 1.0, level) for weight in weights]
        return seal.save(self._dot("multiply_plain", chunks, factors))

    def _dot(self, multiply: str, left: Sequence[Ciphertext], right: Sequence[Any]) -> Ciphertext:
        total, *rest = (self._evaluator.new(multiply, *two) for two in zip(left, right, strict=True))
        for term in rest:
            self._evaluator.add_inplace(total, term)
        return total

    def _load(self, payload: bytes, count: int) -> Iterator[Ciphertext]:
        return seal.ciphertexts(payload, count, level=seal.context().first_parms_id(), scale=SCALE)

    def _for_sum(self, chunk: Ciphertext) -> Ciphertext:
        return self._evaluator.new("mod_switch_to_next", chunk)

    def _add(self, total: Ciphertext | None, chunk: Ciphertext, positive: bool) -> Ciphertext:
        if total is None:
            total = self._evaluator.new("negate", chunk)  # the binding has no other way to copy
            if positive:
                self._evaluator.negate_inplace(total)
        elif positive:
            self._evaluator.add_inplace(total, chunk)
        else:
            self._evaluator.sub_inplace(total, chunk)
        return total

    def _project(self, chunks: Sequence[Ciphertext], directions: Floats) -> bytes:
        mirrors = [seal.encode(slots.conj().tolist(), SCALE * _LIFT) for slots in directions.view(np.complex128)]

        def projection(index: int) -> Ciphertext:
            return self._evaluator.new("multiply_plain", chunks[index], mirrors[index % len(mirrors)])

        return b"".join(map(seal.save, packing.pack(self._evaluator, self._galois, len(chunks), projection)))
