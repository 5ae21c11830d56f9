"""The search from Gram blocks, against fitting each pair from its rows."""

from itertools import combinations

import numpy as np
import pytest

from deepshrink.gmdh import pairs
from deepshrink.gmdh.pair_kernels import CUT_OFF
from deepshrink.gmdh.pairs import Rows, Search, rank_pairs


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(pairs, "_BLOCK_HEIGHT", 5)
    monkeypatch.setattr(pairs, "_BLOCK_WIDTH", 3)


def split_rows(inputs):
    random = np.random.default_rng(1)
    rows = Rows(inputs, random.normal(size=(2, 60)), random.uniform(0.5, 2, 60))
    return rows.take(np.arange(40)), rows.take(np.arange(40, 60))


def brute_force(train, valid, search, output):
    def terms(rows, i, j):
        u, v = rows.inputs[i], rows.inputs[j]
        return np.array([u**0, u, v, u * v, u * u, v * v])[: 6 if search.quadratic else 3]

    scores = {}
    for pair in combinations(range(len(train.inputs)), 2):
        Z = terms(train, *pair)
        inverse = np.linalg.pinv(Z * train.weights @ Z.T, rtol=CUT_OFF)
        coef = inverse @ (Z * train.weights) @ train.targets[output]
        residuals = np.abs(coef @ terms(valid, *pair) - valid.targets[output])
        scores[pair] = valid.weights @ residuals ** (1 if search.absolute else 2)
    return scores


def assert_ranks_like_brute_force(train, valid, search, n_best):
    for output, ranking in enumerate(rank_pairs(train, valid, search, n_best)):
        scores = brute_force(train, valid, search, output)
        np.testing.assert_allclose(ranking.best.scores, sorted(scores.values())[:n_best], rtol=1e-6)
        own = [scores[tuple(pair)] for pair in ranking.best.pairs]
        np.testing.assert_allclose(ranking.best.scores, own, rtol=1e-6)
        assert ranking.worst == pytest.approx(max(scores.values()))


@pytest.mark.parametrize("n_best", [7, 1000])
@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("quadratic", [False, True])
def test_every_kind_of_neuron_and_score(quadratic, absolute, n_best):
    inputs = np.random.default_rng(0).normal(size=(13, 60))
    inputs[4] = inputs[4] > 0  # its square is itself
    train, valid = split_rows(inputs)
    assert_ranks_like_brute_force(train, valid, Search(quadratic, absolute), n_best)
    assert_ranks_like_brute_force(train, train, Search(quadratic, absolute, n_jobs=2), n_best)


def test_the_cut_off_meets_constant_duplicate_and_badly_scaled_inputs():
    inputs = np.random.default_rng(0).normal(size=(12, 60))
    inputs[0], inputs[1], inputs[2] = 0, 3, inputs[3]
    inputs[4:6] += 1000
    inputs[6:8] *= 1e-5
    inputs[8] = inputs[9] + 1e-6 * inputs[10]
    assert_ranks_like_brute_force(*split_rows(inputs), Search(), 1000)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ties_go_to_the_earlier_pair(n_jobs):
    (ranking, _) = rank_pairs(*split_rows(np.zeros((12, 60))), Search(n_jobs=n_jobs), 14)
    assert list(map(tuple, ranking.best.pairs)) == list(combinations(range(12), 2))[:14]


def test_condensed_rows_rank_pairs_as_the_whole_table_does():
    inputs = (
        100 + np.random.default_rng(0).normal(size=(12, 60)) * np.geomspace(1, 1e3, 12)[:, None]
    )
    inputs[0], inputs[2] = 0, inputs[3]
    train, valid = split_rows(inputs)
    for output, ranking in enumerate(rank_pairs(train.condensed(), valid, Search(), 1000)):
        expected = sorted(brute_force(train, valid, Search(), output).values())
        np.testing.assert_allclose(ranking.best.scores, expected, rtol=1e-6)
