from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.config import Terms
from bract.proto.errors import BractError
from bract.proto.flower import ArrayRecord, RecordDict
from bract.strategies import STRATEGIES, Evidence, FLTrust, GeometricMedian, MultiKrum, PoQ, Weighted, make_strategy
from bract.strategies.conformance import check
from bract.strategies.guard import Guarded

SITES = list("abcdefghij")


def evidence(updates, round=10, **changes):
    sites = SITES[: len(updates)]
    bound = 4 * float(np.median(np.linalg.norm(updates, axis=1))) or 1.0
    return Evidence(round, 20, sites, sites, updates @ updates.T, bound, dict.fromkeys(sites, 1), **changes)


def shares(strategy, updates, **changes):
    weights = strategy.weigh({}, evidence(updates, **changes))[1]
    values = np.array([weights.get(site, 0) for site in SITES[: len(updates)]])
    return values / values.sum()


def honest(seed=0):
    return np.random.default_rng(seed).normal(size=(10, 2000)) + 0.8


@pytest.mark.parametrize("name", STRATEGIES.built_in)
def test_every_built_in_strategy_conforms(name):
    check(STRATEGIES.find(name))


@given(st.integers(0, 99), st.integers(0, 4))
def test_multi_krum_keeps_the_updates_that_flowers_keeps(seed, attackers):
    from flwr.serverapp.strategy.multikrum import select_multikrum

    updates = honest(seed)[:, :20]
    contents = [RecordDict({"arrays": ArrayRecord([update])}) for update in updates]
    kept = select_multikrum(contents, attackers, 10 - attackers)
    assert list(shares(MultiKrum(attackers=attackers), updates) > 0) == [any(c is k for k in kept) for c in contents]


def test_the_geometric_median_is_where_the_unit_vectors_to_the_updates_cancel():
    updates = honest()[:, :30] * np.arange(1, 11)[:, None]
    towards = updates - shares(GeometricMedian(), updates) @ updates
    assert np.linalg.norm((towards / np.linalg.norm(towards, axis=1, keepdims=True)).sum(axis=0)) < 1e-4


def test_fltrust_goes_the_way_of_the_papers_formula():
    updates = honest() * np.array([1, 2, 0.7, -1, 3, 1, 1, -2, 1, 1])[:, None]
    units = updates / np.linalg.norm(updates, axis=1, keepdims=True)
    papers, ours = (units @ units[0]).clip(0) @ units, shares(FLTrust(), updates, anchor="a") @ updates
    assert ours / np.linalg.norm(ours) == pytest.approx(papers / np.linalg.norm(papers))


@pytest.mark.parametrize(
    ("terms", "remedy"),
    [
        ({"strategy": {"name": "fltrust"}}, "anchor = "),
        ({"strategy": {"name": "relay"}}, 'scoring = "open"'),
        ({"strategy": {"name": "mine.py:Mine"}}, "only a simulation runs"),
    ],
)
def test_a_strategy_says_what_it_needs_of_the_terms(terms, remedy):
    with pytest.raises(BractError, match=remedy):
        make_strategy(Terms(**terms))


def test_poq_gives_copies_one_weight_and_a_free_rider_none_and_says_so():
    updates = honest()
    updates[7:9], updates[9] = updates[0], 0
    assert shares(PoQ(), updates) * 7 == pytest.approx([1 / 3, 1, 1, 1, 1, 1, 1, 1 / 3, 1 / 3, 0], abs=0.01)
    said = PoQ().explain({}, evidence(updates))
    assert said["a"] == "It is one of 3 sites with all but the same updates, which costs 67% of its quality."
    assert said["b"] == "Nothing counts against it, so it has full quality."
    assert said["j"] == "Its updates are 0.00 of the typical length, which costs 100% of its quality."


def test_poq_keeps_a_group_with_a_pull_of_its_own_out_early_and_lets_it_in_if_that_stays_small():
    updates = honest()
    updates[8:] += 0.9 * np.random.default_rng(1).normal(size=2000)
    assert shares(PoQ(), updates, round=1)[8:].sum() < 0.001
    assert shares(PoQ(), updates, round=10) == pytest.approx([0.1] * 10)


