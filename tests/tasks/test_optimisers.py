from collections import deque
from itertools import islice, repeat

import numpy as np
import pytest
import torch
from scipy.optimize import least_squares
from torch.profiler import ProfilerActivity, profile

from bract.tasks.tabular import squares
from bract.tasks.tabular.optimisers import (
    Pull,
    adam,
    bayesian_regularisation,
    evidence,
    levenberg_marquardt,
    scaled_conjugate_gradient,
)
from bract.tasks.tabular.squares import Fit


def last(steps, most):
    return deque(islice(steps, most), 1)[0]


class Linear:
    def __init__(self, inputs, targets):
        self.inputs, self.targets = torch.tensor(inputs), torch.tensor(targets)
        self.rows = self.residuals = len(targets)

    def slope(self, weights, rows=None):
        errors = self.inputs @ weights - self.targets
        return float(errors @ errors) / (2 * self.rows), self.inputs.T @ errors / self.rows

    def curvature(self, weights):
        return self.inputs.T @ self.inputs / self.rows


def network(squashed, rows=300):
    """A fit of two units to noisy answers, its residuals written out plainly, and weights near the best."""
    random = np.random.default_rng(0)
    inputs = torch.tensor(np.column_stack([random.normal(size=(rows, 2)), np.ones(rows)]))
    offsets, true = torch.tensor(random.normal(0, 0.3, (rows, 2))), torch.tensor(random.normal(0, 1.5, 12))

    def outputs(weights):
        inner, outer = weights[:6].view(2, 3), weights[6:].view(2, 3)
        sums = (inputs @ inner.T).sigmoid() @ outer[:, :2].T + outer[:, 2] + offsets
        return sums.sigmoid() if squashed else sums

    targets = outputs(true) + torch.tensor(random.normal(0, 0.005, (rows, 2)))
    fit = Fit(inputs, targets, offsets, units=2, squashed=squashed)
    return fit, lambda weights: (outputs(weights) - targets).flatten(), true + torch.tensor(random.normal(0, 0.2, 12))


@pytest.mark.parametrize("squashed", [False, True])
def test_the_blocks_add_up_to_autograds_jacobian(squashed, monkeypatch):
    monkeypatch.setattr(squares, "_BLOCK", 700)
    fit, residuals, weights = network(squashed)
    jacobian, errors = torch.autograd.functional.jacobian(residuals, weights, vectorize=True), residuals(weights)
    torch.testing.assert_close(fit.curvature(weights), jacobian.T @ jacobian / 300)
    torch.testing.assert_close(fit.slope(weights), (float(errors @ errors) / 600, jacobian.T @ errors / 300))


@pytest.mark.parametrize(("squashed", "rows"), [(False, 300), (True, 300), (False, 5000)])
def test_levenberg_marquardt_ends_where_scipy_does(squashed, rows):
    fit, residuals, start = network(squashed, rows)
    theirs = least_squares(lambda w: residuals(torch.tensor(w)).numpy(), start, method="lm", xtol=1e-13, ftol=1e-13)
    torch.manual_seed(0)
    ours = last(levenberg_marquardt(fit, start, Pull()), 300)
    assert fit.loss(ours) * rows == pytest.approx(theirs.cost, rel=1e-8)
    assert ours.numpy() == pytest.approx(theirs.x, abs=1e-3)


def test_bayesian_regularisation_finds_that_five_of_twenty_parameters_are_effective():
    """The inputs span five dimensions. The best decay is the noise's variance over the weights'."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(4000, 5)) @ random.normal(size=(5, 20))
    problem = Linear(inputs, inputs @ random.normal(size=20) + random.normal(0, 0.5, 4000))
    weights = last(bayesian_regularisation(problem, torch.zeros(20).double(), Pull()), 30)
    decay, effective = evidence(problem, weights, problem.slope(weights)[0], problem.curvature(weights))
    assert effective == pytest.approx(5, abs=0.01)
    assert decay * 4000 == pytest.approx(0.25 / (float(weights @ weights) / 5), rel=0.05)


def test_bayesian_regularisation_agrees_with_scikit_learns_evidence_where_data_are_scarce():
    from sklearn.linear_model import BayesianRidge

    random = np.random.default_rng(1)
    inputs = random.normal(size=(40, 20)) * 0.7 ** np.arange(20)
    problem = Linear(inputs, targets := inputs @ random.normal(size=20) + random.normal(0, 0.3, 40))
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-12, **flat).fit(inputs, targets)
    weights = last(bayesian_regularisation(problem, torch.zeros(20).double(), Pull()), 200)
    effective = evidence(problem, weights, problem.slope(weights)[0], problem.curvature(weights))[1]
    assert weights.numpy() == pytest.approx(theirs.coef_, abs=1e-4)
    assert effective == pytest.approx(20 - theirs.lambda_ * np.trace(theirs.sigma_), abs=1e-3) and effective < 12


def test_scaled_conjugate_gradient_solves_a_quadratic_in_as_many_steps_as_it_has_dimensions():
    random = np.random.default_rng(0)
    inputs, best = random.normal(size=(50, 8)) * np.arange(1, 9), random.normal(size=8)
    steps = [*islice(scaled_conjugate_gradient(Linear(inputs, inputs @ best), torch.zeros(8).double(), Pull()), 8)]
    assert steps[-1].numpy() == pytest.approx(best, abs=2e-3) and abs(steps[-3].numpy() - best).max() > 1e-2


def test_every_optimiser_heeds_a_pull():
    problem, centre = Linear(np.eye(3) * 3**0.5, np.zeros(3)), torch.ones(3).double()
    for method in (levenberg_marquardt, scaled_conjugate_gradient, lambda *given: adam(*given, repeat(0.02))):
        found = last(method(problem, -centre, Pull(2, centre).with_decay(1)), 500)
        assert found.numpy() == pytest.approx(0.5, abs=1e-3)


def test_no_tensor_of_a_step_grows_with_the_rows():
    def largest(rows):
        fit = Fit(torch.randn(rows, 9), torch.zeros(rows, 3), torch.zeros(rows, 3), units=16, squashed=True)
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
            next(levenberg_marquardt(fit, torch.randn(195).double(), Pull()))
        return max(event.self_cpu_memory_usage for event in profiled.events())

    assert 0 < largest(100_000) <= largest(10_000) < 10_000 * 195
