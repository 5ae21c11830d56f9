"""Cost-complexity pruning by cross-validation (Breiman et al. 1984), and leaf probabilities."""

from dataclasses import dataclass

import numpy as np

from deepshrink.trees.guide.sample import Sample
from deepshrink.trees.guide.tree import Tree


@dataclass(frozen=True)
class Fold:
    tree: Tree
    held_out: np.ndarray  # nodes by classes: the counts of the test rows that pass through

    @classmethod
    def tested_on(cls, tree: Tree, test: Sample) -> "Fold":
        at_leaves = test.table(tree.leaves(test.columnwise, test.rows), len(tree.rules)).T
        return cls(tree, tree.subtree_sums(at_leaves))


def node_probabilities(tree: Tree, sample: Sample) -> np.ndarray:
    """Nodes by classes. Where a class is absent, one sample's worth of the priors is mixed in."""
    shares = _shares(tree.tallies * sample.class_factors)
    n_rows = tree.tallies[0].sum()
    lifted = (n_rows * shares + shares[0]) / (n_rows + 1)
    return np.where((shares == 0).any(axis=1, keepdims=True), lifted, shares)


def least_cost(probabilities: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The class to predict for each row of probabilities."""
    return (probabilities @ costs / costs.max()).round(14).argmin(axis=1)


def collapse_points(tree: Tree, risks: np.ndarray) -> np.ndarray:
    """For each node, the price of a leaf from which on it is not worth splitting; 0 for a leaf.

    `risks` holds each node's training loss, were it a leaf.
    """
    is_leaf, parents = tree.is_leaf, tree.parents
    below = tree.subtree_sums(np.stack([risks * is_leaf, is_leaf, np.ones(len(risks))], axis=1))
    gains, n_splits, ends = risks - below[:, 0], below[:, 1] - 1, below[:, 2].astype(np.intp)
    points = np.where(is_leaf, 0, np.inf)
    links = np.where(is_leaf, np.inf, gains / np.maximum(n_splits, 1))
    price, tolerance = 0.0, 1e-10 * risks[0]
    while points[0] == np.inf:
        node = int(links.argmin())
        price = links[node] if links[node] > price + tolerance else price
        subtree = slice(node, node + ends[node])
        points[subtree] = np.minimum(points[subtree], price)
        links[subtree] = np.inf
        ancestor = parents[node]
        while ancestor >= 0:
            gains[ancestor] -= gains[node]
            n_splits[ancestor] -= n_splits[node]
            links[ancestor] = gains[ancestor] / n_splits[ancestor]
            ancestor = parents[ancestor]
    return points


def prune(
    tree: Tree, folds: list[Fold], sample: Sample, criterion: str, se_rule: float
) -> tuple[Tree, dict[str, np.ndarray]]:
    """The smallest subtree within `se_rule` standard errors of the least held-out loss.

    Also each subtree's leaves, held-out loss and its standard error, the largest subtree first.
    """
    points = _losses_and_points(tree, sample, criterion)[1]
    prices = np.unique(points)
    typical = np.append(np.sqrt(prices[:-1] * prices[1:]), np.inf)
    moments, mass, n_tested = np.zeros((len(prices), 2)), 1e-300, 0.0
    for fold in folds:
        losses, fold_points = _losses_and_points(fold.tree, sample, criterion)
        masses = fold.held_out * sample.class_factors
        at_nodes = (masses * [losses, losses**2]).sum(axis=2).T
        moments += _leaves_at(fold.tree, fold_points, typical) @ at_nodes
        mass, n_tested = mass + masses[0].sum(), n_tested + fold.held_out[0].sum()
    loss, mean_square = moments.T / mass
    n_rows = np.clip(n_tested, 1, sample.size)  # repeated folds bring no new rows
    error = np.sqrt(np.maximum(mean_square - loss**2, 0) / n_rows)
    limit = loss.min() * (1 + 1e-9) + se_rule * error[loss.argmin()]
    chosen = np.flatnonzero(loss <= limit)[-1]
    path = {"leaves": 1 + (points > prices[:, None]).sum(axis=1), "loss": loss, "error": error}
    return tree.keeping(points > prices[chosen]), path


def _shares(masses: np.ndarray) -> np.ndarray:
    return masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)


def _losses_and_points(tree: Tree, sample: Sample, criterion: str) -> tuple[np.ndarray, np.ndarray]:
    """The loss of a row of each class at each node, were it a leaf, and the collapse points."""
    masses = tree.tallies * sample.class_factors
    shares = _shares(masses)
    if criterion == "brier":
        losses = 1 - 2 * shares + np.square(shares).sum(axis=1, keepdims=True)
    else:
        losses = sample.costs.T[least_cost(shares, sample.costs)]
    risks = (masses * losses).sum(axis=1) / max(masses[0].sum(), 1e-300)
    return losses, collapse_points(tree, risks)


def _leaves_at(tree: Tree, points: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Prices by nodes: whether the node is a leaf of the tree pruned at that price."""
    collapsed = points <= prices[:, None] * (1 + 1e-9)
    collapsed[:, 1:] &= ~collapsed[:, tree.parents[1:]]
    return collapsed
