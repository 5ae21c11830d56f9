"""A feed-forward network as plain arrays, and the forward and backward pass of a stack of them.

Samples run along the last axis. A stack's weights are networks by outputs by inputs; its networks
read the same table, so their first layers are one matrix product. The passes run on any device.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from deepshrink.devices import Array, device_of, fetch, is_tensor, namespace, send

ACTIVATIONS = ("relu", "tanh")


@dataclass
class Stack:
    weights: list[np.ndarray]
    biases: list[np.ndarray]  # networks by outputs by 1
    activation: str

    def forward(self, features: Array) -> list[Array]:
        """Each layer's output, the last being the scores. `features` is features by samples."""
        first = self.weights[0]
        n_networks, width, n_features = first.shape
        output = first.reshape(n_networks * width, n_features) @ features
        outputs = [output.reshape(n_networks, width, features.shape[1]) + self.biases[0]]
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            output = weights @ self.activate(outputs[-1])
            output += bias
            outputs.append(output)
        return outputs

    def backward(self, outputs: list[Array], last: Array) -> list[Array]:
        """A loss's derivatives by each layer's sums, given those by the scores."""
        derivatives = [last]
        for weights, below in zip(self.weights[:0:-1], outputs[-2::-1], strict=True):
            if weights.shape[1] == 1:  # an outer product, which matmul is slow at
                derivative = weights.mT * derivatives[0]
            else:
                derivative = weights.mT @ derivatives[0]
            derivative *= below > 0 if self.activation == "relu" else 1 - below * below
            derivatives.insert(0, derivative)
        return derivatives

    def gradients(self, features: Array, outputs: list[Array], last: Array) -> list[Array]:
        """By the weights of each layer, then by the biases of each."""
        derivatives = self.backward(outputs, last)
        first = derivatives[0].reshape(-1, features.shape[1]) @ features.T
        deeper = [above @ below.mT for above, below in zip(derivatives[1:], outputs, strict=False)]
        biases = [derivative.sum(axis=-1, keepdims=True) for derivative in derivatives]
        return [first.reshape(self.weights[0].shape), *deeper, *biases]

    def copy_to(self, device: str) -> "Stack":
        weights = [send(fetch(layer).copy(), device) for layer in self.weights]
        biases = [send(fetch(layer).copy(), device) for layer in self.biases]
        return Stack(weights, biases, self.activation)

    def network(self, number: int) -> "Stack":
        """A float64 copy, as a stack of one."""
        weights = [layer[[number]].astype(np.float64) for layer in self.weights]
        biases = [layer[[number]].astype(np.float64) for layer in self.biases]
        return Stack(weights, biases, self.activation)

    def rescale_scores(self, slope: float, offsets: np.ndarray | float) -> None:
        self.weights[-1] = slope * self.weights[-1]
        self.biases[-1] = slope * self.biases[-1] + np.reshape(offsets, (-1, 1))

    def activate(self, sums: Array) -> Array:
        if self.activation == "tanh":
            return namespace(sums).tanh(sums, out=sums)
        return sums.relu_() if is_tensor(sums) else np.maximum(sums, 0, out=sums)  # clip is slow


def initial_stack(
    sizes: list[int], activation: str, n_networks: int, random: np.random.Generator
) -> Stack:
    """Identical networks with no inputs yet. `sizes` are the hidden layers, then the scores.

    Layers start as rotations, and ReLU nodes in mirrored pairs, so a network starts linear, with
    no dead end, and bends only where the data ask for it.
    """
    mirrored = activation == "relu"
    layers = [np.zeros((sizes[0], 0))]
    for depth, (n_inputs, n_outputs) in enumerate(pairwise(sizes), start=2):
        mirror_outputs = mirrored and depth < len(sizes)
        n_rows = (n_outputs + 1) // 2 if mirror_outputs else n_outputs
        n_columns = (n_inputs + 1) // 2 if mirrored else n_inputs
        left, _, right = np.linalg.svd(random.normal(size=(n_rows, n_columns)), full_matrices=False)
        layer = left @ right
        layer = mirror(layer.T, n_inputs).T if mirrored else layer
        layers.append(mirror(layer, n_outputs) if mirror_outputs else layer)
    weights = [np.tile(layer, (n_networks, 1, 1)).astype(np.float32, order="C") for layer in layers]
    biases = [np.zeros((n_networks, size, 1), dtype=np.float32) for size in sizes]
    return Stack(weights, biases, activation)


def mirror(rows: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([rows, -rows])[:count]


def prune(network: Stack) -> tuple[Stack, np.ndarray]:
    """The same function, less the nodes and inputs that carry nothing; and the inputs kept."""
    weights = [layer[0] for layer in network.weights]
    biases = [layer[0] for layer in network.biases]

    def keep_nodes(layer: int, kept: np.ndarray) -> None:
        weights[layer], biases[layer] = weights[layer][kept], biases[layer][kept]
        weights[layer + 1] = weights[layer + 1][:, kept]

    hidden = range(len(weights) - 1)
    for layer in hidden:
        fed = weights[layer].any(axis=1)
        constant = network.activate(biases[layer][~fed])
        biases[layer + 1] = biases[layer + 1] + weights[layer + 1][:, ~fed] @ constant
        keep_nodes(layer, fed)
    for layer in reversed(hidden):
        keep_nodes(layer, weights[layer + 1].any(axis=0))
    inputs = np.flatnonzero(weights[0].any(axis=0))
    weights[0] = weights[0][:, inputs]
    pruned = [np.ascontiguousarray(layer[None]) for layer in weights]
    return Stack(pruned, [layer[None] for layer in biases], network.activation), inputs


def sensitivities(network: Stack, features: Array) -> np.ndarray:
    """For each input, the root mean square over the samples of the scores' slope."""
    xp, device = namespace(features), device_of(features)
    first, network = network.weights[0][0], network.copy_to(device)
    outputs = network.forward(xp.astype(features, xp.float64))
    squares = np.zeros(first.shape[1])
    for unit in send(np.eye(outputs[-1].shape[1]), device):
        slopes = network.backward(outputs, xp.broadcast_to(unit[:, None], outputs[-1].shape))[0][0]
        squares += (first * (fetch(slopes @ slopes.T) @ first)).sum(axis=0)
    return np.sqrt(np.maximum(squares, 0) / features.shape[1])
