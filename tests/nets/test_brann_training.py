"""The solver and the training rules, against R's brnn, finite differences and exact formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_normal

from deepshrink.nets.brann import descent as descent_module
from deepshrink.nets.brann.coordinates import fit_min_max, principal_coordinates
from deepshrink.nets.brann.descent import Descent, Rows
from deepshrink.nets.brann.network import Architecture, Network
from deepshrink.nets.brann.training import (
    Stopping,
    add_neurons,
    train_corrected,
    train_linear,
    train_textbook,
)
from deepshrink.preprocessing.scaling import fit_scaling
from deepshrink.solvers.levenberg_marquardt import (
    MOST_DAMPING,
    Inputs,
    ReducedSpace,
    SampleSpace,
    WeightSpace,
    damped_step,
)
from deepshrink.solvers.links import output_targets

CASES = ("triangle", "friedman", "wide")


def rows_of(X, targets, classifying=False):
    return Rows(Inputs(X), targets.reshape(len(X), -1), np.ones(len(X)), classifying)


def dense(jacobian, n_rows):
    return np.vstack(list(jacobian.chunks(np.arange(n_rows), np.ones(n_rows))))


def from_theta(theta):
    theta = np.array(theta)
    return np.concatenate([theta[:, 0], [0], theta[:, 1:].ravel()])[None]


def train_as_brnn(case, max_iter=1000):
    X, y = np.array(case["x"]), np.array(case["y"])
    rows = rows_of(fit_min_max(X)(X), fit_min_max(y[:, None])(y[:, None]))
    architecture = Architecture(case["neurons"], X.shape[1], output_bias=False)
    stopping = Stopping(max_iter, goal=0.01 / len(y), min_gradient=0)
    return train_textbook(rows, architecture, from_theta(case["theta_init"]), stopping)


@pytest.mark.parametrize("name", CASES)
def test_textbook_training_takes_brnns_steps(reference, name):
    case = reference(f"brnn/{name}")
    X, y = np.array(case["x"]), np.array(case["y"])
    for expected in [*case["after_epochs"], case["final"]]:
        fit = train_as_brnn(case, 1000 if "stop" in expected else expected["epochs_run"])
        last = {name: values[-1] for name, values in fit.history.items()}
        assert len(fit.history["alpha"]) == expected["epochs_run"]
        np.testing.assert_allclose(fit.weights, from_theta(expected["theta"]), rtol=0, atol=1e-7)
        ours = [last[key] for key in ("alpha", "beta", "effective_parameters")]
        ours += [last["mean_error"] * len(y), last["sum_squared_weights"]]
        theirs = [expected[key] for key in ("alpha", "beta", "gamma", "E_D", "E_W")]
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
    assert fit.stop_reason == "stalled"
    new = Inputs(fit_min_max(X)(np.array(case["x_test"])))
    predicted = (
        y.min() + (Network(fit.architecture, new).output(fit.weights[0]) + 1) * np.ptp(y) / 2
    )
    np.testing.assert_allclose(predicted, case["final"]["test_pred"], rtol=0, atol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_whole_fits_agree_in_the_two_spaces(reference, monkeypatch, name):
    fits = []
    for space in (WeightSpace, SampleSpace):
        monkeypatch.setattr(descent_module, "smallest_space", lambda *a, space=space: space(*a[:2]))
        fits.append(train_as_brnn(reference(f"brnn/{name}")))
    np.testing.assert_allclose(fits[0].weights, fits[1].weights, rtol=0, atol=1e-8)
    for figure in ("effective_parameters", "log_evidence"):
        np.testing.assert_allclose(fits[0].history[figure], fits[1].history[figure], rtol=1e-8)


@given(st.integers(3, 30), st.integers(1, 40), st.integers(0, 4), st.integers(0, 1000))
def test_every_space_answers_as_the_dense_matrix_does(n_rows, n_features, n_neurons, seed):
    random = np.random.default_rng(seed)
    X, curvatures = random.normal(size=(n_rows, n_features)), random.uniform(0.1, 3, n_rows)
    coordinates = principal_coordinates(X, fit_scaling(X, curvatures), curvatures)
    rank = len(coordinates.spreads)
    architecture = Architecture(n_neurons, (rank + 1) // 2, 0.3, rank)
    sizes = architecture.unit_sizes
    weights, vector = random.normal(size=(2, sizes.sum()))
    precisions = random.uniform(0.1, 5, len(sizes))
    jacobian = Network(architecture, Inputs(coordinates.values)).jacobian(weights)

    G, prior = dense(jacobian, n_rows), precisions.repeat(sizes)
    hessian = G.T * curvatures @ G + np.diag(prior)
    by_weight = 1 - prior * np.diag(np.linalg.inv(hessian))
    for space in (
        WeightSpace(jacobian, curvatures),
        SampleSpace(jacobian, curvatures),
        ReducedSpace(jacobian, curvatures, coordinates.spreads),
    ):
        np.testing.assert_allclose(hessian @ space.solve(precisions, vector), vector, atol=1e-8)
        determined, log_ratio = space.determined(precisions)
        expected = np.add.reduceat(by_weight, np.cumsum(sizes) - sizes)
        np.testing.assert_allclose(determined, expected, atol=1e-8)
        assert log_ratio == pytest.approx(np.linalg.slogdet(hessian / prior)[1], abs=1e-8)


@pytest.mark.parametrize("tanh", [True, False])
def test_the_jacobian_matches_finite_differences(tanh):
    random = np.random.default_rng(0)
    network = Network(Architecture(3, 2, 0.7, 4, tanh), Inputs(random.normal(size=(9, 4))))
    weights = random.normal(size=network.architecture.unit_sizes.sum())
    expected = approx_fprime(weights, network.output)
    np.testing.assert_allclose(dense(network.jacobian(weights), 9), expected, atol=1e-6)


def test_a_sample_of_rows_keeps_the_few_that_carry_the_curvature():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    curvatures = np.where(np.arange(20_000) % 997, 1e-4, 1.0)
    jacobian = Network(Architecture(0, 0, n_linear=3), Inputs(X)).jacobian(np.zeros(4))
    sampled, exact = (
        WeightSpace(jacobian, curvatures, most).solve(np.ones(2), np.ones(4))
        for most in (500, None)
    )
    np.testing.assert_allclose(sampled, exact, rtol=0.03)


def test_no_step_is_taken_when_none_improves():
    jacobian = Network(Architecture(0, 0), Inputs(np.ones((3, 0)))).jacobian(np.zeros(1))
    space = WeightSpace(jacobian, np.ones(3))
    step, damping = damped_step(space, np.ones(1), np.ones(1), 0.005, lambda step: False)
    assert damping > MOST_DAMPING
    assert not step.any()


def test_the_linear_fit_has_the_exact_evidence_and_nearly_the_most():
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 25)) / 5
    y = X @ random.normal(size=25) + 0.5 * random.normal(size=40)
    fit = train_linear(rows_of(X, y), Stopping())

    def evidence(precision, noise):
        covariance = 1 / fit.precisions[0] + X @ X.T / precision + np.eye(40) / noise
        return multivariate_normal(cov=covariance).logpdf(y)

    assert fit.merit == pytest.approx(evidence(fit.precisions[1], fit.noise), abs=1e-3)
    grid = np.geomspace(0.5, 2, 7)
    assert (
        fit.merit
        > max(evidence(a * fit.precisions[1], b * fit.noise) for a in grid for b in grid) - 0.01
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_ridge_classifier_with_a_weak_signal_starts_near_its_best_decay(n_classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(120, 1000))
    targets = output_targets(np.eye(n_classes)[X[:, :n_classes].argmax(axis=1)])
    ones = np.ones(120)
    found = principal_coordinates(X, fit_scaling(X, ones), ones).with_unit_variance()
    rows = Rows(Inputs(found.values), targets, ones, True, found.spreads)
    fit = train_linear(rows, Stopping())

    def evidence(decay):
        descent, precisions = Descent(rows, fit.architecture, fit.weights), [0.01, decay]
        return [descent.epoch(np.array(precisions), 1.0) for _ in range(6)][-1].log_evidence

    assert len(fit.history["alpha"]) < 10
    assert fit.merit > max(map(evidence, np.geomspace(0.3, 1000, 8))) - 0.3


def test_classes_that_take_turns_reach_the_softmax_optimum():
    random = np.random.default_rng(0)
    X, targets = random.normal(size=(60, 4)), np.eye(3)[random.integers(3, size=60)]
    descent = Descent(rows_of(X, targets, True), Architecture(0, 0, n_linear=4), np.zeros((3, 5)))
    for _ in range(30):
        descent.step(np.ones(2), 1.0)
        descent.centre_classes()
    design = np.column_stack([np.ones(60), X])
    errors = softmax(design @ descent.weights.T, axis=1) - targets
    np.testing.assert_allclose(errors.T @ design + descent.weights, 0, atol=1e-5)


def test_corrected_updates_leave_a_wide_network_near_the_linear_models_complexity():
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 10)) @ random.normal(size=(10, 200)) / 45
    X += random.normal(size=(80, 200)) / 60
    rows = rows_of(X, X[:, :5].sum(axis=1) * 4 + random.normal(size=80))
    linear = train_linear(rows, Stopping())
    start = add_neurons(rows, linear, Architecture(3, 200, n_linear=200), random)
    fit = train_corrected(rows, start, Stopping())
    ours, lines = (f.history["effective_parameters"][f.kept_epoch] for f in (fit, linear))
    assert ours < lines + 5
    assert fit.noise == pytest.approx(linear.noise, rel=0.2)
