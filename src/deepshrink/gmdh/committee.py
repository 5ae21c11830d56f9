"""The two ways to validate: the paper's one set of rows, and folds that choose no neuron."""

from dataclasses import dataclass, replace

import numpy as np

from deepshrink.gmdh.growth import Rules, grow, mean_error
from deepshrink.gmdh.network import Layer, Network
from deepshrink.gmdh.pairs import Rows
from deepshrink.splits import Split, tested_rows

# A mean of weak neurons may need stretching, but a few held-out rows must not stretch it far.
_STEEPEST = 3.0
_TIE = 1e-9  # as a share of the outcome's own spread
_ROWS_TO_CONDENSE = 100  # for each column

ReadOut = tuple[int, bool]  # the layer, and whether its survivors are averaged
_PLAIN_MEAN = (0, True)


@dataclass(frozen=True)
class Committee:
    """For each output, a weighted mean of networks, the first of which saw the most rows.

    Linear networks add up to one `affine` function. Only the first is then kept, to be drawn.
    """

    networks: list[list[Network]]  # [output][member]
    shares: np.ndarray
    affine: np.ndarray | None = None  # [output, term]: the intercept, then each input's slope

    @property
    def inputs(self) -> np.ndarray:
        return np.unique(np.concatenate([net.inputs for nets in self.networks for net in nets]))

    def reduced(self, linear: bool) -> "Committee":
        """The same function, of a table that holds only `inputs`."""
        inputs = self.inputs
        own = Committee(
            [[net.among(inputs) for net in nets] for nets in self.networks], self.shares
        )
        if not linear:
            return own
        origin = np.zeros((len(inputs), 1))
        affine = np.hstack([own(origin), own.slopes(origin)[:, :, 0]])
        return Committee([nets[:1] for nets in own.networks], self.shares, affine)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Outputs by rows."""
        if self.affine is not None:
            return self.affine[:, :1] + self.affine[:, 1:] @ inputs
        return np.array([self.shares @ [net(inputs) for net in nets] for nets in self.networks])

    def slopes(self, inputs: np.ndarray) -> np.ndarray:
        """[output, input, row], with one row if all are alike."""
        if self.affine is not None:
            return self.affine[:, 1:, None]
        by_output = ([net.slopes(inputs) for net in nets] for nets in self.networks)
        return np.array([np.tensordot(self.shares, slopes, 1) for slopes in by_output])


@dataclass(frozen=True)
class HeldOut:
    """Each fold's outputs for the rows it left out, and the line that best maps them to targets."""

    rows: np.ndarray
    outputs: np.ndarray  # outputs by rows
    slope: float
    offsets: np.ndarray
    errors: np.ndarray  # of the line, for each output
    losses: np.ndarray  # of the line, for each row


@dataclass(frozen=True)
class Grown:
    committee: Committee
    layers: list[list[Layer]]  # for each output, the first network's kept layers, unpruned
    errors: list[np.ndarray]  # for each output, the validation error at each depth tried
    held_out: HeldOut | None = None


def grow_on_holdout(train: Rows, valid: Rows, rules: Rules) -> Grown:
    """The paper's recipe: `valid` chooses every neuron and the depth."""
    grown = grow(train, valid, replace(rules, max_reuse=None))
    committee = Committee([[Network.ending_in(layers)] for layers in grown], np.ones(1))
    errors = [np.array([layer.scores.min() for layer in layers]) for layers in grown]
    return Grown(committee, grown, errors)


