import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.config import Terms
from bract.proto.errors import BractError
from bract.proto.records import Offer, Vote
from bract.simulation.fleet import mean_reward
from bract.simulation.policy import train_policy
from bract.strategies import Evidence, Pace, Reputation, Waiting, make_strategy
from bract.strategies.selection import LONGEST_REST

FIVE = list("abcde")


class Run:
    """Rounds of made-up updates that share a direction."""

    def __init__(self, members=FIVE, **options):
        self.strategy, self.members, self.state, self.round = Reputation(**options), members, {}, 0
        self.random, self.votes = np.random.default_rng(0), {}

    def play(self, sites, flipped="", rise=-0.01, **staleness):
        self.round += 1
        signs = [[-1 if site in flipped else 1] for site in sites]
        updates = (self.random.normal(size=(len(sites), 4000)) + 0.8) * signs
        bound, sizes = 4 * float(np.linalg.norm(updates[0])), dict.fromkeys(sites, 1)
        evidence = Evidence(self.round, 40, self.members, [*sites], updates @ updates.T, bound, sizes)
        evidence = replace(evidence, staleness=staleness, last_votes=self.votes)
        self.reasons = self.strategy.explain(self.state, evidence)
        self.state, weights = self.strategy.weigh(self.state, evidence)
        vote = Vote(round=self.round, accept=True, model=None, error_before=1, error_after=1 + rise)
        self.votes = dict.fromkeys(self.members, vote) if sum(map(bool, weights.values())) >= 3 else {}
        return weights

    def is_due(self, sites, seconds=0.0, trusted=None):
        waiting = Waiting(self.round + 1, self.members, [*sites], [*(trusted or sites)], 3, seconds, usual=1)
        return self.strategy.is_due(self.state, waiting)


@pytest.mark.parametrize(("discount", "share"), [(0.5, 0.5), (1, 0.25), (0, 1)])
def test_a_stale_update_is_discounted(discount, share):
    run = Run(discount=discount)
    run.play(FIVE)
    weights = run.play("abe", e=3)
    assert weights["e"] / weights["a"] == pytest.approx(share, rel=0.02)
    assert ("is stale" in run.reasons["e"]) == bool(discount)


def test_being_fresher_than_the_majority_gains_nothing():
    run = Run()
    run.play(FIVE, c=2, d=2, e=2)
    weights = run.play("abc", c=2)
    assert weights["c"] == pytest.approx(weights["a"], rel=0.02)


def test_two_attackers_in_a_round_of_three_are_judged_by_all_members():
    run = Run()
    run.play(FIVE, flipped="ab")
    weights = run.play("abc", flipped="ab")
    assert (weights["a"], weights["b"]) == (0, 0) and weights["c"] > 0.9


def test_speaking_in_every_round_earns_no_more_than_an_even_share():
    run, shares = Run(), []
    run.play(FIVE)
    for other in "cde" * 12:
        weights = run.play("ab" + other)
        shares.append((weights["a"] + weights["b"]) / sum(weights.values()))
    assert np.mean(shares[12:]) < 0.45  # undiscounted it would be two thirds


def test_sites_whose_rounds_keep_making_the_model_worse_lose_their_weight_though_their_updates_look_alike():
    run = Run(list("abcdefg"))
    run.play(run.members)
    for sites in ["abcd", "efg", "abef", "cdg", "abcg", "def"]:
        run.play(sites, rise=0.25 if "a" in sites else -0.1)
    weights = run.play(run.members)
    assert [site for site, weight in weights.items() if weight < 0.1] == ["a", "b"]


def test_three_trusted_offers_open_a_round_unless_they_are_a_minority_that_runs_ahead():
    run = Run(list("abcdefg"))
    assert not run.is_due("abc", 99) and not run.is_due("abcd", 1) and run.is_due("abcd", 1.3)
    run.play(run.members)
    assert run.is_due("abc") and not run.is_due("ab", 99) and not run.is_due("abc", 99, trusted="ab")
    run.play("abc"), run.play("abc")
    assert run.is_due("abc")
    run.play("abc")
    assert not run.is_due("abc", 99) and run.is_due("def") and run.is_due("abcd")


@pytest.mark.parametrize(
    ("changes", "round", "speaks"),
    [
        ({}, 11, False),
        ({"moved": 0.13}, 11, True),  # half the run is over, so a quarter of the threshold is left
        ({"base": 0}, 1, True),
        ({}, 17, False),
        ({}, 18, True),  # a third of the way to too old
        ({"base": 18, "moved": 0}, 20, True),
    ],
)
def test_a_site_speaks_on_news_or_before_it_is_too_late(changes, round, speaks):
    offer = Offer(**{"base": 10, "passes": 2, "milliseconds": 1, "moved": 0.12, "norm": 1} | changes)
    assert Reputation().speaks(offer, round, 20) == speaks


seconds = st.floats(0, 1e15)
paces = st.builds(Pace, seconds, seconds, st.floats(0, 2), st.integers(0, 30), *[st.booleans()] * 3)


@given(st.lists(paces, min_size=1, max_size=12), st.sampled_from(["all", "learnt", "random", "fastest"]))
def test_no_selection_starves_a_site_or_leaves_too_few_to_train(given, way):
    sites = dict(zip("abcdefghijkl", given, strict=False))
    resting = Reputation(selection=way).rest({}, sites, 5, 3)
    training = sum(pace.is_trusted for site, pace in sites.items() if site not in resting)
    assert all(sites[site].is_idle and sites[site].quiet < LONGEST_REST for site in resting)
    assert not resting or (way != "all" and training >= max(3, len(sites) // 2 + 1))


def test_fastest_first_counts_the_link_and_the_learnt_policy_rests_a_slow_site_too():
    sites = {site: Pace(1, 0.1, 0.2, 0, True, True, False) for site in FIVE}
    sites |= {"b": replace(sites["b"], compute=9), "d": replace(sites["d"], link=9)}
    for way in ("fastest", "learnt"):
        assert sorted(Reputation(selection=way).rest({}, sites, 5, 3)) == ["b", "d"]
    assert len({frozenset(Reputation(selection="random").rest({}, sites, round, 3)) for round in range(30)}) > 5


def test_the_shipped_policy_earns_more_of_eq_17s_reward_than_the_other_ways():
    learnt, *others = (mean_reward(Reputation(selection=way), 5, 1) for way in ("learnt", "random", "fastest", "all"))
    assert learnt > max(others)


def test_a_trained_policy_goes_into_the_terms_as_plain_arrays(monkeypatch):
    monkeypatch.setattr("bract.simulation.fleet._JUDGED_FLEETS", 2)
    trained = train_policy(steps=1)
    terms = Terms(**tomllib.loads(f"[strategy]\nname = 'reputation'\n{trained.toml}"))
    assert make_strategy(Terms.model_validate_json(terms.model_dump_json())).policy == trained.policy
    with pytest.raises(BractError, match="bract policy"):
        make_strategy(Terms(strategy={"name": "reputation", "policy": {"hidden": [[1]], "output": [1]}}))
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(BractError, match=r"bract\[rl\]"):
        train_policy()
