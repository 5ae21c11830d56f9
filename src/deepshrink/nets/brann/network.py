"""One hidden layer and one output, with an optional linear path from the inputs to the output:

    f(x) = sum_k v_k tanh(b_k + x'u_k) + bias + x'w

Weights are one vector, in the order v, bias, (b_k, u_k) for each neuron, w.
"""

from dataclasses import dataclass, replace

import numpy as np

from deepshrink.solvers.levenberg_marquardt import Inputs, Jacobian


@dataclass(frozen=True)
class Architecture:
    n_neurons: int
    reach: int  # the neurons read this many leading inputs,
    gain: float = 1.0  # times this
    n_linear: int = 0  # the linear path reads every input, or none
    tanh: bool = True
    output_bias: bool = True

    @property
    def unit_sizes(self) -> np.ndarray:
        """Weights in each unit: every output weight, the bias, every neuron, the linear path."""
        counts = [self.n_neurons + 1, self.n_neurons, self.n_linear > 0]
        return np.array([1, self.reach + 1, self.n_linear]).repeat(counts)

    @property
    def output_units(self) -> slice:
        return slice(self.n_neurons)

    @property
    def hidden_units(self) -> slice:
        return slice(self.n_neurons + 1, 2 * self.n_neurons + 1)

    @property
    def linear_units(self) -> slice:
        return slice(2 * self.n_neurons + 1, None)

    def by_unit(self, output: float, bias: float, hidden: float, linear: float) -> np.ndarray:
        counts = [self.n_neurons, 1, self.n_neurons, self.n_linear > 0]
        return np.array([output, bias, hidden, linear], float).repeat(counts)

    def unpack(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of (v, bias), of (b, u) with a row a neuron, and of w. Leading axes are kept."""
        start = self.n_neurons + 1
        stop = start + self.n_neurons * (self.reach + 1)
        shape = (*weights.shape[:-1], self.n_neurons, self.reach + 1)
        return weights[..., :start], weights[..., start:stop].reshape(shape), weights[..., stop:]

    def sums_of_squares(self, weights: np.ndarray) -> np.ndarray:
        """One for each unit."""
        sizes = self.unit_sizes
        return np.add.reduceat(weights**2, sizes.cumsum() - sizes, axis=-1)


class Network:
    """An architecture and the rows that it is run on."""

    def __init__(self, architecture: Architecture, inputs: Inputs) -> None:
        ones = np.ones((len(inputs.values), 1))
        reached = architecture.gain * inputs.values[:, : architecture.reach]
        self.architecture = architecture
        self._ones = replace(inputs, values=ones)
        self._hidden = replace(inputs, values=np.hstack([ones, reached]))
        self._linear = inputs if architecture.n_linear else replace(inputs, values=ones[:, :0])

    def output(self, weights: np.ndarray) -> np.ndarray:
        outer, hidden, linear = self.architecture.unpack(weights)
        return self._emissions(hidden) @ outer[:-1] + outer[-1] + self._linear.values @ linear

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Rows by outputs, from a row of weights for each output."""
        return np.column_stack([self.output(own) for own in weights])

    def jacobian(self, weights: np.ndarray, depth: int | None = None) -> Jacobian:
        """With `depth`, only by the weights that do not belong to later inputs."""
        architecture, ones = self.architecture, self._ones.values
        emissions, slopes = self._emissions_and_slopes(weights)
        hidden, linear = self._hidden, self._linear
        if depth is not None:
            hidden = replace(hidden, values=hidden.values[:, : depth + 1])
            linear = replace(linear, values=linear.values[:, :depth])
        # A slope of zero holds an unwanted bias at zero.
        layers = [(np.hstack([emissions, ones * architecture.output_bias]), self._ones)]
        if architecture.n_neurons:
            layers.append((slopes, hidden))
        if architecture.n_linear:
            layers.append((ones, linear))
        return Jacobian(layers)

    def neuron_slopes(self, weights: np.ndarray) -> np.ndarray:
        """The derivative of each row's output by each neuron's weighted sum."""
        return self._emissions_and_slopes(weights)[1]

    def _emissions(self, hidden: np.ndarray) -> np.ndarray:
        sums = self._hidden.values @ hidden.T
        return np.tanh(sums, out=sums) if self.architecture.tanh else sums

    def _emissions_and_slopes(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outer, hidden, _ = self.architecture.unpack(weights)
        emissions = self._emissions(hidden)
        derivatives = 1 - emissions**2 if self.architecture.tanh else np.ones_like(emissions)
        return emissions, derivatives * outer[:-1]


def nguyen_widrow(
    architecture: Architecture, n_outputs: int, random: np.random.Generator
) -> np.ndarray:
    """Starting weights that spread the neurons' steep parts over inputs between -1 and 1."""
    weights = random.uniform(-0.5, 0.5, (n_outputs, architecture.unit_sizes.sum()))
    outer, hidden, _ = architecture.unpack(weights)
    outer[:, -1] = 0
    if architecture.reach:
        length = 0.7 * architecture.n_neurons ** (1 / architecture.reach)
        hidden[..., 1:] *= length / np.linalg.norm(hidden[..., 1:], axis=-1, keepdims=True)
        places = np.linspace(-length, length, architecture.n_neurons)
        hidden[..., 0] = places * np.sign(hidden[..., 1])
    return weights
