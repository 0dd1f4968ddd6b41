import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.strategies import Evidence
from bract.strategies.quality import History, final_quality


def test_a_worked_example_of_eqs_1_to_4():
    """Worked by hand, with eta = 0.5 and lambda = 0.3.

    Eq 2: the first round counts half, so (0.5 (q + 0.2) + (q - 0.1)) / 1.5 = q.
    Eq 4: less their means, A rates B, C, D at .3, .2, -.5; B rates A, C, D at .3, .1, -.4; C rates A, B, D at
    .2, .1, -.3; and D rates A, B, C at -.2, -.1, .3. So phi(A, B) = (.02 + .20) / sqrt(.38 * .26) = .69992 and
    phi(A, C) = (.03 + .15) / sqrt(.38 * .14) = .78040, while phi(B, D) and phi(C, D) are negative and count as 0.
    Eq 3: A's indirect quality of D is (.69992 * .2 + .78040 * .3) / 1.48032 = .25272, and B's of A is C's, .8.
    Eq 1: A gives D .7 * .1 + .3 * .25272 = .14582, and B gives A .7 * .9 + .3 * .8 = .87. D has no one like it
    to ask about A, so its own .2 stands.
    """
    sites = list("ABCD")
    wanted = np.array([[0, 0.9, 0.8, 0.1], [0.9, 0, 0.7, 0.2], [0.8, 0.7, 0, 0.3], [0.2, 0.3, 0.7, 0]])
    evidence = Evidence(round=1, rounds=2, members=sites, sites=sites, gram=np.eye(4), bound=1, claimed_examples={})
    first = History({}, evidence)
    first.mean("accuracy", wanted + 0.2, 0.5)
    direct = History(first.state, evidence).mean("accuracy", wanted - 0.1, 0.5)
    assert direct == pytest.approx(wanted)
    final = final_quality(direct, 0.3)
    assert [final[0, 3], final[1, 0], final[3, 0]] == pytest.approx([0.14582, 0.87, 0.2], abs=1e-5)


@given(st.integers(0, 99), st.integers(3, 7))
def test_final_quality_is_the_papers_equations_written_out(seed, count):
    direct, sites = np.random.default_rng(seed).uniform(-1, 1, (count, count)), range(count)
    centred = [{j: direct[i, j] - np.delete(direct[i], i).mean() for j in sites if j != i} for i in sites]

    def likeness(i, k):
        shared = sum(centred[i][j] * centred[k][j] for j in centred[i].keys() & centred[k].keys())
        return max(0, shared / np.linalg.norm([*centred[i].values()]) / np.linalg.norm([*centred[k].values()]))

    for i in sites:
        for j in set(sites) - {i}:
            opinions = [(likeness(i, k), direct[k, j]) for k in set(sites) - {i, j}]
            total = sum(weight for weight, _ in opinions)
            indirect = sum(weight * opinion for weight, opinion in opinions) / total if total else direct[i, j]
            assert final_quality(direct, 0.3)[i, j] == pytest.approx(0.7 * direct[i, j] + 0.3 * indirect)