def test_poq_gives_one_outsider_the_benefit_of_the_doubt_but_not_four():
    one, four = honest(), honest()
    one[9:] -= 0.7
    four[6:] -= 0.7
    assert shares(PoQ(), one) == pytest.approx([0.1] * 10)
    assert 0 < shares(PoQ(), four)[6:].sum() < 1.7 / 7.7


@pytest.mark.parametrize(("usual", "kept"), [([0.2] * 10, False), ([-0.2] + [0.2] * 9, True)])
def test_poq_drops_a_site_that_turns_back_only_where_all_have_been_going_on(usual, kept):
    state = {}
    for number in range(8):
        updates = honest(number)
        onward = np.array([*usual[:9], usual[9] if number < 5 else -0.2])
        state, weights = PoQ().weigh(state, evidence(updates, progress=onward * np.linalg.norm(updates, axis=1)))
    assert (weights["j"] > 0.01, weights["b"]) == (kept, 1)


@given(st.integers(0, 999), st.integers(1, 10), st.integers(1, 4), st.booleans())
def test_poq_gives_sound_weights_whatever_the_updates(seed, count, width, anchored):
    random, state, guarded = np.random.default_rng(seed), {}, Guarded(PoQ(), "poq")
    for number in range(1, 5):
        updates = random.integers(-1, 2, (count, width)) * random.choice([1e-9, 1, 1, 9], (count, 1))
        tested = {a: dict(zip(SITES, random.choice([0, 1, 1e100], 10), strict=True)) for a in SITES[1:]}
        given = evidence(updates, number, progress=updates[:, 0], anchor="a" if anchored else None, tested=tested)
        with np.errstate(all="raise", under="ignore"):
            state, weights = guarded.weigh(state, given)
        assert max(weights.values()) <= 1


def test_under_open_scoring_poq_drops_a_model_that_the_majority_finds_bad_and_ignores_slander():
    tested = {judge: dict.fromkeys(SITES, 0.2) | {"j": 0.6} for judge in SITES[:6]}
    tested |= {judge: dict.fromkeys(SITES, 0.2) | {"a": 2.0} for judge in SITES[6:]}
    assert shares(PoQ(), honest(), tested=tested) * 9 == pytest.approx([1] * 9 + [0], abs=0.01)
    assert PoQ().explain({}, evidence(honest(), tested=tested))["j"].startswith("Peers find")


def _noisier(count):
    """Each site's update has more noise than the last one's."""
    return 1 + np.random.default_rng(0).normal(size=(count, 20_000)) * np.linspace(0.8, 1.1, count)[:, None]


@pytest.mark.parametrize("ladder", [[2, 1, 0.5], [2, 2**0.5, 1, 0.5**0.5, 0.5], [1, 1], [1]])
def test_weighted_gives_the_papers_weights_by_rank_whatever_a_site_claims(ladder):
    given = replace(evidence(_noisier(len(ladder))), claimed_examples={site: 9 ** ord(site) for site in SITES})
    weights = np.array([*Weighted().weigh({}, given)[1].values()])
    assert weights / weights.sum() == pytest.approx(np.array(ladder) / sum(ladder))


def test_weighted_ranks_no_poisoned_update():
    weights = shares(Weighted(), _noisier(5) * np.array([-1, 1, 1, 1, 10])[:, None])
    assert weights == pytest.approx([0, 4 / 7, 2 / 7, 1 / 7, 0], abs=1e-3)


def test_under_open_scoring_weighted_ranks_by_the_others_tests_alone():
    tested = {
        "a": {"a": 0, "b": 0.3, "c": 0.25},
        "b": {"a": 0.35, "b": 0, "c": 0.25},
        "c": {"a": 0.35, "b": 0.3, "c": 1},
    }
    assert shares(Weighted(), _noisier(3), tested=tested) == pytest.approx([1 / 7, 2 / 7, 4 / 7])
