"""Sites that misbehave in round 2, or from then on."""

import time

import numpy as np

from bract.clients.conduct import Conduct
from bract.crypto.ckks import CkksKey, generate_keys
from bract.crypto.fixed import NORM, length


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
    """It sends nothing before a deadline of 2 s, and comes back for a later round."""

    def update(self, update, round):
        if round == 2:
            time.sleep(4)
        return update


class Slow(Conduct):
    def update(self, update, round):
        time.sleep(0.4)
        return update


class Oversized(Conduct):
    def steps(self, steps, round):
        return np.rint(steps * 3 * NORM / length(steps)) if round == 2 else steps


class TwoFaced(Conduct):
    """It sketches its honest update, and sends the opposite."""

    def payload(self, steps, encrypt, round):
        return encrypt(-steps if round == 2 else steps)


class WrongKey(Conduct):
    def payload(self, steps, encrypt, round):
        return CkksKey(generate_keys()[0]).encrypt(steps) if round >= 2 else encrypt(steps)


class Harmful(Conduct):
    def update(self, update, round):
        return -30 * np.abs(update)
