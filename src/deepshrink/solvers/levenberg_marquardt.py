"""Levenberg-Marquardt steps for a layered model with weight decay, in whichever space is smaller.

A *unit* is a weighted sum of some inputs. The derivative of row i's output by a unit's weight j is
the row's slope for that unit times its input j, so the Jacobian G never has to be formed whole.
With C the rows' curvatures and P the weights' prior precisions (one value for each unit), a step
solves

    (G'CG + P + damping) step = downhill.

`WeightSpace` factors that matrix. `SampleSpace` factors I + C^½ G P^-1 G' C^½, which has a row for
each sample, and gets the same answer from Woodbury's identity. `ReducedSpace` is weight space less
a unit whose block of the matrix is diagonal.

Matrices are built and factored on the inputs' device. Vectors come and go in NumPy.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from operator import iadd, imul
from typing import Any

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from deepshrink.devices import Array, block_cells, device_of, fetch, is_tensor, namespace, send

FIRST_DAMPING = 0.005
MOST_DAMPING = 1e10
_LEAST_DAMPING = 1e-20
_CHUNK_CELLS = 2**19
_EQUAL_COST = 0.8  # weights a row, at which weight space and sample space cost the same
_LEAST_THREADED_SIZE = 2_000


@dataclass(frozen=True)
class Inputs:
    """Rows by inputs. They are sent, and their Gram matrix worked out, at most once."""

    values: np.ndarray
    device: str = "cpu"

    @cached_property
    def sent(self) -> Array:
        return send(self.values, self.device)

    @cached_property
    def gram(self) -> Array:
        """Where all rows are the same, it is one number, which broadcasts."""
        rows = self.sent[:1] if (self.values == self.values[0]).all() else self.sent
        return rows @ rows.T

    @cached_property
    def squared_lengths(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.values, self.values)


@dataclass(frozen=True)
class Jacobian:
    """Layers of units, each as (slopes, inputs), where slopes are rows by units.

    Weights are one flat vector: layer after layer, and within a layer unit after unit.
    """

    layers: list[tuple[np.ndarray, Inputs]]

    @cached_property
    def unit_sizes(self) -> np.ndarray:
        """How many weights each unit has."""
        widths = [inputs.values.shape[1] for _, inputs in self.layers]
        return np.array(widths).repeat([slopes.shape[1] for slopes, _ in self.layers])

    def times(self, weights: np.ndarray) -> np.ndarray:
        """G @ weights."""
        parts = (
            np.vecdot(slopes, inputs.values @ weights[place].reshape(shape).T)
            for slopes, inputs, place, shape in self._places()
        )
        return reduce(iadd, parts)

    def transposed_times(self, by_row: np.ndarray) -> np.ndarray:
        """G' @ by_row."""
        return np.concatenate(
            [((slopes.T * by_row) @ inputs.values).ravel() for slopes, inputs in self.layers]
        )

    def chunks(self, rows: np.ndarray, factors: np.ndarray) -> Iterator[Array]:
        """These rows of G, each times its factor, a few at a time."""
        like, n_weights = self.layers[0][1].sent, int(self.unit_sizes.sum())
        xp, device = namespace(like), device_of(like)
        height = max(block_cells(like, _CHUNK_CELLS) // n_weights, n_weights // 4, 1)
        for start in range(0, len(rows), height):
            some, factor = rows[start : start + height], factors[start : start + height, None]
            chunk = xp.empty((len(some), n_weights), dtype=like.dtype, device=like.device)
            there = send(some, device)
            for slopes, inputs, place, shape in self._places():
                xp.multiply(
                    send(slopes[some] * factor, device)[:, :, None],
                    inputs.sent[there][:, None, :],
                    out=chunk[:, place].reshape(len(some), *shape),
                )
            yield chunk

    def _places(self) -> Iterator[tuple[np.ndarray, Inputs, slice, tuple[int, int]]]:
        start = 0
        for slopes, inputs in self.layers:
            shape = slopes.shape[1], inputs.values.shape[1]
            yield slopes, inputs, slice(start, start := start + shape[0] * shape[1]), shape


class WeightSpace:
    """G'CG as a matrix of weights by weights.

    With `most_rows`, it is estimated from about that many rows, drawn in proportion to what they
    add to its trace. Gradients stay exact, so steps still lead to the same minimum.
    """

    def __init__(
        self, jacobian: Jacobian, curvatures: np.ndarray, most_rows: int | None = None
    ) -> None:
        self._sizes = jacobian.unit_sizes
        rows = np.arange(len(curvatures))
        if most_rows is not None and len(rows) > most_rows:
            rows, curvatures = _thin(jacobian, curvatures, most_rows)
        products = (chunk.T @ chunk for chunk in jacobian.chunks(rows, np.sqrt(curvatures)))
        self._matrix = reduce(iadd, products)

    def solve(self, precisions: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """(G'CG + P)^-1 @ vector."""
        return _solve(self._factor(precisions), vector)

    def determined(self, precisions: np.ndarray) -> tuple[np.ndarray, float]:
        """Each unit's effective number of parameters, and log det(I + P^-1 G'CG)."""
        factor = self._factor(precisions)
        log_ratio = _log_determinant(factor) - self._sizes @ np.log(precisions)
        variances = _unit_variances(_inverse_triangle(factor), self._sizes)
        return self._sizes - precisions * variances, float(log_ratio)

    def covariance_root(self, precisions: np.ndarray) -> np.ndarray:
        """R, such that R'R = (G'CG + P)^-1. Precisions lost in rounding are raised."""
        least = 1e-13 * float(self._matrix.trace())
        return fetch(_inverse_triangle(self._factor(np.maximum(precisions, least))))

    def _factor(self, precisions: np.ndarray) -> Array:
        matrix = namespace(self._matrix).asarray(self._matrix, copy=True)
        return _cholesky(matrix, precisions.repeat(self._sizes))


class ReducedSpace:
    """Weight space where the last layer is one unit whose block of G'CG is `diagonal`.

    That is so for a linear path on principal components under squared error. The unit is
    eliminated (a Schur complement), and only the other weights are factored.
    """

    def __init__(self, jacobian: Jacobian, curvatures: np.ndarray, diagonal: np.ndarray) -> None:
        *layers, (slopes, inputs) = jacobian.layers
        others, roots = Jacobian(layers), np.sqrt(curvatures)
        whole = namespace(inputs.sent).concat(list(others.chunks(np.arange(len(roots)), roots)))
        self._send = partial(send, device=inputs.device)
        self._sizes, self._diagonal = others.unit_sizes, diagonal
        self._matrix = whole.T @ whole
        self._coupling = (whole.T * self._send(roots * slopes[:, 0])) @ inputs.sent

    def solve(self, precisions: np.ndarray, vector: np.ndarray) -> np.ndarray:
        diagonal = self._diagonal + precisions[-1]
        head, tail = vector[: len(self._matrix)], vector[len(self._matrix) :]
        head = head - fetch(self._coupling @ self._send(tail / diagonal))
        head = _solve(self._factor(precisions), head)
        return np.concatenate([head, (tail - fetch(self._send(head) @ self._coupling)) / diagonal])

    def determined(self, precisions: np.ndarray) -> tuple[np.ndarray, float]:
        diagonal, factor = self._diagonal + precisions[-1], self._factor(precisions)
        log_ratio = _log_determinant(factor) - self._sizes @ np.log(precisions[:-1])
        log_ratio += np.log(diagonal / precisions[-1]).sum()
        root = _inverse_triangle(factor)
        head = self._sizes - precisions[:-1] * _unit_variances(root, self._sizes)
        shared = _squared_columns(root @ (self._coupling / self._send(diagonal))).sum()
        last = (self._diagonal / diagonal).sum() - precisions[-1] * shared
        return np.append(head, last), float(log_ratio)

    def _factor(self, precisions: np.ndarray) -> Array:
        coupling = self._coupling / self._send(np.sqrt(self._diagonal + precisions[-1]))
        return _cholesky(self._matrix - coupling @ coupling.T, precisions[:-1].repeat(self._sizes))


class SampleSpace:
    """The same two questions as `WeightSpace`, answered with matrices of rows by rows."""

    def __init__(self, jacobian: Jacobian, curvatures: np.ndarray) -> None:
        roots = np.sqrt(curvatures)[:, None]
        self._sizes = jacobian.unit_sizes
        self._jacobian = Jacobian([(roots * slopes, inputs) for slopes, inputs in jacobian.layers])
        self._layers = [(send(own, inputs.device), inputs) for own, inputs in self._jacobian.layers]

    def solve(self, precisions: np.ndarray, vector: np.ndarray) -> np.ndarray:
        jacobian = self._jacobian
        by_weight = precisions.repeat(self._sizes)
        by_row = _solve(self._factor(precisions), jacobian.times(vector / by_weight))
        return (vector - jacobian.transposed_times(by_row)) / by_weight

    def determined(self, precisions: np.ndarray) -> tuple[np.ndarray, float]:
        factor = self._factor(precisions)
        log_ratio = _log_determinant(factor)
        root, layers = _inverse_triangle(factor), self._layers
        # The units' counts sum to n - tr(root'root), so a last layer of one unit needs no product.
        lone = layers[-1][0].shape[1] == 1
        traces = [_unit_traces(root, *layer) for layer in layers[: len(layers) - lone]]
        counts = np.concatenate([*traces, np.zeros(int(lone))]) / precisions
        if lone:
            counts[-1] = len(root) - _squared_columns(root).sum() - counts.sum()
        return counts, log_ratio

    def _factor(self, precisions: np.ndarray) -> Array:
        def parts() -> Iterator[Array]:
            start = 0
            for slopes, inputs in self._layers:
                own = precisions[start : (start := start + slopes.shape[1])]
                yield imul((slopes / send(own, inputs.device)) @ slopes.T, inputs.gram)

        kernel = reduce(iadd, parts())
        return _cholesky(kernel, np.ones(len(kernel)))


Space = WeightSpace | ReducedSpace | SampleSpace


def smallest_space(
    jacobian: Jacobian,
    curvatures: np.ndarray,
    most_rows: int | None = None,
    diagonal: np.ndarray | None = None,
) -> Space:
    n_rows, sizes = len(curvatures), jacobian.unit_sizes
    if diagonal is not None and 2 * sizes[:-1].sum() <= n_rows <= (most_rows or n_rows):
        return ReducedSpace(jacobian, curvatures, diagonal)
    if sizes.sum() > _EQUAL_COST * n_rows:
        return SampleSpace(jacobian, curvatures)
    return WeightSpace(jacobian, curvatures, most_rows)


def damped_step(
    space: Space,
    precisions: np.ndarray,
    downhill: np.ndarray,
    damping: float,
    improves: Callable[[np.ndarray], bool],
) -> tuple[np.ndarray, float]:
    """The first step that `improves` accepts as the damping rises tenfold, and the next damping.

    Once the damping passes `MOST_DAMPING`, the step is zero.
    """
    while damping <= MOST_DAMPING:
        try:
            step = space.solve(precisions + damping, downhill)
            if improves(step):
                return step, max(damping / 10, _LEAST_DAMPING)
        except np.linalg.LinAlgError:
            pass  # more damping makes the matrix positive definite
        damping *= 10
    return np.zeros_like(downhill), damping


def blas_threads_for(size: int) -> AbstractContextManager[Any]:
    """One BLAS thread, unless the matrices have so many rows that more threads pay.

    NumPy and SciPy each bring a pool of threads, which spin while they wait. Short calls that
    alternate between the two run five to ten times slower than on one thread.
    """
    if size >= _LEAST_THREADED_SIZE:
        return nullcontext()
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _thin(
    jacobian: Jacobian, curvatures: np.ndarray, most_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample of the rows, and curvatures that make up for those left out."""
    traces = curvatures * sum(
        np.einsum("ij,ij->i", slopes, slopes) * inputs.squared_lengths
        for slopes, inputs in jacobian.layers
    )
    chances = np.minimum(most_rows * traces / (traces.sum() or 1.0), 1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return rows, curvatures[rows] / chances[rows]


def _unit_traces(root: Array, slopes: Array, inputs: Inputs) -> np.ndarray:
    """For each unit's columns G of the Jacobian, tr(G' root'root G), by the cheaper route."""
    (n_rows, n_units), width = slopes.shape, inputs.values.shape[1]
    if 2 * n_units * width > n_rows and width > 1:
        return fetch((slopes * (imul(root.T @ root, inputs.gram) @ slopes)).sum(axis=0))
    columns = (slopes[:, :, None] * inputs.sent[:, None, :]).reshape(n_rows, n_units * width)
    return _squared_columns(root @ columns).reshape(n_units, width).sum(axis=1)


def _unit_variances(root: Array, sizes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(_squared_columns(root), sizes.cumsum() - sizes)


def _squared_columns(matrix: Array) -> np.ndarray:
    return fetch(namespace(matrix).einsum("ij,ij->j", matrix, matrix))


def _log_determinant(factor: Array) -> float:
    return float(2 * np.log(fetch(factor.diagonal())).sum())


# The array API has no triangular solves, so these call LAPACK or torch. They may overwrite their
# matrix, and a factor is lower triangular.


def _cholesky(matrix: Array, added_diagonal: np.ndarray) -> Array:
    if is_tensor(matrix):
        matrix.diagonal().add_(send(added_diagonal, device_of(matrix)))
        factor, failed = namespace(matrix).linalg.cholesky_ex(matrix)
    else:
        matrix.flat[:: len(matrix) + 1] += added_diagonal
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor


def _solve(factor: Array, vector: np.ndarray) -> np.ndarray:
    if is_tensor(factor):
        return fetch(send(vector, device_of(factor))[:, None].cholesky_solve(factor))[:, 0]
    return lapack.dpotrs(factor, vector, lower=True)[0]


def _inverse_triangle(factor: Array) -> Array:
    if is_tensor(factor):
        xp = namespace(factor)
        identity = xp.eye(len(factor), dtype=factor.dtype, device=factor.device)
        return xp.linalg.solve_triangular(factor, identity, upper=False)
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
