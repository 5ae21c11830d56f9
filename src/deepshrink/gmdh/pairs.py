"""Search every pair of inputs for the best neurons, one block of the Gram matrices at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from joblib import effective_n_jobs

from deepshrink.compiled import in_threads
from deepshrink.gmdh.pair_kernels import (
    MIXED_POWERS,
    TERMS,
    Moments,
    Neurons,
    Values,
    score_linear_block,
    score_quadratic_block,
)

# Two Gram blocks fit a core's cache. Widths that are powers of two make their rows collide in it.
_BLOCK_HEIGHT = 256
_BLOCK_WIDTH = 248


@dataclass(frozen=True)
class Rows:
    """A layer's inputs on one set of rows."""

    inputs: np.ndarray  # inputs by rows, so that each input is contiguous
    targets: np.ndarray  # outputs by rows
    weights: np.ndarray  # they sum to 1

    def take(self, rows: np.ndarray) -> "Rows":
        weights = self.weights[rows]
        inputs, targets = self.inputs.take(rows, axis=1), self.targets.take(rows, axis=1)
        return Rows(inputs, targets, weights / weights.sum())

    def condensed(self) -> "Rows":
        """A few rows with the same means and covariances, which are all that least squares sees."""
        centred = np.vstack([self.inputs, self.targets])
        means = centred @ self.weights
        centred -= means[:, None]
        centred *= np.sqrt(self.weights)
        covariances = centred @ centred.T
        spreads = np.sqrt(np.maximum(covariances.diagonal(), 1e-300))[:, None]
        values, vectors = np.linalg.eigh(covariances / spreads / spreads.T)
        steps = spreads * vectors * np.sqrt(len(means) * values.clip(0))
        inputs, targets = np.split(means[:, None] + np.hstack([steps, -steps]), [len(self.inputs)])
        return Rows(inputs, targets, np.full(2 * len(means), 0.5 / len(means)))

    def with_inputs(self, inputs: np.ndarray, output: int | None = None) -> "Rows":
        """The same rows with other inputs, and perhaps with one output only."""
        targets = self.targets if output is None else self.targets[output : output + 1]
        return Rows(inputs, targets, self.weights)


@dataclass(frozen=True)
class Search:
    """How neurons are fitted and scored."""

    quadratic: bool = False
    absolute: bool = False
    n_jobs: int | None = None


@dataclass(frozen=True)
class Ranking:
    """The best neurons, best first and ties in pair order, and the worst score of all."""

    best: Neurons
    worst: float

    def merged(self, others: Neurons, worst: float, n_best: int) -> "Ranking":
        if not len(others.scores):
            return Ranking(self.best, max(self.worst, worst))
        scores, pairs, coef = map(np.concatenate, zip(self.best, others, strict=True))
        last = min(n_best, len(scores)) - 1
        kept = np.flatnonzero(scores <= np.partition(scores, last)[last])
        kept = kept[np.lexsort((pairs[kept, 1], pairs[kept, 0], scores[kept]))[:n_best]]
        return Ranking(Neurons(scores[kept], pairs[kept], coef[kept]), max(self.worst, worst))


def rank_pairs(train: Rows, valid: Rows, search: Search, n_best: int) -> list[Ranking]:
    """For each output, the neurons fitted on `train` that score best on `valid`, perhaps itself."""
    parts = [train] if valid is train or search.absolute else [train, valid]
    sources = [_MomentSource(rows, search.quadratic) for rows in parts]
    end = len(train.inputs) - 1
    stripes = [slice(top, min(top + _BLOCK_HEIGHT, end)) for top in range(0, end, _BLOCK_HEIGHT)]
    n_threads = min(effective_n_jobs(search.n_jobs), len(stripes))
    rankings, *others = in_threads(
        lambda thread: _rank_stripes(stripes[thread::n_threads], sources, valid, search, n_best),
        range(n_threads),
        n_threads,
    )
    for share in others:
        for k, other in enumerate(share):
            rankings[k] = rankings[k].merged(other.best, other.worst, n_best)
    return rankings


