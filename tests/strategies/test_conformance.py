import itertools
import random

import numpy as np
import pytest

from bract.strategies import FedAvg, Strategy
from bract.strategies.conformance import Nonconforming, check

CALLS = itertools.count(1)


def equal(evidence):
    return dict.fromkeys(evidence.sites, 1)


def changes_its_state(state, evidence):
    state["rounds"] = evidence.round
    return state, equal(evidence)


def changes_the_evidence(state, evidence):
    evidence.gram[:] = 0
    return state, equal(evidence)


@pytest.mark.parametrize(
    ("weigh", "complaint"),
    [
        (changes_its_state, "changed the state"),
        (changes_the_evidence, "changed the state or the evidence"),
        (lambda state, e: (state, dict.fromkeys(e.sites, next(CALLS))), "impure"),
        (lambda state, e: ({"calls": next(CALLS)}, equal(e)), "impure"),
        (lambda state, e: (state, {site: random.random() for site in e.sites}), "impure"),
        (lambda state, e: ({"last": e.gram}, equal(e)), "not plain data"),
        (lambda state, e: ({"by round": [{e.round: 1}]}, equal(e)), "the key 1, which is not text"),
        (lambda state, e: (state, dict.fromkeys(e.sites, -1)), "gave north the weight -1"),
        (lambda state, e: (state, dict.fromkeys(e.sites, "1")), "gave north the weight 1, not a number"),
        (lambda state, e: (state, e.by_site(1 / e.gram.diagonal())), "an update of zeros.*the weight inf"),
        (lambda state, e: (state, dict.fromkeys(e.members, 1)), "a site that is away.*not among"),
        (lambda state, e: (state, {}), "never gives any site a weight"),
        (lambda state, e: equal(e), "not a state and weights"),
        (lambda state, e: (state, dict.fromkeys(e.sites[:3], 1)), "order of the sites"),
        (
            lambda state, e: (state, {e.sites[np.argsort(e.sites)[2]]: 1}),
            r"2 of the sites.*IndexError.*test_conformance",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_check_says_what_is_wrong(weigh, complaint):
    class Faulty(Strategy):
        def weigh(self, state, evidence):
            return weigh(state, evidence)

    with pytest.raises(Nonconforming, match=complaint):
        check(Faulty)


def test_the_check_covers_the_explanation_and_a_need_that_was_denied():
    class Curt(FedAvg):
        def explain(self, state, evidence):
            return "because"

    class Blind(FedAvg):
        def weigh(self, state, evidence):
            return state, evidence.by_site(evidence.norms)

    for faulty, complaint in ((Curt, "not a dict of sentences"), (Blind, "needs_products = False")):
        with pytest.raises(Nonconforming, match=complaint):
            check(faulty)
