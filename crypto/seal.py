"""Microsoft SEAL as Bract sets it up: the parameters, and its objects to and from bytes."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tenseal.sealapi as api
from numpy.typing import NDArray

from ..proto.blobs import Payload, opened
from ..proto.errors import Refused
from .fixed import CHUNK

Ciphertext = Any
Level = list[int]

DEGREE = CHUNK
"""The ring's degree. Each of its 4,096 complex slots holds two values."""
PRIME_BITS = [49, 49, 60]
"""Two primes for data and one for key switching.

A sum fits the first prime alone (its coefficients stay under 2**46), and an inner product both (2**80).
SEAL always compresses, and its zstd is two to three times slower on shorter primes.
"""
SCALE = 2.0**22
"""A sum's noise has a deviation of at most 0.05 steps at this scale, so rounding removes it."""

_HEADER = 16
_LARGEST = 2**24
"""More bytes than the Galois keys, the largest object."""


@cache
def context() -> Any:
    parameters = api.EncryptionParameters(api.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(DEGREE)
    parameters.set_coeff_modulus(api.CoeffModulus.Create(DEGREE, PRIME_BITS))
    return api.SEALContext(parameters, True, api.SEC_LEVEL_TYPE.TC128)


@cache
def encoder() -> Any:
    return api.CKKSEncoder(context())


@cache
def level(for_products: bool) -> Level:
    """Both data primes for a ciphertext that will be multiplied by another, and else the first alone."""
    return list(context().first_parms_id() if for_products else context().last_parms_id())


def encode(values: list[complex] | float, scale: float, level: Level) -> Any:
    plain = api.Plaintext()
    encoder().encode(values, level, scale, plain)
    return plain


def decrypt(decryptor: Any, ciphertext: Ciphertext) -> NDArray[np.complex128]:
    """Its slots, with their noise."""
    plain = api.Plaintext()
    decryptor.decrypt(ciphertext, plain)
    return np.fromiter(encoder().decode_complex(plain), np.complex128, CHUNK // 2)


class Evaluator:
    """SEAL's evaluator, but two updates that cancel each other are no error.

    SEAL raises, once the result is complete, if that result no longer hides its value. Any site could
    arrange that, and so stop the round, by sending one ciphertext twice.
    """

    def __init__(self) -> None:
        self._evaluator = api.Evaluator(context())

    def __getattr__(self, name: str) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            try:
                getattr(self._evaluator, name)(*arguments)
            except RuntimeError as error:
                if "transparent" not in str(error):
                    raise

        return call

    def new(self, operation: str, *arguments: Any) -> Ciphertext:
        """The result of an operation, as a new ciphertext."""
        result = api.Ciphertext()
        getattr(self, operation)(*arguments, result)
        return result


class _Scratch:
    """SEAL's binding saves to and loads from paths only. On Linux this file lives in memory."""

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            self.file = os.fdopen(os.memfd_create("seal"), "r+b", buffering=0)
            self.path = f"/proc/self/fd/{self.file.fileno()}"
        else:
            self._private = tempfile.TemporaryDirectory()
            self.path = str(Path(self._private.name, "seal"))
            self.file = Path(self.path).open("w+b", buffering=0)  # noqa: SIM115

    def save(self, thing: Any) -> bytes:
        thing.save(self.path)
        self.file.seek(0)
        return self.file.readall()

    def load(self, thing: Any, data: bytes | memoryview) -> None:
        self.file.seek(0)
        self.file.write(data)
        self.file.truncate()
        thing.load(context(), self.path)


@cache
def _scratch(thread: int, process: int) -> _Scratch:
    """Reusing the file saves a tenth of a round, but no two threads or forks may share one."""
    return _Scratch()


def save(thing: Any) -> bytes:
    return _scratch(threading.get_ident(), os.getpid()).save(thing)


def load(thing: Any, data: bytes | memoryview) -> Any:
    """Fill the empty SEAL object `thing`. SEAL checks that it fits the parameters."""
    try:
        _scratch(threading.get_ident(), os.getpid()).load(thing, data)
    except (RuntimeError, ValueError, MemoryError, IndexError, OverflowError) as error:
        raise Refused(f"SEAL cannot load it ({error})") from None
    return thing


def split(payload: Payload, count: int) -> Iterator[bytes]:
    """`count` saved objects that follow each other. Each one's header gives its size."""
    with opened(payload) as file:
        for number in range(1, count + 1):
            if not (header := file.read(_HEADER)):
                raise Refused(f"it has fewer than {count} parts")
            size = int.from_bytes(header[8:], "little")
            file.seek(-len(header), os.SEEK_CUR)
            if not _HEADER < size <= _LARGEST or len(piece := file.read(size)) < size:
                raise Refused(f"part {number} is cut short or is not SEAL's")
            yield piece
        if file.read(1):
            raise Refused(f"it has more than {count} parts")


def ciphertexts(payload: Payload, count: int, forms: list[tuple[Level, float]]) -> Iterator[Ciphertext]:
    """Exactly `count` ciphertexts, each with one of the given levels and scales, or `Refused`."""
    return (ciphertext(piece, forms) for piece in split(payload, count))


def ciphertext(piece: bytes, forms: list[tuple[Level, float]]) -> Ciphertext:
    loaded = load(api.Ciphertext(), piece)
    if loaded.size() != 2 or not loaded.is_ntt_form() or (loaded.parms_id(), loaded.scale) not in forms:
        raise Refused("a ciphertext has the wrong size, level or scale")
    return loaded
