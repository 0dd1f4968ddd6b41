import os
import signal
import sys

import numpy as np
import pytest
import tenseal.sealapi as api
from hypothesis import given, settings
from hypothesis import strategies as st

from bract.crypto import gram, seal
from bract.crypto.cipher import EXACT, pairs
from bract.crypto.ckks import MANY, CkksCalculator, CkksKey, generate_keys
from bract.crypto.cores import spread
from bract.crypto.fixed import CHUNK, NORM, TOTAL_WEIGHT, from_chunks, length, quantise
from bract.crypto.plain import PlainCalculator, PlainKey
from bract.proto.errors import Refused
from bract.server.payloads import Payloads

SECRET, EVALUATION = generate_keys()
CKKS, PLAIN = (CkksKey(SECRET), CkksCalculator(EVALUATION)), (PlainKey(), PlainCalculator())
both_ways = pytest.mark.parametrize("way", [CKKS, PLAIN], ids=["ckks", "none"])
LARGE = EXACT * CHUNK + 1
SHAPES = {
    "noise": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.ones(n),
    "spike": lambda rng, n: np.eye(1, n, rng.integers(n))[0] * n,
    "zero": lambda rng, n: np.zeros(n),
    "rank one": lambda rng, n: np.outer(rng.normal(size=n // 1024 + 1), rng.normal(size=1024) ** 5).ravel()[:n],
}


@st.composite
def updates(draw, sizes):
    rng, size = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from(sizes))
    shapes = draw(st.lists(st.sampled_from(sorted(SHAPES)), min_size=1, max_size=4))
    return [quantise(SHAPES[shape](rng, size), 0.5)[0] for shape in shapes]


def receive(way, vectors, sketched=None):
    key, calculator = way
    return [
        calculator.receive(len(vector), key.encrypt(vector), key.encrypt_sketch(claim, b"seed"), b"seed")
        for vector, claim in zip(vectors, sketched or vectors, strict=True)
    ]


def opened(way, received):
    return way[0].open_products(way[1].products(received, b"check"), len(received), received[0].parameters)


def products(way, vectors):
    numbers, truly = opened(way, receive(way, vectors))
    assert all(truly)
    return numbers


@both_ways
@given(updates([1, CHUNK - 1, CHUNK, CHUNK + 1, LARGE]), st.data())
def test_the_opened_sum_is_exactly_the_integer_sum(way, vectors, data):
    weights = [data.draw(st.integers(1, TOTAL_WEIGHT // len(vectors))) for _ in vectors]
    total = way[0].open_sum(way[1].weighted_sum(receive(way, vectors), weights), len(vectors[0]))
    expected = sum(weight * vector.astype(np.int64) for weight, vector in zip(weights, vectors, strict=True))
    assert np.array_equal(total[: len(expected)], expected)
    assert not total[len(expected) :].any()


def test_the_worst_update_within_the_bound_does_not_wrap_the_sum():
    # Equal real parts put the whole norm in one coefficient of the polynomial.
    worst = from_chunks(np.tile([NORM / 64, 0.0], (1, CHUNK // 2)))
    assert length(worst) == NORM
    total = CKKS[0].open_sum(CKKS[1].weighted_sum(receive(CKKS, [worst]), [TOTAL_WEIGHT + 250]), CHUNK)
    assert np.array_equal(total, worst * (TOTAL_WEIGHT + 250))


@settings(max_examples=15)
@given(updates([3, CHUNK + 1, EXACT * CHUNK]))
def test_a_small_models_inner_products_are_exact_but_for_noise(vectors):
    expected = [a @ b for i, a in enumerate(vectors) for b in vectors[i:]]
    assert products(CKKS, vectors) == pytest.approx(expected, abs=NORM**2 * 2**-28)


@settings(max_examples=10)
@given(updates([LARGE, 300_000]))
def test_a_sketch_is_close_and_the_same_encrypted_as_plain(vectors):
    plain = products(PLAIN, vectors)
    assert plain == pytest.approx([a @ b for i, a in enumerate(vectors) for b in vectors[i:]], abs=0.04 * NORM**2)
    assert products(CKKS, vectors) == pytest.approx(plain, abs=NORM**2 * 2**-28)


def test_the_products_ciphertext_holds_the_products_and_nothing_else():
    vectors = [quantise(np.random.default_rng(seed).normal(size=LARGE) + 1, 1)[0] for seed in range(3)]
    every_coefficient = CKKS[0]._open_numbers(CKKS[1].products(receive(CKKS, vectors), b""), [CHUNK] * 2)
    assert np.count_nonzero(abs(every_coefficient) > 16) == 6


@both_ways
@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([LARGE, 20 * CHUNK]))
def test_a_sketch_that_is_one_percent_off_its_update_is_found_out(way, seed, size):
    true, error = (quantise(row, 1)[0] for row in np.random.default_rng(seed).normal(size=(2, size)))
    received = receive(way, [true, true, true], [true, np.rint(true + error / 100), -true])
    assert opened(way, received)[1] == [True, False, False]


def test_one_ciphertext_sent_many_times_breaks_nothing():
    update, sketch = (next(CKKS[0]._encrypt([np.ones(CHUNK)], 1, for_products=both)) for both in (False, True))
    received = [CKKS[1].receive(16 * CHUNK, update * 16, sketch * 4)] * 3
    assert opened(CKKS, received)[0] == pytest.approx([4 * CHUNK] * 6, abs=1)
    assert CKKS[0].oversized(CKKS[1].probe(received[:1], b"s"), 1, sketched=True) == [False]


@both_ways
def test_a_probe_names_the_updates_and_sketches_far_over_the_bound(way):
    base = quantise(np.random.default_rng(0).normal(size=LARGE), 1)[0]
    received = receive(way, [base * f for f in (1, 4, 0, 2000, 1)], [base * f for f in (1, 1, 0, 2000, 4)])
    assert way[0].oversized(way[1].probe(received, b"seed"), 5, sketched=True) == [False, True, False, True, True]


def test_encryption_is_random_and_another_key_reads_nothing():
    vector = np.arange(CHUNK, dtype=float)
    assert CKKS[0].encrypt(vector) != CKKS[0].encrypt(vector)
    total = CKKS[1].weighted_sum(receive(CKKS, [vector]), [1])
    assert abs(np.corrcoef(CkksKey(generate_keys()[0]).open_sum(total, CHUNK), vector)[0, 1]) < 0.1


def test_the_servers_keys_are_no_secret_key():
    for part in seal.split(EVALUATION, 2):
        with pytest.raises(Refused):
            CkksKey(bytes(part))


GOOD = CKKS[0].encrypt(np.zeros(2 * CHUNK))


@given(st.integers(0, 200) | st.integers(0, len(GOOD) - 1), st.binary(min_size=1, max_size=8), st.booleans())
def test_damaged_bytes_are_refused_or_still_a_ciphertext(place, noise, cut):
    damaged = GOOD[:place] if cut else GOOD[:place] + noise + GOOD[place + len(noise) :]
    try:
        received = CKKS[1].receive(2 * CHUNK, damaged)
    except Refused:
        return
    assert not cut
    assert len(CKKS[0].open_sum(CKKS[1].weighted_sum([received], [1]), 2 * CHUNK)) == 2 * CHUNK


def test_a_ciphertext_of_another_scale_level_or_count_is_refused():
    encryptor = api.Encryptor(seal.context(), seal.load(api.SecretKey(), SECRET))
    plains = [seal.encode(1.0, 2.0**30, seal.level(True)), seal.encode(1.0, seal.SCALE, seal.level(False))]
    for payload in (*(seal.save(encryptor.encrypt_symmetric(plain)) for plain in plains), GOOD, b""):
        with pytest.raises(Refused):
            CKKS[1].receive(CHUNK, payload)


def test_ciphertexts_travel_without_memfd(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(seal, "_scratch", lambda *_: seal._Scratch())
    assert CKKS[0].open_sum(CKKS[1].weighted_sum(receive(CKKS, [np.array([5.0])]), [3]), 1)[0] == 15


@given(st.floats(1e-9, 1e9), st.floats(0, 100), st.integers(0, 9))
def test_quantising_clips_to_the_bound_and_keeps_what_it_rounds_off(bound, ratio, seed):
    direction = np.random.default_rng(seed).normal(size=1000)
    direction /= length(direction)
    steps, residue = quantise(direction * bound * ratio, bound)
    assert np.array_equal(steps, np.rint(steps))
    assert abs(residue).max() <= 0.5001 * bound / NORM
    assert steps * bound / NORM + residue == pytest.approx(direction * bound * min(ratio, 1), abs=bound * 1e-12)


def test_disclosure_removes_noise_hides_the_oversized_and_refuses_the_impossible():
    true = np.array([0.25, 0.125, 0.5]) * NORM**2
    assert (
        gram.disclose(true + 1000, [True, True], 10)
        == gram.disclose(true - 1000, [True, True], 10)
        == [2**18, 2**17, 2**19]
    )
    hidden = gram.matrix(gram.disclose(np.array([0.25, 0.3, 7.7]) * NORM**2, [True, True], 10), 2)
    assert (hidden.tolist(), gram.fit(hidden)) == ([[0.25, 0], [0, 2]], [True, False])
    assert gram.matrix(gram.disclose(true, [True, False], 10), 2).tolist() == hidden.tolist()
    assert gram.disclose(np.array([0.25, 0.9, 0.5]) * NORM**2, [True, True], 10) == []


@both_ways
def test_updates_that_stay_on_disk_give_the_same_bytes_as_those_in_memory(way, tmp_path, monkeypatch):
    key, calculator = way
    vectors = [quantise(row, 1)[0] for row in np.random.default_rng(0).normal(size=(2, 70 * CHUNK))]
    sent = [(key.encrypt(vector), key.encrypt_sketch(vector, b"seed")) for vector in vectors]
    shelf = Payloads(tmp_path)

    def results(store, among):
        received = [calculator.receive(70 * CHUNK, store(one), two, b"seed", among=among) for one, two in sent]
        total = calculator.weighted_sum(received, [3, 4])
        return calculator.products(received, b"check"), bytes(total), calculator.probe(received[:1], b"probe")

    held = results(bytes, among=1)
    monkeypatch.setattr(calculator, "_gather", shelf.gather)
    assert results(lambda payload: shelf.gather([payload]), among=500) == held
    with pytest.raises(Refused):
        calculator.receive(70 * CHUNK, shelf.gather([sent[0][0][:-1]]), among=500)


def test_several_cores_give_what_one_does_and_share_no_randomness(monkeypatch):
    key, calculator = CKKS
    vector = quantise(np.random.default_rng(0).normal(size=MANY * CHUNK), 1)[0]
    small = receive(CKKS, [np.full(3, float(index)) for index in range(12)])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = calculator.products(small, b"")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert calculator.products(small, b"") == alone
    assert key.open_products(alone, 12, 3)[0] == pytest.approx([3 * i * j for i, j in pairs(12)], abs=1)
    total = calculator.weighted_sum([calculator.receive(len(vector), key.encrypt(vector))], [1])
    assert np.array_equal(key.open_sum(total, len(vector)), vector)
    with pytest.raises(Refused, match="cannot load"):
        key.open_sum(total[:16] + bytes(64) + total[80:], len(vector))
    assert len(set(seal.split(key.encrypt(np.zeros(len(vector))), MANY))) == MANY


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_work_of_a_killed_fork_is_done_by_its_parent(monkeypatch):
    def work(number):
        if number == 4 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return b"%d %d" % (number, os.getpid())

    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    parent = os.getpid()
    numbers, workers = zip(*(map(int, each.split()) for each in spread(work, iter(range(9)))), strict=True)
    assert numbers == tuple(range(9))
    assert [number for number in numbers if workers[number] == parent] == [4, 7]
    assert len(set(workers)) == 4