def grow_on_folds(
    rows: Rows, splits: list[Split], rules: Rules, average: bool, allowed: np.ndarray | None = None
) -> Grown:
    """Training rows choose the neurons; held-out rows choose only the depth and the shrinkage.

    The best of millions of pairs looks good on any rows that took part in choosing it. `allowed`
    has a row of inputs for each split, and last one for all rows.
    """
    trains = [*(train for train, _ in splits), np.flatnonzero(rows.weights)]
    growths = [
        _grow_in_sample(rows, train, None if allowed is None else allowed[fold], rules)
        for fold, train in enumerate(trains)
    ]
    depth = max(len(layers) for growth in growths for layers in growth)
    outputs = [
        [_read_outs(layers, rows.inputs[:, test], depth) for layers in growth]
        for growth, (_, test) in zip(growths[:-1], splits, strict=True)
    ]
    tested = tested_rows(splits)
    # For each depth, the best neuron and, when averaging, the mean of the survivors.
    candidates = {
        (level, mean): _fit_line(by_output, rows, tested, rules)
        for level, by_kind in enumerate(np.concatenate(outputs, axis=-1).transpose(1, 2, 0, 3))
        for mean, by_output in zip((False, True), by_kind[: 1 + average], strict=False)
    }
    level, mean = _choose(candidates, rows, rules)

    members = [-1, *range(len(splits) if average else 0)]
    networks = [
        [Network.ending_in(layers[: level + 1], mean=mean) for layers in by_member]
        for by_member in zip(*(growths[member] for member in members), strict=True)
    ]
    shares = np.array([rows.weights[trains[member]].sum() for member in members])
    errors = np.column_stack([candidates[tried, mean].errors for tried in range(depth)])
    kept = [layers[: level + 1] for layers in growths[-1]]
    committee = Committee(networks, shares / shares.sum())
    return Grown(committee, kept, list(errors), candidates[level, mean])


def _choose(candidates: dict[ReadOut, HeldOut], rows: Rows, rules: Rules) -> ReadOut:
    """The shallowest of the best."""
    centred = rows.targets - (rows.targets @ rows.weights)[:, None]
    bar = min(line.errors.sum() for line in candidates.values())
    bar += _TIE * mean_error(centred, rows.weights, rules.search.absolute).sum()
    best = next(key for key, line in candidates.items() if line.errors.sum() <= bar)
    if rules.stacked and _PLAIN_MEAN in candidates:
        # Weights learned from few rows seldom beat equal ones: they must win by a standard error.
        gains = candidates[_PLAIN_MEAN].losses - candidates[best].losses
        weights = rows.weights[candidates[best].rows]
        weights = weights / weights.sum()
        if gains @ weights < np.linalg.norm((gains - gains @ weights) * weights):
            return _PLAIN_MEAN
    return best


def _grow_in_sample(
    rows: Rows, train: np.ndarray, allowed: np.ndarray | None, rules: Rules
) -> list[list[Layer]]:
    if allowed is not None:
        rows = rows.with_inputs(rows.inputs[allowed])
    rows, places = rows.take(train), np.arange(len(rows.inputs)) if allowed is None else allowed
    # A feature that is constant here would share the intercept, and spoil the rows where it varies.
    varying = np.flatnonzero(np.ptp(rows.inputs, axis=1))
    if not rules.stacked and 0 < len(varying) < len(places):
        rows, places = rows.with_inputs(rows.inputs[varying]), places[varying]
    is_long = len(train) > _ROWS_TO_CONDENSE * (len(places) + len(rows.targets))
    if is_long and not (rules.search.quadratic or rules.search.absolute):
        rows = rows.condensed()
    grown = grow(rows, rows, rules)
    return [[replace(first, pairs=places[first.pairs]), *rest] for first, *rest in grown]


def _read_outs(layers: list[Layer], inputs: np.ndarray, depth: int) -> np.ndarray:
    """[layer, best neuron or mean of the survivors, row]. The last layer stands for deeper ones."""
    outputs = []
    for layer in layers:
        inputs = layer(inputs)
        outputs.append([inputs[layer.read_out(mean)].mean(axis=0) for mean in (False, True)])
    return np.array(outputs + outputs[-1:] * (depth - len(layers)))


def _fit_line(outputs: np.ndarray, rows: Rows, tested: np.ndarray, rules: Rules) -> HeldOut:
    targets, weights = rows.targets[:, tested], rows.weights[tested] / rows.weights[tested].sum()
    centred = outputs - (outputs @ weights)[:, None]
    variance = (centred**2 @ weights).sum()
    covariance = ((centred * targets) @ weights).sum()
    varies = variance > _TIE * targets.var(axis=1).sum() > 0
    slope = float(np.clip(covariance / variance, 0, _STEEPEST)) if varies else 0.0
    offsets = (targets - slope * outputs) @ weights
    losses = np.abs(slope * outputs + offsets[:, None] - targets) ** (2 - rules.search.absolute)
    return HeldOut(tested, outputs, slope, offsets, losses @ weights, losses.sum(axis=0))