class _MomentSource:
    """The moments of single inputs, computed once, and those of pairs, computed for each block."""

    def __init__(self, rows: Rows, quadratic: bool) -> None:
        self.rows, self.quadratic = rows, quadratic
        self.weighted_targets = rows.targets * rows.weights
        self.yy = (self.weighted_targets * rows.targets).sum(axis=1)
        factors = np.vstack([rows.weights, self.weighted_targets])
        self.singles = np.empty((len(factors), 5 if quadratic else 3, len(rows.inputs)))
        self.singles[:, 0] = factors.sum(axis=1)[:, None]
        for start in range(0, len(rows.inputs), _BLOCK_HEIGHT):
            place = slice(start, start + _BLOCK_HEIGHT)
            for a, power in enumerate(_powers(rows.inputs[place], self.singles.shape[1] - 1), 1):
                self.singles[:, a, place] = factors @ power.T

    def blocks(self, left: slice, rights: list[slice]) -> Iterator[Moments]:
        """The moments of each output for the first block, then for the second, and so on."""
        degree, mixed = (3, MIXED_POWERS) if self.quadratic else (1, MIXED_POWERS[:1])
        u = self.rows.inputs[left]
        weighted = [power * self.rows.weights for power in _powers(u, degree)]
        of_left = self.singles[:, :, left].copy()
        for right in rights:
            v = _powers(self.rows.inputs[right], degree)
            of_right = self.singles[:, :, right].copy()
            uv = np.empty((len(mixed), len(u), len(v[0])))
            for gram, (a, b) in zip(uv, mixed, strict=True):
                np.matmul(weighted[a - 1], v[b - 1].T, out=gram)
            for k, target in enumerate(self.weighted_targets):
                yuv = (u * target) @ v[0].T if self.quadratic else np.empty((0, 0))
                yu, yv = of_left[k + 1], of_right[k + 1]
                yield Moments(of_left[0], of_right[0], uv, yu, yv, yuv, self.yy[k])


def _powers(values: np.ndarray, degree: int) -> list[np.ndarray]:
    powers = [values]
    while len(powers) < degree:
        powers.append(powers[-1] * values)
    return powers


def _rank_stripes(
    stripes: list[slice], sources: list[_MomentSource], valid: Rows, search: Search, n_best: int
) -> list[Ranking]:
    n_inputs = len(valid.inputs)
    room = min(n_inputs, _BLOCK_HEIGHT) * min(n_inputs, _BLOCK_WIDTH)
    n_terms = len(TERMS) if search.quadratic else 3
    found = Neurons(np.empty(room), np.empty((room, 2), np.int64), np.empty((room, n_terms)))
    rankings = [Ranking(_first(found, 0), -np.inf)] * len(valid.targets)
    score_block = score_quadratic_block if search.quadratic else score_linear_block
    n_rows = len(valid.weights) if search.absolute else 0
    for left in stripes:
        starts = range(left.start + 1, n_inputs, _BLOCK_WIDTH)
        rights = [slice(start, start + _BLOCK_WIDTH) for start in starts]
        streams = [source.blocks(left, rights) for source in sources]
        for right in rights:
            u, v, corner = valid.inputs[left], valid.inputs[right], (left.start, right.start)
            for k, ranking in enumerate(rankings):
                moments = [next(stream) for stream in streams]
                values = Values(u, v, valid.targets[k, :n_rows], valid.weights)
                bar = ranking.best.scores[-1] if len(ranking.best.scores) == n_best else np.inf
                count, worst = score_block(moments[0], moments[-1], values, corner, bar, found)
                rankings[k] = ranking.merged(_first(found, count), worst, n_best)
    return rankings


def _first(neurons: Neurons, count: int) -> Neurons:
    return Neurons(*(field[:count] for field in neurons))
