"""Updates under CKKS. The sites share the secret key; the server holds evaluation keys only."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tenseal.sealapi as api

from ..proto.blobs import Gather, Payload, joined
from . import packing, seal
from .cipher import Calculator, SiteKey
from .cores import spread
from .fixed import CHUNK, NORM, Floats, length
from .seal import SCALE, Ciphertext

MANY = 200
"""From this many chunks on, sharing them out among the cores repays starting the processes."""
_CONJUGATION = 2 * seal.DEGREE - 1
_LIFT = 2.0**8
"""The scale of a plaintext factor. Lifting a ciphertext by it before a key switch makes that switch's noise vanish."""


def generate_keys() -> tuple[bytes, bytes]:
    """A new secret key, from the system's randomness, and its evaluation keys."""
    generator = api.KeyGenerator(seal.context())
    galois = generator.create_galois_keys([*packing.GALOIS_ELEMENTS, _CONJUGATION])
    return seal.save(generator.secret_key()), seal.save(generator.create_relin_keys()) + seal.save(galois)


def belong_together(key: SiteKey, evaluation_keys: bytes) -> bool:
    """Whether a known inner product comes out right, which takes every one of the evaluation keys."""
    calculator, steps = CkksCalculator(evaluation_keys), np.rint(np.random.default_rng().normal(0, 500, CHUNK))
    received = calculator.receive(CHUNK, key.encrypt(steps), b"")
    (square,), _ = key.open_products(calculator.products([received], b""), 1, CHUNK)
    return bool(abs(square - length(steps) ** 2) < NORM)


class CkksKey(SiteKey):
    def __init__(self, secret_key: bytes) -> None:
        secret = seal.load(api.SecretKey(), secret_key)
        self._encryptor = api.Encryptor(seal.context(), secret)
        self._decryptor = api.Decryptor(seal.context(), secret)

    def _encrypt(self, chunks: Iterable[Floats], count: int, *, for_products: bool) -> Iterator[bytes]:
        def encrypt(chunk: Floats) -> bytes:
            plain = seal.encode(chunk.view(np.complex128).tolist(), SCALE, seal.level(for_products))
            # Symmetric encryption lets SEAL send a seed in place of half the ciphertext.
            return seal.save(self._encryptor.encrypt_symmetric(plain))

        return map(encrypt, chunks) if count < MANY else spread(encrypt, chunks)

    def _open(self, payload: bytes, count: int, *, for_products: bool) -> Floats:
        def decrypt(piece: bytes) -> bytes:
            return seal.decrypt(self._decryptor, seal.ciphertext(piece, [(seal.level(for_products), SCALE)])).tobytes()

        chunks, pieces = np.empty((count, CHUNK)), seal.split(payload, count)
        for chunk, slots in zip(chunks, map(decrypt, pieces) if count < MANY else spread(decrypt, pieces), strict=True):
            np.rint(np.frombuffer(slots), out=chunk)
        return chunks

    def _open_numbers(self, payload: bytes, counts: list[int]) -> Floats:
        batches = [batch for count in counts for batch in packing.batches(count)]
        forms = [
            (seal.level(True), SCALE * SCALE * _LIFT),
            *((seal.level(both), SCALE * _LIFT) for both in (True, False)),
        ]
        packed = seal.ciphertexts(payload, len(batches), forms)
        return np.concatenate(
            [
                packing.unpack(seal.decrypt(self._decryptor, each), batch)
                for each, batch in zip(packed, batches, strict=True)
            ]
        )


class CkksCalculator(Calculator[Ciphertext]):
    def __init__(self, evaluation_keys: Payload, gather: Gather = joined) -> None:
        super().__init__(gather)
        relin, galois = seal.split(evaluation_keys, 2)
        self._relin = seal.load(api.RelinKeys(), relin)
        self._galois = seal.load(api.GaloisKeys(), galois)
        self._evaluator = seal.Evaluator()

    def _load(self, payload: Payload, count: int, *, for_products: bool) -> Iterator[Ciphertext]:
        return seal.ciphertexts(payload, count, [(seal.level(for_products), SCALE)])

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

    def _combine(self, columns: Iterable[Sequence[Ciphertext]], weights: Sequence[int]) -> Iterator[bytes]:
        factors = [seal.encode(float(weight), 1.0, seal.level(False)) for weight in weights]
        return (seal.save(self._dot("multiply_plain", chunks, factors)) for chunks in columns)

    def _multiply(self, sketches: Sequence[list[Ciphertext]], order: list[tuple[int, int]]) -> bytes:
        evaluator, lift = self._evaluator, seal.encode(1.0, _LIFT, seal.level(True))

        def mirror(bucket: Ciphertext) -> Ciphertext:
            return evaluator.new("complex_conjugate", evaluator.new("multiply_plain", bucket, lift), self._galois)

        mirrors = {j: [*map(mirror, sketches[j])] for j in {j for _, j in order}}

        def product(index: int) -> Ciphertext:
            i, j = order[index]
            return evaluator.new("relinearize", self._dot("multiply", sketches[i], mirrors[j]), self._relin)

        return packing.pack(evaluator, self._galois, len(order), product)

    def _project(self, chunks: Sequence[Ciphertext], directions: Floats) -> bytes:
        level = chunks[0].parms_id()
        mirrors = [seal.encode(slots.conj().tolist(), _LIFT, level) for slots in directions.view(np.complex128)]

        def projection(index: int) -> Ciphertext:
            return self._evaluator.new("multiply_plain", chunks[index], mirrors[index % len(mirrors)])

        return packing.pack(self._evaluator, self._galois, len(chunks), projection)

    def _dot(self, multiply: str, left: Sequence[Ciphertext], right: Sequence[Any]) -> Ciphertext:
        terms = (self._evaluator.new(multiply, *two) for two in zip(left, right, strict=True))
        total = next(terms)
        for term in terms:
            self._evaluator.add_inplace(total, term)
        return total
