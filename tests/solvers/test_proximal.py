import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepshrink import Penalty
from deepshrink.solvers.proximal import bridge_step, proximal_adam

POWERS = [0.2, 0.5, 2 / 3, 0.9, 1.0, 1.1, 1.5, 2.0, 3.0]


@pytest.mark.parametrize("power", POWERS)
@given(value=st.floats(-4, 4), strength=st.floats(1e-4, 3))
def test_the_bridge_step_matches_brute_force(power, value, strength):
    def objective(w):
        return (w - value) ** 2 / 2 + strength * np.abs(w) ** power

    best = objective(np.linspace(0, value, 200_001)).min()
    assert objective(bridge_step(value, strength, power)) <= best + 1e-12


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
def test_the_fused_update_is_the_proximal_step_in_adams_metric(power, l1_ratio):
    random = np.random.default_rng(0)
    start, gradient = random.normal(size=(2, 1, 2, 30)).astype(np.float32)
    penalty, strength, rate = Penalty(l1_ratio, power), 1.5, 0.4
    weights, gates = start.copy(), np.ones((1, 30), np.float32)
    moments = np.zeros((2, *start.shape), np.float32)
    strengths = strength * gates[0]
    proximal_adam(weights, gradient, *moments, gates, strengths, 1, rate, float(l1_ratio), power)

    grid = np.linspace(-5, 5, 100_001).round(6)[:, None]
    move = grid - start.ravel()  # at the first step, Adam's curvature is |gradient| / rate
    model = gradient.ravel() * move + np.abs(gradient.ravel()) / rate * move**2 / 2
    brute = grid[(model + strength * penalty.value(grid)).argmin(axis=0), 0]
    np.testing.assert_allclose(weights.ravel(), brute, atol=2e-4)
    assert (weights == 0).any() == penalty.makes_zeros


@pytest.mark.parametrize("power", POWERS)
def test_the_subgradient_matches_finite_differences(power):
    penalty, w = Penalty(0.4, power), np.array([-2.0, -0.3, 0.1, 1.7])
    slopes = (penalty.value(w + 1e-7) - penalty.value(w - 1e-7)) / 2e-7
    np.testing.assert_allclose(penalty.subgradient(w), slopes, rtol=1e-6)


def test_the_papers_forms_of_the_penalty_agree():
    w = np.array([-2.0, 0.5])
    penalty, strength = Penalty.from_two_strengths(ridge=0.7, bridge=3.0, power=0.5)
    np.testing.assert_allclose(strength * penalty.value(w), 0.7 * w**2 + 3 * np.abs(w) ** 0.5)
    assert penalty.lambda_new == pytest.approx(np.log(3.0 / (2 * 0.7)))
    assert Penalty.from_lambda_new(penalty.lambda_new).l1_ratio == pytest.approx(penalty.l1_ratio)
