"""What is kept of a fit: an average of networks, and the Laplace posterior of the leading one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrmm

from deepshrink.nets.brann.coordinates import Coordinates, scaled_blocks
from deepshrink.nets.brann.descent import Rows
from deepshrink.nets.brann.network import Architecture, Network
from deepshrink.nets.brann.training import Fit
from deepshrink.preprocessing.scaling import Scaling
from deepshrink.preprocessing.shifted import Shifted
from deepshrink.solvers.levenberg_marquardt import Inputs, WeightSpace

# These keep a model small. The posterior is exact for the leading components that they allow.
_POSTERIOR_CELLS = 2**17
_DIRECTION_CELLS = 2**18
_LEAST_DEPTH = 16
_POSTERIOR_ROWS = 10_000


@dataclass(frozen=True)
class Member:
    architecture: Architecture
    weights: np.ndarray
    share: float


@dataclass(frozen=True)
class Posterior:
    """Of the first member's weights. Those past `depth` components have one variance a layer."""

    depth: int
    roots: np.ndarray  # for each output a lower triangular R, such that R'R is the covariance
    hidden_variances: np.ndarray  # outputs by neurons
    linear_variances: np.ndarray  # one an output
    noise_variance: float


@dataclass(frozen=True)
class Predictor:
    scaling: Scaling
    directions: np.ndarray  # scaled features by the members' inputs; orthonormal
    members: list[Member]
    offsets: np.ndarray
    posterior: Posterior | None
    truncated: bool  # whether the networks were kept from seeing other directions

    def project(self, X: Any) -> tuple[Inputs, np.ndarray]:
        """The members' inputs, and each row's squared length."""
        values, lengths = np.zeros((X.shape[0], self.directions.shape[1])), np.zeros(X.shape[0])
        for place, block in scaled_blocks(X, self.scaling):
            values += block @ self.directions[place]
            shifted = isinstance(block, Shifted)
            lengths += block.squared_lengths() if shifted else np.einsum("ij,ij->i", block, block)
        return Inputs(values), np.vecdot(values, values) if self.truncated else lengths

    def scores(self, inputs: Inputs) -> np.ndarray:
        return self.offsets + sum(
            member.share * Network(member.architecture, inputs).scores(member.weights)
            for member in self.members
        )

    def variances(self, inputs: Inputs, lengths: np.ndarray) -> np.ndarray:
        """Of new targets, or for classes of their log-odds: rows by outputs.

        With no posterior, all rows are equally uncertain.
        """
        posterior, lead = self.posterior, self.members[0]
        variances = np.ones((len(lengths), len(lead.weights)))
        if posterior is None:
            return variances
        leading = inputs.values[:, : posterior.depth]
        beyond = np.maximum(lengths - np.vecdot(leading, leading), 0)
        network = Network(lead.architecture, inputs)
        for output, (weights, root) in enumerate(zip(lead.weights, posterior.roots, strict=True)):
            jacobian = network.jacobian(weights, posterior.depth)
            chunks = jacobian.chunks(np.arange(len(lengths)), np.ones(len(lengths)))
            products = (dtrmm(1, root, chunk.T, lower=True, overwrite_b=True) for chunk in chunks)
            within = np.concatenate([np.vecdot(product.T, product.T) for product in products])
            rates = np.square(network.neuron_slopes(weights)) @ posterior.hidden_variances[output]
            rates += posterior.linear_variances[output]
            variances[:, output] = posterior.noise_variance + within + rates * beyond
        return variances

    def sensitivities(self, inputs: Inputs) -> np.ndarray:
        """For each scaled feature, the root mean square of the scores' derivatives by it."""
        n_rows, n_inputs = inputs.values.shape
        networks = [Network(member.architecture, inputs) for member in self.members]
        products = np.zeros((n_inputs, n_inputs))
        for output in range(len(self.offsets)):
            slopes = np.zeros((n_rows, n_inputs))
            for member, network in zip(self.members, networks, strict=True):
                shape, weights = member.architecture, member.weights[output]
                _, hidden, linear = shape.unpack(weights)
                through_neurons = network.neuron_slopes(weights) @ hidden[:, 1:]
                slopes[:, : shape.reach] += member.share * shape.gain * through_neurons
                slopes[:, : shape.n_linear] += member.share * linear
            products += slopes.T @ slopes / n_rows
        return np.sqrt(np.vecdot(self.directions @ products, self.directions).clip(min=0))

    def lead_weights(self) -> np.ndarray:
        """All weights of the first member, those of its inputs put back on the features."""
        shape = self.members[0].architecture
        outer, hidden, linear = shape.unpack(self.members[0].weights)
        parts = [outer, hidden[..., 0], hidden[..., 1:] @ self.directions[:, : shape.reach].T]
        if shape.n_linear:
            parts.append(linear @ self.directions.T)
        return np.concatenate([part.ravel() for part in parts])


