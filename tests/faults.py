"""Sites that misbehave in round 2, or from then on."""

import time

import numpy as np

from bract.clients.conduct import Conduct
from bract.crypto import seal
from bract.crypto.ckks import CkksKey, generate_keys
from bract.crypto.fixed import NORM, chunk_count, length


class NotANumber(Conduct):
    def update(self, update, round):
        return update * np.nan if round == 2 else update


class WrongShape(Conduct):
    def update(self, update, round):
        return update[:-1] if round == 2 else update


class TooManyChunks(Conduct):
    def payload(self, steps, encrypt, round):
        return encrypt(np.zeros(len(steps) + 8192) if round == 2 else steps)


class Garbage(Conduct):
    def payload(self, steps, encrypt, round):
        payload = encrypt(steps)
        return payload[:16] + bytes(len(payload) - 16) if round == 2 else payload


class Late(Conduct):
    """It sends nothing before a deadline of 5 s, and comes back for a later round."""

    def update(self, update, round):
        if round == 2:
            time.sleep(5.5)
        return update


class Slow(Conduct):
    def update(self, update, round):
        time.sleep(0.4)
        return update


class Oversized(Conduct):
    def payload(self, steps, encrypt, round):
        return encrypt(np.rint(steps * 3 * NORM / length(steps)) if round == 2 else steps)


class WrongKey(Conduct):
    def payload(self, steps, encrypt, round):
        return CkksKey(generate_keys()[0]).encrypt(steps) if round >= 2 else encrypt(steps)


class Wraps(Conduct):
    """So long that its squared norm goes once round the modulus and reads as half the bound's.

    It lies in the padding, which honest updates leave at zero, so its other inner products look innocent too.
    """

    def payload(self, steps, encrypt, round):
        if round < 2:
            return encrypt(steps)
        primes = seal.context().first_context_data().parms().coeff_modulus()
        wrap = primes[0].value() * primes[1].value() / (16 * seal.SCALE**2)
        padded = np.zeros(chunk_count(len(steps)) * 8192)
        padded[len(steps) :] = np.sqrt((wrap + 0.05 * NORM**2) / (len(padded) - len(steps)))
        return encrypt(padded)


class Harmful(Conduct):
    def update(self, update, round):
        return -30 * np.abs(update)
