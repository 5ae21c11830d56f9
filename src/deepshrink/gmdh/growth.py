"""Grow layers by the rules of Dag et al. (2019): selection pressure, limits and stopping."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from deepshrink.gmdh.network import Layer
from deepshrink.gmdh.pairs import Ranking, Rows, Search, rank_pairs

# How many of the first layer's best neurons are looked through for ones that bring new features.
_POOL = 2000
# Squaring in every layer would blow up on a new row that lies a little outside the training rows.
_QUADRATIC_MARGIN = 0.25


@dataclass(frozen=True)
class Rules:
    """With `stacked`, the inputs are predictions of the targets, output after output."""

    pressure: float
    max_layers: int
    max_neurons: int
    search: Search
    stacked: bool = False
    max_reuse: int | None = None

    def threshold(self, least: float, greatest: float) -> float:
        return self.pressure * least + (1 - self.pressure) * greatest


def grow(train: Rows, valid: Rows, rules: Rules) -> list[list[Layer]]:
    """The kept layers for each output: fitted on `train`, chosen on `valid`, which may be it."""
    if rules.stacked:
        firsts = [_base_layer(valid, output, rules) for output in range(len(train.targets))]
    else:
        firsts = _first_layers(train, valid, rules)
    return [_deepen(first, train, valid, output, rules) for output, first in enumerate(firsts)]


def mean_error(residuals: np.ndarray, weights: np.ndarray, absolute: bool) -> np.ndarray:
    """The criterion, along the last axis."""
    return (np.abs(residuals) if absolute else np.square(residuals)) @ weights


def _base_layer(valid: Rows, output: int, rules: Rules) -> Layer:
    """Layer 0 of an ensemble passes each model's prediction on unchanged."""
    n_models = len(valid.inputs) // len(valid.targets)
    own = output * n_models + np.arange(n_models)
    residuals = valid.inputs[own] - valid.targets[output]
    scores = mean_error(residuals, valid.weights, rules.search.absolute)
    pairs, coef = np.column_stack([own, own]), np.tile([0.0, 1, 0], (n_models, 1))
    threshold = rules.threshold(scores.min(), scores.max())
    return Layer(pairs, coef, scores, n_models, threshold=threshold)


def _first_layers(train: Rows, valid: Rows, rules: Rules) -> list[Layer]:
    """All outputs share one pass over the Gram matrices."""
    n_inputs = len(train.inputs)
    order = np.arange(max(n_inputs, 2)) % n_inputs  # a lone feature is paired with itself
    if n_inputs == 1:
        train, valid = _feed(train, valid, lambda inputs: inputs[order])
    n_best = max(rules.max_neurons, _POOL if rules.max_reuse else 0)
    rankings = rank_pairs(train, valid, rules.search, n_best)
    layers = [
        _select(ranking, _n_pairs(len(order)), target, rules)
        for ranking, target in zip(rankings, train.targets, strict=True)
    ]
    return [replace(layer, pairs=order[layer.pairs]) for layer in layers]


def _deepen(first: Layer, train: Rows, valid: Rows, output: int, rules: Rules) -> list[Layer]:
    layers, rules = [first], replace(rules, max_reuse=None)
    while len(layers[-1].pairs) > 1 and len(layers) < rules.max_layers + rules.stacked:
        train, valid = _feed(train, valid, layers[-1], output if len(layers) == 1 else None)
        (ranking,) = rank_pairs(train, valid, rules.search, rules.max_neurons)
        if ranking.best.scores[0] >= layers[-1].scores.min():
            break
        layers.append(_select(ranking, _n_pairs(len(train.inputs)), train.targets[0], rules))
    return layers


def _feed(
    train: Rows, valid: Rows, step: Callable[[np.ndarray], np.ndarray], output: int | None = None
) -> tuple[Rows, Rows]:
    fed = train.with_inputs(step(train.inputs), output)
    return fed, fed if valid is train else valid.with_inputs(step(valid.inputs), output)


def _select(ranking: Ranking, n_candidates: int, target: np.ndarray, rules: Rules) -> Layer:
    scores, pairs, coef = ranking.best
    threshold = rules.threshold(scores[0], ranking.worst)
    kept = np.arange(max(1, int((scores < threshold).sum())))
    if rules.max_reuse and len(kept) > rules.max_neurons:
        kept = _varied_first(pairs[kept], rules.max_reuse, rules.max_neurons)
    kept = kept[: rules.max_neurons]
    kept = kept[np.lexsort((pairs[kept, 1], pairs[kept, 0]))]
    layer = Layer(pairs[kept], coef[kept], scores[kept], n_candidates)
    if not rules.search.quadratic:
        return layer
    margin = _QUADRATIC_MARGIN * np.ptp(target)
    return replace(layer, bounds=(float(target.min() - margin), float(target.max() + margin)))


def _varied_first(pairs: np.ndarray, max_reuse: int, n_wanted: int) -> np.ndarray:
    """Positions of the ranked pairs, those that would overuse an input coming last."""
    uses: Counter[int] = Counter()
    varied, repeating = [], []
    for place, (left, right) in enumerate(pairs.tolist()):
        if uses[left] >= max_reuse or uses[right] >= max_reuse:
            repeating.append(place)
            continue
        uses.update((left, right))
        varied.append(place)
        if len(varied) == n_wanted:
            break
    return np.array(varied + repeating)


def _n_pairs(n_inputs: int) -> int:
    return n_inputs * (n_inputs - 1) // 2