def assemble(
    coordinates: Coordinates, rows: Rows, fits: list[Fit], shares: np.ndarray
) -> tuple[Predictor, Inputs]:
    """The weighted sum of `fits`, of which the first leads, and its inputs for the same rows.

    What the shares leave of 1 goes to the mean target.
    """
    depth = _depth(fits[0], coordinates.dimension, rows.n_inputs)
    basis = np.eye(rows.n_inputs) if coordinates.truncated else _basis(fits, depth, rows.n_inputs)
    members = [_on_basis(fit, basis, depth, share) for fit, share in zip(fits, shares, strict=True)]
    predictor = Predictor(
        coordinates.scaling,
        coordinates.directions(basis),
        members,
        (1 - shares.sum()) * np.average(rows.targets, axis=0, weights=rows.weights),
        _posterior(fits[0], rows, depth, coordinates.dimension)
        if fits[0].precisions.all()
        else None,
        coordinates.truncated,
    )
    return predictor, Inputs(coordinates.values @ basis)


def _depth(lead: Fit, n_features: int, n_inputs: int) -> int:
    shape = lead.architecture
    depths = np.arange(n_inputs + 1)
    n_weights = shape.n_neurons * (2 + np.minimum(depths, shape.reach))
    n_weights += np.minimum(depths, shape.n_linear)
    small = len(lead.weights) * n_weights**2 <= _POSTERIOR_CELLS
    small &= depths * n_features <= _DIRECTION_CELLS
    return min(max(int(small.sum()) - 1, _LEAST_DEPTH), n_inputs)


def _basis(fits: list[Fit], depth: int, n_inputs: int) -> np.ndarray:
    """The first `depth` components, then the few other directions that some unit reads."""
    tails = [np.zeros((0, n_inputs - depth))]
    for fit in fits:
        _, hidden, linear = fit.architecture.unpack(fit.weights)
        for tail in (*hidden[..., 1 + depth :], linear[:, depth:]):
            if tail.size:
                tails.append(np.pad(tail, [(0, 0), (0, n_inputs - depth - tail.shape[1])]))
    others = np.linalg.qr(np.vstack(tails).T)[0]
    basis = np.eye(n_inputs, depth + others.shape[1])
    basis[depth:, depth:] = others
    return basis


def _on_basis(fit: Fit, basis: np.ndarray, depth: int, share: float) -> Member:
    old = fit.architecture
    reach = old.reach if old.reach <= depth else basis.shape[1]
    new = replace(old, reach=reach, n_linear=old.n_linear and basis.shape[1])
    outer, hidden, linear = old.unpack(fit.weights)
    hidden = np.concatenate([hidden[..., :1], hidden[..., 1:] @ basis[: old.reach, :reach]], axis=2)
    linear = linear @ basis[: old.n_linear, : new.n_linear]
    return Member(new, np.hstack([outer, hidden.reshape(len(outer), -1), linear]), float(share))


def _posterior(fit: Fit, rows: Rows, depth: int, dimension: int) -> Posterior:
    shape, network = fit.architecture, Network(fit.architecture, rows.inputs)
    curvatures = fit.noise * rows.curvatures(network.scores(fit.weights))
    later = rows.inputs.values[:, depth:]
    mean_squares = np.einsum("ij,ij->i", later, later) / max(later.shape[1], 1)
    spanned = later.shape[1] / max(dimension - depth, 1)

    def variance_beyond(pressures: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """The rows narrow the prior only in the directions that they span."""
        return spanned / (precisions + mean_squares @ pressures) + (1 - spanned) / precisions

    roots, hidden, linear = [], [], []
    for weights, own in zip(fit.weights, curvatures.T, strict=True):
        space = WeightSpace(network.jacobian(weights, depth), own, _POSTERIOR_ROWS)
        roots.append(space.covariance_root(fit.precisions))
        pressures = own[:, None] * (shape.gain * network.neuron_slopes(weights)) ** 2
        hidden.append(variance_beyond(pressures, fit.precisions[shape.hidden_units]))
        linear.append(variance_beyond(own, fit.precisions[shape.linear_units]).sum())
    reads_beyond = shape.reach > depth or shape.reach == rows.n_inputs
    return Posterior(
        depth,
        np.array(roots),
        np.array(hidden) * shape.gain**2 * reads_beyond,
        np.array(linear),
        0.0 if rows.classifying else 1 / fit.noise,
    )
