import copy
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.strategies import Evidence, rules
from bract.strategies.fedavg import FedAvg
from bract.strategies.poq import PoQ
from support import make_charter

NAMES = list("abcde")


def evidence(updates, names=NAMES, **changes):
    given = {
        "round": 10,
        "rounds": 20,
        "members": NAMES,
        "anchor": None,
        "sites": names,
        "gram": updates @ updates.T,
        "bound": 99.0,
    }
    claims = {"claimed_examples": dict.fromkeys(names, 1), "last_votes": {}, "last_vetoed": {}}
    return Evidence(**given | claims | changes)


def honest(seed=0):
    """Updates that share a direction, and mostly differ."""
    return np.random.default_rng(seed).normal(size=(5, 400)) + 0.6


def trusted(weights):
    return [site for site, weight in weights.items() if weight > 0.05]


def test_fedavg_weighs_by_claimed_size_and_poq_does_not():
    claims = evidence(honest(), claimed_examples=dict(zip(NAMES, [1, 1, 1, 2, 1000], strict=True)))
    assert list(FedAvg().weigh({}, claims)[1].values()) == [1, 1, 1, 2, 1000]
    assert list(PoQ().weigh({}, claims)[1].values()) == [1] * 5


@pytest.mark.parametrize("factors", [[1, 1, 1, 1, -1], [1, 1, 1, -1, -1], [1, 1, 1, 3, 3], [1, 1, 1, -1, 3]])
def test_poq_weighs_out_a_flipping_or_oversized_minority(factors):
    _, weights = PoQ().weigh({}, evidence(honest() * np.array(factors)[:, None]))
    assert trusted(weights) == [site for site, factor in zip(NAMES, factors, strict=True) if factor == 1]


def test_an_anchor_outweighs_a_majority():
    updates = honest() * np.array([1, 1, -1, -1, -1])[:, None]
    assert trusted(PoQ().weigh({}, evidence(updates))[1]) == ["c", "d", "e"]
    assert trusted(PoQ().weigh({}, evidence(updates, anchor="a"))[1]) == ["a", "b"]


def test_poq_remembers_and_in_time_forgives():
    state, history = {}, []
    for round in range(30):
        state, weights = PoQ().weigh(
            state, evidence(honest(round) * np.array([1, 1, 1, 1, 4 if round < 3 else 1])[:, None])
        )
        history.append(weights["e"])
    assert (history[2], history[3] < 0.05, history[-1]) == (0, True, 1)


def test_a_veto_lowers_each_contributors_quality_by_its_share():
    _, weights = PoQ().weigh({}, evidence(honest(), last_vetoed={"a": 0.5, "b": 0.25, "c": 0.25}))
    assert list(weights.values()) == pytest.approx([0.5, 0.75, 0.75, 1, 1])
    assert PoQ().weigh({}, evidence(honest()[:1], ["a"], last_vetoed={"a": 1}))[1]["a"] > 0


@given(st.integers(0, 99), st.lists(st.integers(0, 4), min_size=1, unique=True), st.sampled_from([0, 1e-6, 1]))
def test_poq_is_pure_and_ignores_the_order_of_sites(seed, order, size):
    state, _ = PoQ().weigh({}, evidence(honest(seed) * size))
    kept, updates = copy.deepcopy(state), np.random.default_rng(seed).normal(size=(5, 9)) * size
    after, weights = PoQ().weigh(state, evidence(updates[order], [NAMES[i] for i in order]))
    _, in_order = PoQ().weigh(state, evidence(updates[sorted(order)], [NAMES[i] for i in sorted(order)]))
    assert state == kept
    assert json.loads(json.dumps(after, allow_nan=False)) == after
    assert weights == pytest.approx(in_order)


@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e12), min_size=1, max_size=30))
def test_no_sum_singles_out_a_site_and_no_distrusted_site_gets_in(values):
    quality = {str(index): value for index, value in enumerate(values)}
    weights = rules.integer_weights(quality, 3)
    assert bool(weights) == (sum(value > 0 for value in values) >= 3)
    if weights:
        ranked = sorted(weights.values(), reverse=True)
        assert 4 * ranked[2] >= ranked[0]
        assert all(quality[site] > 0 for site in weights)
        assert sum(ranked) <= 1024 + len(values) / 2


def test_more_than_half_the_members_decide_or_the_anchor_alone(tmp_path):
    charter, _ = make_charter(tmp_path, "abcd")
    assert rules.decide(charter, {"a": 1, "b": 1}) is None
    assert rules.decide(charter, {"a": 2, "b": 1, "c": 1, "d": 1}) == 1
    anchored, _ = make_charter(tmp_path, "abcd", anchor="a")
    assert rules.decide(anchored, {"a": 2, "b": 1, "c": 1, "d": 1}) == 2
    assert not rules.enough(anchored, {"b": 1, "c": 1, "d": 1})


def test_a_minoritys_claims_do_not_set_the_bound(tmp_path):
    charter, _ = make_charter(tmp_path)
    assert rules.next_bound(charter, {"a": 1, "b": 2, "c": 1e9}, 5) == 8
    assert rules.next_bound(charter, {"a": 0, "b": 0, "c": 1}, 5) == 5


def test_poq_remembers_sites_by_name_when_the_members_change():
    state, _ = PoQ().weigh({}, evidence(honest() * np.array([1, 1, 1, 9, 1])[:, None]))
    members = ["b", "c", "d", "e", "new"]
    assert trusted(PoQ().weigh(state, evidence(honest(1), members, members=members))[1]) == ["b", "c", "e", "new"]
