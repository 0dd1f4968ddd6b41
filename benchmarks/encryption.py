"""A checked, encrypted round beside unchecked `ckks_vector` averaging with NVIDIA FLARE's settings.

Both sides count every party's work on one core, from updates in memory to each site holding the mean.
Neither counts key generation, the network or the disk. The runs alternate.
"""

import argparse
import json
import os
import statistics
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import tenseal

from bract.crypto import gram
from bract.crypto.cipher import product
from bract.crypto.ckks import CkksCalculator, CkksKey, generate_keys
from bract.crypto.fixed import NORM, length, quantise
from bract.proto.charter import sha256
from bract.strategies import Evidence, rules
from bract.strategies.poq import PoQ


class Baseline:
    """FLARE 2.9's defaults: sites weigh before encrypting, and the server adds and then divides once."""

    def __init__(self):
        symmetric = tenseal.ENCRYPTION_TYPE.SYMMETRIC
        self.context = tenseal.context(
            tenseal.SCHEME_TYPE.CKKS, 8192, coeff_mod_bit_sizes=[60, 40, 40], encryption_type=symmetric
        )
        self.context.global_scale = 2**40

    def round(self, updates):
        payloads = [tenseal.ckks_vector(self.context, update).serialize() for update in updates]
        total = tenseal.ckks_vector_from(self.context, payloads[0])
        for payload in payloads[1:]:
            total += tenseal.ckks_vector_from(self.context, payload)
        mean = (total * (1 / len(updates))).serialize()
        means = [np.array(tenseal.ckks_vector_from(self.context, mean).decrypt()) for _ in updates]
        return means[0], sum(map(len, payloads)) + len(updates) * len(mean)


class Bract:
    """Steps 1 to 5 of a round after the first under `poq`, with each hash that the protocol takes of a ciphertext."""

    def __init__(self):
        secret, evaluation = generate_keys()
        self.key, self.calculator = CkksKey(secret), CkksCalculator(evaluation)

    def round(self, updates):
        sites, size = [str(index) for index in range(len(updates))], len(updates[0])
        bound = 4 * statistics.median(map(length, updates))
        steps = [quantise(update, bound)[0] for update in updates]
        payloads = [self.key.encrypt(each) for each in steps]
        sketches = [self.key.encrypt_sketch(each, b"sketch seed") for each in steps]
        received = [self.calculator.receive(size, *two) for two in zip(payloads, sketches, strict=True)]
        products = self.calculator.products(received, b"sketch seed", b"check seed")
        direction = np.rint(updates[0] * (NORM / length(updates[0])))
        heading = self.key.encrypt_heading(direction, b"sketch seed")
        progress = self.calculator.progress(received, heading)
        for place, own in enumerate(steps):
            matrix = gram.matrix(gram.disclose(*self.key.open_products(products, len(sites), size), size), len(sites))
            decrypted, expected = self.key.open_progress(progress, len(sites)), product(own, direction, b"sketch seed")
            along = gram.vector(gram.disclose_progress(decrypted, gram.fit(matrix), place, expected))
        for _ in ("server", *sites):  # the sites check the server's weights
            _, quality = PoQ().weigh({}, Evidence(20, 20, sites, sites, matrix * bound**2, bound, {}, along * bound))
        weights = np.array([rules.integer_weights(quality, 3)[site] for site in sites])
        total = self.calculator.weighted_sum(received, weights.tolist())
        shares = weights / weights.sum()
        for _ in sites:
            mean = self.key.open_sum(total, size)
            mean /= weights.sum() * NORM
            assert gram.bears_out(matrix, shares, length(mean) ** 2, size)
        up, down = [*payloads, *sketches, heading], [products, progress, total]
        for payload in 2 * up + (len(sites) + 1) * down:
            sha256(payload)
        return mean[:size] * bound, sum(map(len, up + len(sites) * down))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=int, default=1_000_000)
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    # TenSEAL's C++ prints a warning at every long vector.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    rng = np.random.default_rng(0)
    updates = list(
        0.01 * (rng.normal(size=(arguments.sites, arguments.parameters)) + rng.normal(size=arguments.parameters))
    )
    ways, seconds, sent = {"baseline": Baseline(), "bract": Bract()}, {"baseline": [], "bract": []}, {}
    for _ in range(arguments.repeats):
        for name, way in ways.items():
            start = time.process_time()
            mean, sent[name] = way.round(updates)
            seconds[name].append(time.process_time() - start)
            assert length(mean - np.mean(updates, axis=0)) < 0.01 * length(mean), name

    ratios = [theirs / ours for theirs, ours in zip(seconds["baseline"], seconds["bract"], strict=True)]
    result = {"speedup": statistics.median(ratios), "bytes_ratio": sent["baseline"] / sent["bract"]}
    with output:
        if arguments.json:
            return print(json.dumps(result), file=output)
        for name in ways:
            each = sent[name] / arguments.sites / arguments.parameters
            print(f"{name:9} {statistics.median(seconds[name]):6.2f} CPU s  {each:5.1f} bytes a parameter", file=output)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        return print(
            f"{result['speedup']:.2f}x faster ({spread}), {result['bytes_ratio']:.2f}x fewer bytes", file=output
        )


if __name__ == "__main__":
    main()
