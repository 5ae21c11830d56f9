"""Growing a GUIDE tree, and sending rows down it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepshrink.trees.guide import association
from deepshrink.trees.guide.cuts import Rule, cut_one, cut_ordered, cut_pair
from deepshrink.trees.guide.kernels import EMPTY
from deepshrink.trees.guide.sample import Sample, by_column, dense_values

IMPORTANCE_LEVELS = 4
_MOST_TRIES = 25


@dataclass(frozen=True)
class Recipe:
    """`for_importance` takes the bins, gates and exact p-values of Loh and Zhou (2021)."""

    max_depth: float
    min_leaf: float
    max_pair_features: int
    max_pair_bins: int
    linear_splits: bool
    for_importance: bool = False


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order: the left child of a node is the next one."""

    rules: list[Rule | None]  # None at a leaf
    parents: np.ndarray  # -1 at the root
    tallies: np.ndarray  # nodes by classes: training counts

    def check_loaded(self) -> None:
        """Refuse nodes that are not a binary tree in depth-first order."""
        expected = [-1]
        for node, (rule, parent) in enumerate(zip(self.rules, self.parents, strict=True)):
            if not expected or expected.pop() != parent:
                raise ValueError("its tree's nodes are out of order")
            expected += [] if rule is None else [node, node]
        if expected or self.tallies.ndim != 2 or len(self.tallies) != len(self.rules):
            raise ValueError("its tree is incomplete")

    @property
    def is_leaf(self) -> np.ndarray:
        return np.array([rule is None for rule in self.rules])

    @property
    def right_children(self) -> np.ndarray:
        children = np.zeros(len(self.rules), dtype=np.intp)
        np.maximum.at(children, self.parents[1:], np.arange(1, len(children)))
        return children

    @property
    def depths(self) -> np.ndarray:
        depths = np.zeros(len(self.rules), dtype=np.intp)
        for node in range(1, len(depths)):
            depths[node] = depths[self.parents[node]] + 1
        return depths

    def leaves(self, X: Any, rows: np.ndarray) -> np.ndarray:
        """The leaf of each of these rows."""
        leaves, right_children = np.empty(len(rows), dtype=np.intp), self.right_children
        X, pending = by_column(X), [(0, np.arange(len(rows)))]
        while pending:
            node, places = pending.pop()
            rule = self.rules[node]
            if rule is None:
                leaves[places] = node
            elif len(places):
                left = rule.goes_left(dense_values(X, rows[places], rule.columns))
                pending += [(node + 1, places[left]), (right_children[node], places[~left])]
        return leaves

    def subtree_sums(self, at_leaves: np.ndarray) -> np.ndarray:
        """Give each node the total of the leaves beneath it. Other nodes must start at zero."""
        sums = at_leaves.copy()
        for node in range(len(sums) - 1, 0, -1):
            sums[self.parents[node]] += sums[node]
        return sums

    def keeping(self, splits: np.ndarray) -> "Tree":
        """The tree with only the marked splits. A marked node's ancestors are marked too."""
        kept = np.concatenate([[True], splits[self.parents[1:]]])
        parents = np.concatenate([[-1], (np.cumsum(kept) - 1)[self.parents[kept][1:]]])
        rules = [self.rules[node] if splits[node] else None for node in np.flatnonzero(kept)]
        return Tree(rules, parents, self.tallies[kept])


@dataclass(frozen=True)
class Growth:
    tree: Tree
    importance: np.ndarray  # the raw score of each column, from the first levels
    root_scores: np.ndarray  # each column's test at the root; zeros if the root was not tested
    skipped_pairs: bool  # whether some node had too many variables to test their pairs


@dataclass(frozen=True)
class _Choice:
    rule: Rule | None
    scores: np.ndarray
    skipped_pairs: bool = False


def grow(root: Sample, recipe: Recipe, seed: int) -> Growth:
    """The unpruned tree."""
    random = np.random.default_rng(seed)
    rules: list[Rule | None] = []
    parents, tallies, skipped_pairs = [], [], False
    importance, root_scores = np.zeros((2, len(root.categorical)))
    pending = [(root, -1, 0)]
    while pending:
        node, parent, depth = pending.pop()
        parents.append(parent)
        tallies.append(node.totals)
        is_large = node.size >= 2 * recipe.min_leaf - EMPTY
        if depth >= recipe.max_depth or len(node.present) < 2 or not is_large:
            rules.append(None)
            continue
        choice = _choose(node, recipe, root.size, random)
        skipped_pairs |= choice.skipped_pairs
        if depth == 0:
            root_scores = choice.scores
        if choice.rule is not None:
            if depth < IMPORTANCE_LEVELS:
                importance += np.sqrt(node.size) * choice.scores
            left = choice.rule.goes_left(node.values(choice.rule.columns))
            pending += [
                (node.subset(node.rows[side]), len(rules), depth + 1) for side in (~left, left)
            ]
        rules.append(choice.rule)
    tree = Tree(rules, np.array(parents), np.array(tallies))
    return Growth(tree, importance, root_scores, skipped_pairs)


def _choose(
    node: Sample, recipe: Recipe, n_training: float, random: np.random.Generator
) -> _Choice:
    """A significant main effect, else a significant pair, else the best main effect anyway."""
    tests = association.main_effects(node, recipe.for_importance)
    scores, varying = _scores(tests, recipe), np.flatnonzero(tests.freedom > 0)
    level = 0.10 if recipe.for_importance else 0.05
    wants_pairs = len(varying) > 1 and scores.max() <= association.critical_value(
        level / len(varying)
    )
    if wants_pairs and len(varying) <= recipe.max_pair_features:
        for rule, pair, score in _pair_rules(node, varying, recipe, n_training, random):
            if rule is not None:
                scores[pair] = score
                return _Choice(rule, scores)
    skipped_pairs = wants_pairs and len(varying) > recipe.max_pair_features
    untried = scores[varying]
    for _ in range(min(len(varying), _MOST_TRIES)):
        best = _top(untried, random)
        rule = cut_one(node, int(varying[best]), recipe.min_leaf)
        if rule is not None:
            return _Choice(rule, scores, skipped_pairs)
        untried[best] = -np.inf
    return _Choice(None, scores, skipped_pairs)


def _pair_rules(
    node: Sample,
    varying: np.ndarray,
    recipe: Recipe,
    n_training: float,
    random: np.random.Generator,
) -> Iterator[tuple[Rule | None, np.ndarray, float]]:
    """The rule, columns and score of a significant interaction, then of a linear effect."""

    def gate(n_columns: int) -> float:
        level = 0.20 if recipe.for_importance else 0.05
        return float(association.critical_value(level / (n_columns * (n_columns - 1))))

    # Most nodes are so small that not even a perfect table would pass, so they need no test.
    highest_possible = node.size * (len(node.present) - 1)
    if highest_possible > gate(len(varying)):
        tests = association.interactions(node, varying, recipe.max_pair_bins, recipe.for_importance)
        scores = _scores(tests, recipe)
        if scores.max() > gate(len(varying)):
            best = _top(scores, random)
            pair = random.permutation(varying[association.all_pairs(len(varying))[best]])
            yield cut_pair(node, pair, recipe.min_leaf, n_training), pair, scores[best]

    ordered = varying[~node.categorical[varying]]
    if recipe.linear_splits and len(ordered) > 1 and highest_possible > gate(len(ordered)):
        columns, coefficients, tests = association.linear_effects(node, ordered)
        scores = _scores(tests, recipe)
        if scores.max() > gate(len(ordered)):
            best = _top(scores, random)
            rule = _linear_rule(columns[best], coefficients[best])
            yield cut_ordered(node, rule, recipe.min_leaf), columns[best], scores[best]


def _linear_rule(columns: np.ndarray, coefficients: np.ndarray) -> Rule:
    """Scaled so that the larger coefficient, which comes first, is 1."""
    order = np.argsort(-np.abs(coefficients), kind="stable")
    scaled = coefficients[order] / (coefficients[order[0]] or 1.0)
    return Rule(tuple(columns[order].tolist()), tuple(scaled.tolist()))


def _scores(tests: association.Tests, recipe: Recipe) -> np.ndarray:
    return tests.exact() if recipe.for_importance else tests.wilson_hilferty()


def _top(scores: np.ndarray, random: np.random.Generator) -> int:
    """Ties are broken at random, so that the order of the columns favours none."""
    tied = np.flatnonzero(scores >= scores.max() * (1 - 1e-9) - 1e-9)
    return int(tied[0] if len(tied) == 1 else random.choice(tied))
